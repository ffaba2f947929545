package iotaindexer

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// valueFilter is a stream's where. Its names are gjson's paths.
type valueFilter []filter.Where

// newValueFilter refuses filters that would decode every event, or that could never match.
func newValueFilter(f filter.Filter) (values valueFilter, err error) {
	for _, w := range f.Where() {
		if !slices.ContainsFunc(eventFields, f.Has) {
			return nil, reader.BadRequest(w.RequestName(), "it needs event_types or modules beside it, as in event_types=0x3::validator")
		}
		if !filter.IsPath(w.Name) {
			return nil, reader.BadRequest(w.RequestName(), "it is not a path into an event's json with dots between its parts, such as where.amount or where.orders.0.id")
		}
		spellings := slices.Clone(w.Values)
		for _, value := range w.Values {
			if address, isAddress := parseAddress(value); isAddress {
				spellings = append(spellings, address)
			}
		}
		values = append(values, filter.Where{Name: filter.JSONPath(w.Name), Values: filter.Sorted(spellings)})
	}
	return values, nil
}

func (values valueFilter) passes(e *Event) bool {
	return !slices.ContainsFunc(values, func(w filter.Where) bool {
		value, found := filter.Text(gjson.GetBytes(e.JSON, w.Name))
		return !found || !w.Has(value)
	})
}

// checkDecided fails if the filter needs something of a transaction that cannot be known.
func (m matcher) checkDecided(t *Transaction) error {
	return cmp.Or(m.checkRemovalsKnown(t), m.checkValuesKnown(t))
}

// checkValuesKnown fails if where would have to judge an event whose package the database lacks, as no whole indexer's does.
func (m matcher) checkValuesKnown(t *Transaction) error {
	for _, e := range t.Events {
		if m.values != nil && e.lacksPackage && m.filter.Passes(e.keys, eventFields...) && m.filter.Passes(t.keys, transactionFields...) {
			return pgread.Blocked("where cannot judge an event of checkpoint %d, since %s from the table packages; have the indexer write it", t.Checkpoint, e.DecodeError)
		}
	}
	return nil
}

// index finds an event by its values, a transaction by those of its events, and either by what a tail could not know of it.
func (values valueFilter) index(unknownKeys []string) *reader.Index {
	paths, keys := filter.Combine(values)
	for _, key := range unknownKeys {
		keys[key] = struct{}{}
	}
	return &reader.Index{Name: filter.JoinKey(paths), Keys: keys, AppendKeys: func(keys []string, message *reader.Event) []string {
		t := transactionOf(message.Value)
		events := t.Events
		if e, isEvent := message.Value.(*Event); isEvent {
			events = []*Event{e}
		}
		texts := make([]string, len(paths))
		for _, e := range events {
			found := true
			for i := 0; found && i < len(paths); i++ {
				texts[i], found = filter.Text(gjson.GetBytes(e.JSON, paths[i]))
			}
			if found {
				keys = append(keys, filter.JoinKey(texts))
			}
		}
		return append(keys, t.unknown...)
	}}
}
