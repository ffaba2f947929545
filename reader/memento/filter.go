package memento

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

// A trace passes if one of its actions passes every filter. The fields' columns are
// those of RECEIPTS, which has a row for each action.
var (
	accounts = &filter.Field{
		Name: "accounts", Columns: []string{"receiver"}, Parse: parseAccount, KeyOf: func(action filter.Row) string { return action.MoreKeys[0] },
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

func (s *stream) Filter() filter.Filter { return s.filter }

func (s *stream) Matcher() driver.Matcher {
	f := s.filter
	m := driver.MatchByKeys(f, fields)
	if len(f) > 1 {
		m.Match = func(event *driver.Event) bool { return matches(f, event) }
	}
	if s.tellsMatches {
		m.Present = func(_, to reader.Cursor, picked []*driver.Event) ([]*driver.Event, reader.Cursor, bool) {
			return s.withMatches(picked), to, true
		}
	}
	if f.ReadsData() {
		m.Index = driver.NewIndex([]filter.Filter{f}, nil, func(keys []string, event *driver.Event, maker *filter.KeyMaker) []string {
			for action := range actionsOf(event, true) {
				keys = maker.AppendKeys(keys, action)
			}
			return keys
		})
	}
	return m
}

// matches reports whether one and the same action of a trace passes all of a filter.
func matches(f filter.Filter, event *driver.Event) bool {
	for action := range actionsOf(event, f.ReadsData()) {
		if f.Match(action) {
			return true
		}
	}
	return false
}

// withMatches replaces each trace by one that lists the actions which pass the filter, if the stream includes those.
func (s *stream) withMatches(events []*driver.Event) []*driver.Event {
	for i := 0; s.tellsMatches && i < len(events); i++ {
		trace, isTrace := events[i].Value.(*Trace)
		if !isTrace {
			continue
		}
		own := *trace
		own.Matches = []int{}
		for n, action := range slices.Collect(actionsOf(events[i], s.filter.ReadsData())) {
			if trace.data != nil && s.filter.Match(action) {
				own.Matches = append(own.Matches, n)
			}
		}
		events[i] = own.encode(events[i].Cursor, events[i].Data)
	}
	return events
}

// actionsOf yields a row for each receipt of a trace, and none for any other event.
func actionsOf(event *driver.Event, withData bool) iter.Seq[filter.Row] {
	return func(yield func(filter.Row) bool) {
		trace, isTrace := event.Value.(*Trace)
		if !isTrace {
			return
		}
		var objects []string
		if withData {
			objects = trace.data.find(event.Data)
		}
		for i := range trace.receipts {
			row := filter.Row{Keys: trace.receipts[i].actionKeys, MoreKeys: trace.receipts[i].receiver[:]}
			if i < len(objects) {
				row.Data = objects[i]
			}
			if !yield(row) {
				return
			}
		}
	}
}
