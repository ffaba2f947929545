package iotaindexer

import (
	"cmp"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// checkWhere refuses filters that would decode every event, or that could never match.
func checkWhere(f filter.Filter) error {
	for _, w := range f.Where() {
		if !slices.ContainsFunc(eventFields, f.Has) {
			return params.BadRequest(w.Name(), "it needs event_types or modules beside it, as in event_types=0x3::validator")
		}
		if !w.HasPlainPath() {
			return params.BadRequest(w.Name(), "it is not a path into an event's json with dots between its parts, such as where.amount or where.orders.0.id")
		}
	}
	return nil
}

// withAddresses adds the full spelling of each value that may be an address.
func withAddresses(w *filter.Where) *filter.Where {
	spellings := slices.Clone(w.Values)
	for _, value := range w.Values {
		if address, isAddress := parseAddress(value); isAddress {
			spellings = append(spellings, address)
		}
	}
	return filter.AtPath(w.Path, spellings)
}

// checkDecided fails if the filter needs something of a transaction that cannot be known.
func (m matcher) checkDecided(t *Transaction) error {
	return cmp.Or(m.checkRemovalsKnown(t), m.checkValuesKnown(t))
}

// checkValuesKnown fails if where would have to judge an event whose package the database lacks, as no whole indexer's does.
func (m matcher) checkValuesKnown(t *Transaction) error {
	for _, e := range t.Events {
		if e.lacksPackage && m.filter.ReadsData() && m.filter.Passes(e.keys, eventFields...) && m.filter.Passes(t.keys, transactionFields...) {
			return pgread.Blocked("where cannot judge an event of checkpoint %d, since %s from the table packages; have the indexer write it", t.Checkpoint, e.DecodeError)
		}
	}
	return nil
}

// index finds an event by its values, a transaction by those of its events, and either by what a tail could not know of it.
func (m matcher) index(unknownKeys []string) *driver.Index {
	return driver.NewIndex([]filter.Filter{m.rows}, unknownKeys, func(keys []string, message *driver.Event, maker *filter.KeyMaker) []string {
		t := transactionOf(message.Value)
		events := t.Events
		if e, isEvent := message.Value.(*Event); isEvent {
			events = []*Event{e}
		}
		for _, e := range events {
			keys = maker.AppendKeys(keys, rowOf(e))
		}
		return append(keys, t.unknown...)
	})
}
