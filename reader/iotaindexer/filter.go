package iotaindexer

import (
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

const addressComplaint = "is not an address: 0x and up to 64 hex digits"

var (
	senders    = &filter.Field{Name: "senders", Tag: "s", Columns: []string{"sender"}, Parse: whole(parseAddress), Complaint: addressComplaint}
	recipients = &filter.Field{Name: "recipients", Tag: "r", Columns: []string{"recipient"}, Parse: whole(parseAddress), Complaint: addressComplaint}
	addresses  = &filter.Field{Name: "addresses", Tag: "a", Parse: whole(parseAddress), Complaint: addressComplaint}
	objects    = &filter.Field{Name: "objects", Tag: "o", Columns: []string{"object_id"}, Parse: whole(parseAddress), Complaint: addressComplaint}
	eventTypes = &filter.Field{
		Name: "event_types", Tag: "t", Parse: split(parseEventType), Spell: spellType,
		Complaint: "is not package[::module[::Name[<types>]]], as in 0x3::validator::StakingRequestEvent",
	}
	functions = &filter.Field{
		Name: "functions", Tag: "f", Columns: []string{"package", "module", "func"}, Parse: split(parseFunction),
		Complaint: "is not package[::module[::function]], as in 0x2::coin::split",
	}
	modules = &filter.Field{
		Name: "modules", Tag: "m", Columns: []string{"package", "module"}, Parse: split(parseModule),
		Complaint: "is not package[::module], as in 0x2::coin",
	}
	kinds = &filter.Field{Name: "kinds", Tag: "k", Parse: whole(parseKind), Complaint: "is not one of " + strings.Join(kindNames, ", ")}
	types = &filter.Field{Name: "types", Tag: "y", Parse: whole(parseMessageType), Complaint: "is neither transaction nor event"}

	// indexedFields have tables by which history can be searched.
	indexedFields = filter.Fields{senders, recipients, addresses, objects, eventTypes, functions, modules, kinds}
	fields        = append(slices.Clone(indexedFields), types, filter.AnyWhere)

	transactionFields = filter.Fields{senders, recipients, addresses, objects, functions, kinds}
	eventFields       = filter.Fields{eventTypes, modules}

	transactionKeys, eventKeys = []string{types.Key(typeTransaction)}, []string{types.Key(typeEvent)}
)

func whole(parse func(string) (string, bool)) func(string) (filter.Path, bool) {
	return func(typed string) (filter.Path, bool) {
		value, ok := parse(typed)
		return filter.Path{value}, ok
	}
}

func split(parse func(string) (string, bool)) func(string) (filter.Path, bool) {
	return func(typed string) (filter.Path, bool) {
		value, ok := parse(typed)
		return pathOf(value), ok
	}
}

// pathOf splits a Move name. Type arguments are one last part, so that a name without them matches every instance.
func pathOf(name string) filter.Path {
	if start := strings.IndexByte(name, '<'); start >= 0 {
		return append(strings.Split(name[:start], "::"), name[start:])
	}
	return strings.Split(name, "::")
}

func spellType(path filter.Path) string {
	return strings.Replace(strings.Join(path, "::"), "::<", "<", 1)
}

func parseMessageType(typed string) (string, bool) {
	name := strings.TrimSuffix(strings.ToLower(typed), "s")
	return name, name == typeTransaction || name == typeEvent
}

// crowdedKey stands in, on an event, for the keys of a transaction that has
// many. Otherwise an airdrop would index each of its events under each recipient. An address makes two keys.
const (
	crowdedKey  = "*"
	crowdedKeys = 64
)

// unknownKey finds the messages of which a tail could not tell whether they pass a field.
func unknownKey(field *filter.Field) string { return "?" + field.Name }

// matcher is a stream's filter.
type matcher struct {
	filter filter.Filter
	// rows is the filter without types, and with every spelling of an address in where.
	rows filter.Filter
}

func newMatcher(f filter.Filter) matcher {
	m := matcher{filter: f, rows: f.Without(types)}
	for _, w := range f.Where() {
		m.rows = m.rows.With(withAddresses(w))
	}
	return m
}

// matches decides for history too, where the indexer's tables only name candidates.
// An event passes a transaction's fields if its transaction does, and a
// transaction passes an event's fields if one of its events does.
func (m matcher) matches(message any) bool {
	passes := func(e *Event) bool { return m.rows.Match(rowOf(e)) }
	if e, isEvent := message.(*Event); isEvent {
		return m.filter.Passes(eventKeys, types) && passes(e)
	}
	t := transactionOf(message)
	return m.filter.Passes(transactionKeys, types) && m.filter.Passes(t.keys, transactionFields...) &&
		(!slices.ContainsFunc(eventFields, m.filter.Has) || slices.ContainsFunc(t.Events, passes))
}

func rowOf(e *Event) filter.Row {
	return filter.Row{Keys: e.keys, MoreKeys: e.Transaction.keys, Data: filter.Data(e.JSON)}
}

func (s *stream) Filter() filter.Filter { return s.filter }

func (s *stream) Matcher() driver.Matcher {
	m, unknownKeys := s.matcher, []string{}
	for _, field := range keyedFields {
		if m.filter.Has(field) {
			unknownKeys = append(unknownKeys, unknownKey(field))
		}
	}
	if m.filter.ReadsData() {
		unknownKeys = append(unknownKeys, unknownKey(filter.AnyWhere))
	}
	isUnknown := func(message *driver.Event) bool {
		return slices.ContainsFunc(transactionOf(message.Value).unknown, func(key string) bool { return slices.Contains(unknownKeys, key) })
	}

	shared := driver.MatchByKeys(m.filter, fields).WithKeys(append(unknownKeys, crowdedKey)...)
	if !m.filter.PassesAll() {
		shared.Match = func(message *driver.Event) bool { return isUnknown(message) || m.matches(message.Value) }
	}
	if m.filter.ReadsData() {
		shared.Index = m.index(unknownKeys)
	}
	if len(unknownKeys) > 0 {
		// The stream then reads for itself, and either finds out or fails.
		shared.Present = func(from, to reader.Cursor, picked []*driver.Event) ([]*driver.Event, reader.Cursor, bool) {
			if slices.ContainsFunc(picked, isUnknown) {
				return nil, from, false
			}
			return picked, to, true
		}
	}
	return shared
}
