package memento

import (
	"context"
	"regexp"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// A trace passes if one of its actions passes every filter. The fields' columns are
// those of RECEIPTS, which has a row for each action.
var (
	accounts = &filter.Field{
		Name: "accounts", Columns: []string{"receiver"}, Parse: parseAccount,
		Complaint: "is not an account name: up to 13 letters, digits and dots, with commas between names",
	}
	actions = &filter.Field{
		Name: "actions", Columns: []string{"contract", "action"}, Parse: parseAction, Spell: spellAction,
		Complaint: "is neither contract:action nor contract:*",
	}
	fields = filter.Fields{accounts, actions, filter.AnyWhere}
)

var namePattern = regexp.MustCompile(`^[a-z0-9.]{1,13}$`)

func parseName(typed string) (name string, ok bool) {
	name = strings.ToLower(strings.TrimSpace(typed))
	return name, namePattern.MatchString(name)
}

func parseAccount(typed string) (filter.Path, bool) {
	name, ok := parseName(typed)
	return filter.Path{name}, ok
}

func parseAction(typed string) (filter.Path, bool) {
	// Block explorers and cleos write contract::action.
	before, after, _ := strings.Cut(strings.Replace(typed, "::", ":", 1), ":")
	contract, contractOK := parseName(before)
	if strings.TrimSpace(after) == "*" {
		return filter.Path{contract}, contractOK
	}
	name, nameOK := parseName(after)
	return filter.Path{contract, name}, contractOK && nameOK
}

// spellAction always has a colon, so its keys cannot be mistaken for an account's.
func spellAction(path filter.Path) string {
	if len(path) == 1 {
		return path[0] + ":*"
	}
	return path[0] + ":" + path[1]
}

func (s *stream) Filter() reader.Filter {
	f := s.filter
	shared := s.Apply(f.InMemory())
	if f.Has(accounts) && f.Has(actions) || f.Where() != nil {
		shared.Match = newMatcher(f).matches
	}
	if f.Where() != nil {
		shared.Index = newIndex(f)
	}
	return shared
}

// matcher decides whether one and the same action passes all of a filter.
type matcher struct {
	filter filter.Filter
	// paths are those of the filter's where, as gjson takes them.
	paths []string
}

func newMatcher(f filter.Filter) matcher {
	m := matcher{filter: f}
	for _, w := range f.Where() {
		m.paths = append(m.paths, filter.JSONPath(w.Name))
	}
	return m
}

func (m matcher) matches(event *reader.Event) bool {
	for action := range event.Value.(*Trace).receipts {
		if m.matchesAction(event, action) {
			return true
		}
	}
	return false
}

func (m matcher) matchesAction(event *reader.Event, action int) bool {
	if r := event.Value.(*Trace).receipts[action]; !m.filter.Passes([]string{r.receiver}, accounts) || !m.filter.Passes(r.actionKeys, actions) {
		return false
	}
	for i, w := range m.filter.Where() {
		if value, found := valueAt(event, action, m.paths[i]); !found || !w.Has(value) {
			return false
		}
	}
	return true
}

// Narrow implements [reader.Narrower].
func (*source) Narrow(_ context.Context, request, grant reader.Request) (reader.Request, error) {
	return filter.NarrowFinal(request, grant, func(grant reader.Request) (reader.Request, error) { return fields.Narrow(request, grant) })
}
