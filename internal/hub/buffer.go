package hub

import (
	"slices"
	"sort"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

// batch is one read of a tail. It never changes once it is in a buffer.
type batch struct {
	// start resumes before the batch. It is a pointer so that a subscriber can
	// keep it without keeping the events.
	start  *reader.Cursor
	events []*driver.Event
	// keys finds events by their own keys, and indexes by those of each [driver.Index] that was in use as it was read.
	keys    filter.Positions
	indexes map[string]*filter.Positions
	// forks holds indexes of events, in order.
	forks       []int32
	bytes       int
	committedAt time.Time
}

// These are roughly what the structures around the messages take.
const (
	batchOverhead = 512
	eventOverhead = 384
	keyOverhead   = 96
)

func newBatch(start reader.Cursor, events []*driver.Event, committedAt time.Time, indexes ...*driver.Index) *batch {
	keys := 0
	for _, event := range events {
		keys += len(event.Keys)
	}
	b := &batch{start: &start, events: events, keys: filter.NewPositions(keys), bytes: batchOverhead + keyOverhead*keys, committedAt: committedAt}
	for i, event := range events {
		if event.Type == reader.TypeFork {
			b.forks = append(b.forks, int32(i))
		}
		b.keys.Add(event.Keys, int32(i))
		b.bytes += cap(event.JSON) + event.ValueBytes + eventOverhead
	}
	for _, index := range indexes {
		b.addIndex(index)
	}
	return b
}

// addForms reckons with some more messages for each event, which may show its value.
func (b *batch) addForms(forms int) {
	for i := 0; forms > 0 && i < len(b.events); i++ {
		b.bytes += forms * (cap(b.events[i].JSON) + b.events[i].ValueBytes)
	}
}

func (b *batch) addIndex(index *driver.Index) {
	added := filter.NewPositions(len(b.events))
	var keys []string
	for i, event := range b.events {
		keys = index.AppendKeys(keys[:0], event)
		added.Add(keys, int32(i))
	}
	if b.indexes == nil {
		b.indexes = map[string]*filter.Positions{}
	}
	b.indexes[index.Name], b.bytes = &added, b.bytes+added.Bytes()
}

// appendMatches adds the events that pass a filter, from index skip on. Its
// cost follows the smaller of the filter and the batch, and then the matches.
func (b *batch) appendMatches(out []*driver.Event, matcher driver.Matcher, skip int) []*driver.Event {
	before, index, keys := len(out), &b.keys, matcher.Keys
	if matcher.Index != nil && b.indexes[matcher.Index.Name] != nil {
		index, keys = b.indexes[matcher.Index.Name], matcher.Index.Keys
	}
	if keys == nil {
		out = append(out, b.events[skip:]...)
	} else {
		var room [64]int32
		for _, i := range index.Find(room[:0], keys, b.forks) {
			if int(i) >= skip && (index == &b.keys || hasKey(b.events[i], matcher.Keys)) {
				out = append(out, b.events[i])
			}
		}
	}
	if matcher.Match == nil {
		return out
	}
	passed := slices.DeleteFunc(out[before:], func(event *driver.Event) bool { return event.Type != reader.TypeFork && !matcher.Match(event) })
	return out[:before+len(passed)]
}

// hasKey reports whether a matcher's own keys let an event through.
func hasKey(event *driver.Event, keys filter.Keys) bool {
	return keys == nil || event.Type == reader.TypeFork || slices.ContainsFunc(event.Keys, keys.Has)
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

// offset is a point between two events of a buffer.
type offset struct {
	batch uint64
	skip  int
}

// locate finds the offset from which the buffer continues a cursor's stream.
func (b *buffer) locate(cursor reader.Cursor, reversible bool) (offset, bool) {
	if cursor.Compare(b.end.Place) > 0 {
		return offset{}, false
	}
	before, after, found := b.base, b.end, offset{batch: b.first}
	// Forks make places repeat. The last event at or before the cursor's place
	// is the one on the newest branch.
	for i, candidate := range slices.Backward(b.batches) {
		events := candidate.events
		if events[0].Cursor.Compare(cursor.Place) > 0 {
			after = events[0].Cursor
			continue
		}
		skip := sort.Search(len(events), func(j int) bool { return events[j].Cursor.Compare(cursor.Place) > 0 })
		before, found = events[skip-1].Cursor, offset{batch: b.first + uint64(i) + 1}
		if skip < len(events) {
			after, found = events[skip].Cursor, offset{batch: found.batch - 1, skip: skip}
		}
		break
	}
	sameBranch := before.Compare(cursor.Place) <= 0 && before.Branch == cursor.Branch
	// What was read before the cursor's final block was final may hold forks below it.
	keepsFinal := !reversible || after.Final >= cursor.Final
	return found, sameBranch && keepsFinal
}
