package driver

import (
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

// Matcher selects a stream's events in memory. Forks pass every matcher.
type Matcher struct {
	// Keys, unless nil, limits the stream to events that have one of them.
	Keys filter.Keys
	// Match, unless nil, decides among the events that Keys lets through.
	Match func(*Event) bool
	// Index, unless nil, finds the stream's events among fewer others than Keys does.
	Index *Index
	// IsStale, unless nil, reports whether the reader's own reads have changed what it would return.
	IsStale func() bool
	// MayJoin, unless nil, reports false while the reader must go on by itself, wherever it stands.
	MayJoin func() bool
	// Present, unless nil, makes the stream's own messages and cursor of what has been
	// picked from a tail between two cursors. The first is the stream's own, and the
	// second the tail's. If ok is false, the stream must read on from the first by itself.
	Present func(from, to reader.Cursor, picked []*Event) (messages []*Event, end reader.Cursor, ok bool)
}

// MatchByKeys finds events by the first of some fields that a filter has, and the others must pass
// the event's keys too. That suits events that are one row each. It leaves their data to the source.
func MatchByKeys(f filter.Filter, fields filter.Fields) (m Matcher) {
	var others filter.Filter
	for _, field := range fields {
		switch list := f.In(field); {
		case list == nil:
		case m.Keys == nil:
			m.Keys = list.Keys()
		default:
			others = append(others, list)
		}
	}
	if others != nil {
		m.Match = func(event *Event) bool { return others.Match(filter.Row{Keys: event.Keys}) }
	}
	return m
}

// WithKeys returns a matcher that also looks at every event with one of some more keys.
func (m Matcher) WithKeys(keys ...string) Matcher {
	if m.Keys != nil {
		m.Keys = m.Keys.With(keys...)
	}
	return m
}

// Index finds events by keys that a tail makes only while some stream wants them, such
// as the values of one column. The hub may do without it, so it must only spare
// the stream events that it would not get anyway.
type Index struct {
	// Name is the same for indexes that give every event the same keys.
	Name string
	// AppendKeys adds the keys of one of the tail's events. It may outlive the stream.
	AppendKeys func(keys []string, event *Event) []string
	// Keys are those of the stream's events.
	Keys filter.Keys
}

// NewIndex finds events by the values of some filters, and by some other keys. AppendKeys gives an event the keys of each of its rows.
func NewIndex(filters []filter.Filter, otherKeys []string, appendKeys func(keys []string, event *Event, maker *filter.KeyMaker) []string) *Index {
	maker, keys := filter.Index(filters...)
	return &Index{Name: maker.Name(), Keys: keys.With(otherKeys...), AppendKeys: func(keys []string, event *Event) []string { return appendKeys(keys, event, maker) }}
}
