package iotaindexer

import (
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

// list is one of the filters. Its value is the first byte of its keys.
type list byte

const (
	senders    list = 's'
	recipients list = 'r'
	eventTypes list = 't'
	functions  list = 'f'
	modules    list = 'm'
	kinds      list = 'k'
)

// allLists go from the one that usually matches least to the one that matches most.
var allLists = []list{senders, recipients, eventTypes, functions, modules, kinds}

func (l list) key(value string) string { return string(l) + value }

func (l list) isOfEvents() bool { return l == eventTypes || l == modules }

// appendPathKeys adds a key for a path and for each shorter form of it that a filter may name.
func (l list) appendPathKeys(keys []string, path string) []string {
	key := l.key(path)
	name, _, generic := strings.Cut(key, "<")
	if generic {
		keys = append(keys, key)
	}
	for end := len(name); end > 0; end = strings.LastIndex(name[:end], "::") {
		keys = append(keys, name[:end])
	}
	return keys
}

// crowdedKey stands in, on an event, for the keys of a transaction that has
// many. Else an airdrop would index each of its events under each recipient.
const (
	crowdedKey  = "*"
	crowdedKeys = 32
)

type set = map[string]struct{}

// filter passes everything as long as it is zero.
type filter struct {
	noTransactions, noEvents bool
	// lists has the keys of each list that was given.
	lists map[list]set
}

func (f filter) has(l list) bool { return f.lists[l] != nil }

// values returns a list as it was given.
func (f filter) values(l list) []string {
	values := make([]string, 0, len(f.lists[l]))
	for key := range f.lists[l] {
		values = append(values, key[1:])
	}
	return values
}

// passes checks the lists of one level against sorted keys.
func (f filter) passes(keys []string, ofEvents bool) bool {
	for _, l := range allLists {
		if wanted := f.lists[l]; wanted != nil && l.isOfEvents() == ofEvents && !intersect(wanted, keys) {
			return false
		}
	}
	return true
}

func intersect(wanted set, sorted []string) bool {
	if len(wanted) >= len(sorted) {
		return slices.ContainsFunc(sorted, func(key string) bool {
			_, found := wanted[key]
			return found
		})
	}
	for key := range wanted {
		if _, found := slices.BinarySearch(sorted, key); found {
			return true
		}
	}
	return false
}

func (f filter) matchesTransaction(t *Transaction) bool {
	if f.noTransactions || !f.passes(t.keys, false) {
		return false
	}
	return !f.has(eventTypes) && !f.has(modules) ||
		slices.ContainsFunc(t.Events, func(e *Event) bool { return f.passes(e.keys, true) })
}

func (f filter) matchesEvent(e *Event) bool {
	return !f.noEvents && f.passes(e.keys, true) && f.passes(e.Transaction.keys, false)
}

// inMemory makes the same decisions for what the shared tail has read.
func (f filter) inMemory() reader.Filter {
	if len(f.lists) == 0 && !f.noTransactions && !f.noEvents {
		return reader.Filter{}
	}
	shared := reader.Filter{Match: func(event *reader.Event) bool {
		if t, isTransaction := event.Value.(*Transaction); isTransaction {
			return f.matchesTransaction(t)
		}
		return f.matchesEvent(event.Value.(*Event))
	}}
	if i := slices.IndexFunc(allLists, f.has); i >= 0 {
		shared.Keys = set{crowdedKey: {}}
		for key := range f.lists[allLists[i]] {
			shared.Keys[key] = struct{}{}
		}
	}
	return shared
}
