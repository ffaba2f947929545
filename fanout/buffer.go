package fanout

import (
	"slices"
	"sort"
	"time"

	"github.com/pgfeed/pgfeed/reader"
)

// batch is one read of a tail. It never changes once it is in a buffer.
type batch struct {
	// start resumes before the batch. It is a pointer so that a subscriber can
	// keep it without keeping the events.
	start  *reader.Cursor
	events []*reader.Event
	// byKey and forks hold indexes of events, in order.
	byKey  map[string][]int32
	forks  []int32
	bytes  int
	wokeAt time.Time
}

// What the structures around the messages take, roughly.
const (
	batchOverhead = 512
	eventOverhead = 384
	keyOverhead   = 96
)

func newBatch(start reader.Cursor, events []*reader.Event, wokeAt time.Time) *batch {
	b := &batch{start: &start, events: events, byKey: make(map[string][]int32), bytes: batchOverhead, wokeAt: wokeAt}
	for i, event := range events {
		index := int32(i)
		if event.Type == reader.TypeFork {
			b.forks = append(b.forks, index)
		}
		for _, key := range event.Keys {
			if indexes := b.byKey[key]; len(indexes) == 0 || indexes[len(indexes)-1] != index {
				b.byKey[key] = append(indexes, index)
			}
		}
		b.bytes += cap(event.JSON) + event.ValueBytes + eventOverhead + keyOverhead*len(event.Keys)
	}
	return b
}

// appendMatches adds the events that pass a filter, from index skip on. Its
// cost follows the smaller of the filter and the batch, and then the matches.
func (b *batch) appendMatches(matches []*reader.Event, filter reader.Filter, skip int, scratch *[]int32) []*reader.Event {
	if filter.Keys == nil && filter.Match == nil {
		return append(matches, b.events[skip:]...)
	}
	for _, index := range b.candidates(filter.Keys, scratch) {
		event := b.events[index]
		if int(index) >= skip && (filter.Match == nil || event.Type == reader.TypeFork || filter.Match(event)) {
			matches = append(matches, event)
		}
	}
	return matches
}

func (b *batch) candidates(keys map[string]struct{}, scratch *[]int32) []int32 {
	if len(keys) == 1 && b.forks == nil {
		for key := range keys {
			return b.byKey[key]
		}
	}
	found := append((*scratch)[:0], b.forks...)
	switch {
	case keys == nil:
		for index := range b.events {
			found = append(found, int32(index))
		}
	case len(keys) <= len(b.byKey):
		for key := range keys {
			found = append(found, b.byKey[key]...)
		}
	default:
		for key, indexes := range b.byKey {
			if _, wanted := keys[key]; wanted {
				found = append(found, indexes...)
			}
		}
	}
	*scratch = found
	slices.Sort(found)
	return slices.Compact(found)
}

// buffer holds a tail's latest batches, numbered without gaps. It has every
// event between base and end in the order read, orphans and forks included.
type buffer struct {
	base, end reader.Cursor
	batches   []*batch
	// first is the number of batches[0].
	first uint64
	bytes int
}

// next is the number that the next batch will get.
func (b *buffer) next() uint64 { return b.first + uint64(len(b.batches)) }

func (b *buffer) add(added *batch) {
	b.batches = append(b.batches, added)
	b.bytes += added.bytes
}

// shrink keeps the newest batch, however large, so that live subscribers get it.
func (b *buffer) shrink(maxBytes int) {
	for b.bytes > maxBytes && len(b.batches) > 1 {
		evicted := b.batches[0]
		b.base = evicted.events[len(evicted.events)-1].Cursor
		b.bytes -= evicted.bytes
		b.batches[0] = nil
		b.batches, b.first = b.batches[1:], b.first+1
	}
}

// restart empties the buffer, and leaves the numbers given so far behind.
func (b *buffer) restart(at reader.Cursor) {
	*b = buffer{base: at, end: at, first: b.next()}
}

// spot is a point between two events of a buffer.
type spot struct {
	batch uint64
	skip  int
}

// locate finds the spot from which the buffer continues a cursor's stream.
func (b *buffer) locate(cursor reader.Cursor, reversible bool) (spot, bool) {
	if cursor.Compare(b.end.Place) > 0 {
		return spot{}, false
	}
	before, after, found := b.base, b.end, spot{batch: b.first}
	// Forks make places repeat. The last event at or before the cursor's place
	// is the one on the newest branch.
	for i, candidate := range slices.Backward(b.batches) {
		events := candidate.events
		if events[0].Cursor.Compare(cursor.Place) > 0 {
			after = events[0].Cursor
			continue
		}
		skip := sort.Search(len(events), func(j int) bool { return events[j].Cursor.Compare(cursor.Place) > 0 })
		before, found = events[skip-1].Cursor, spot{batch: b.first + uint64(i) + 1}
		if skip < len(events) {
			after, found = events[skip].Cursor, spot{batch: found.batch - 1, skip: skip}
		}
		break
	}
	sameBranch := before.Compare(cursor.Place) <= 0 && before.Branch == cursor.Branch
	// What was read before the cursor's final block was final may hold forks below it.
	keepsFinal := !reversible || after.Final >= cursor.Final
	return found, sameBranch && keepsFinal
}
