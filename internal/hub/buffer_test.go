package hub

import (
	"slices"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

const branchA, branchB = 100, 200

// at is a cursor after the one trace of a block, read when final lagged by 3.
func at(block int64, branch uint64) reader.Cursor {
	return reader.Cursor{Place: reader.Place{Block: block}, Branch: branch + uint64(block), Final: block - 3}
}

func endOf(block int64, last reader.Cursor) reader.Cursor {
	last.Place = reader.EndOf(block)
	return last
}

func trace(cursor reader.Cursor, keys ...string) *driver.Event {
	event := driver.NewEvent("trace", cursor, nil, nil, nil)
	event.Keys = keys
	return event
}

func TestLocate(t *testing.T) {
	var b buffer
	b.restart(endOf(9, at(9, branchA)))
	forked := endOf(11, at(11, branchA))
	forked.Final = 9
	for _, events := range [][]*driver.Event{
		{trace(at(10, branchA)), trace(at(11, branchA))},
		{trace(at(12, branchA))},
		{driver.NewFork(forked, false)},
		{trace(at(12, branchB)), trace(at(14, branchB))},
	} {
		b.add(newBatch(b.end, events, time.Time{}))
		b.end = events[len(events)-1].Cursor
	}
	b.end = endOf(16, b.end)

	promisedMore := at(10, branchA)
	promisedMore.Final = 13
	for name, tc := range map[string]struct {
		cursor reader.Cursor
		want   *offset
	}{
		"the base":                   {b.base, &offset{0, 0}},
		"inside a batch":             {at(10, branchA), &offset{0, 1}},
		"below the fork":             {endOf(11, at(11, branchA)), &offset{3, 0}},
		"an empty block":             {endOf(13, at(12, branchB)), &offset{3, 1}},
		"the end":                    {b.end, &offset{4, 0}},
		"an orphan":                  {at(12, branchA), nil},
		"before the base":            {at(8, branchA), nil},
		"past the end":               {endOf(17, b.end), nil},
		"final past a buffered fork": {promisedMore, nil},
	} {
		if got, found := b.locate(tc.cursor, true); found != (tc.want != nil) || found && got != *tc.want {
			t.Errorf("%s: got %v, %t; want %v", name, got, found, tc.want)
		}
	}

	b.shrink(1)
	if _, found := b.locate(at(10, branchA), true); found || len(b.batches) != 1 || b.bytes != b.batches[0].bytes {
		t.Errorf("after shrinking: found %t, %d batches, %d bytes", found, len(b.batches), b.bytes)
	}
}

func TestMatchesComeOnceAndInOrder(t *testing.T) {
	events := []*driver.Event{
		trace(at(1, 0), "a", "b"), trace(at(2, 0), "c"), driver.NewFork(endOf(2, at(2, 0)), false), trace(at(3, 0), "b"), trace(at(4, 0), "a"),
	}
	b := newBatch(reader.Cursor{}, events, time.Time{})
	few, many := []string{"a", "b"}, []string{"a", "b", "x", "y"}
	odd := func(e *driver.Event) bool { return e.Cursor.Block%2 == 1 }
	for _, tc := range []struct {
		filter driver.Matcher
		skip   int
		want   []int
	}{
		{driver.Matcher{}, 3, []int{3, 4}},
		{driver.Matcher{Keys: few}, 0, []int{0, 2, 3, 4}},
		{driver.Matcher{Keys: many}, 1, []int{2, 3, 4}},
		{driver.Matcher{Match: odd}, 0, []int{0, 2, 3}},
		{driver.Matcher{Keys: []string{"x"}}, 0, []int{2}},
	} {
		var got []int
		for _, event := range b.appendMatches(nil, tc.filter, tc.skip) {
			got = append(got, slices.Index(events, event))
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%+v: got %v, want %v", tc, got, tc.want)
		}
	}
}
