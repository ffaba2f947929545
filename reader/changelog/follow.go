package changelog

import (
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// Matcher picks what the stream may get of a tail's events, and [subscriber.presentShared] decides.
func (s *subscriber) Matcher() driver.Matcher {
	always := []string{noticeKey}
	if names := s.names(); names != nil {
		// The first of these, which has no name, is a loss of every table.
		always = []string{noticeKey + " "}
		for _, name := range names {
			always = append(always, noticeKey+" "+name)
		}
	}
	watched := s.guard.tables()
	for _, name := range watched {
		always = append(always, noticeKey+" "+name)
	}
	if s.included.Has(driver.IncludeCommits) {
		always = append(always, commitKey)
	}
	// With where, a change may arrive as another op than it was logged with.
	logged := s.filter
	if s.rows != nil {
		logged = s.filter.Without(ops)
	}
	shared := driver.MatchByKeys(logged, fields).WithKeys(append(watched, always...)...)
	if match := shared.Match; match != nil {
		shared.Match = func(event *driver.Event) bool { return event.Type != typeChange || match(event) }
	}
	if shared.Present = s.presentShared; s.rows != nil {
		made := s.rows.fittings
		shared.Index, shared.IsStale = s.rows.index(always), func() bool { return s.rows.fittings != made }
	}
	if s.guard != nil {
		shared.MayJoin = s.guard.mayJoin
	}
	return shared
}

// presentShared leaves to the stream's own read whatever may end it or change its filter.
func (s *subscriber) presentShared(from, to reader.Cursor, picked []*driver.Event) (messages []*driver.Event, end reader.Cursor, ok bool) {
	state := s.source.log.Known()
	isAsItIs := func(event *driver.Event) bool {
		change, isChange := event.Value.(*Change)
		return isChange && change.entry.mask == state.Catalog.MaskOf(change.Table, change.entry.stored.WrittenAt)
	}
	if s.form() == 0 && s.rows == nil && !s.included.Has(driver.IncludeSchema) && !slices.ContainsFunc(picked, func(event *driver.Event) bool { return !isAsItIs(event) }) {
		return picked, plainCursor(to), true
	}
	// This source has made both cursors.
	before, _ := decodePosition(from)
	after, _ := decodePosition(to)
	if from != s.presented && !s.canJoin(state.Catalog, before) || !s.guard.follow(s.source, picked, after) {
		return nil, from, false
	}
	p := s.newPresenter(state, before)
	p.messages = make([]*driver.Event, 0, len(picked)+1)
	for _, event := range picked {
		switch stored := storedOf(event); {
		// Notices share a place with the change before them, so the stream may have read some that the tail brings only now.
		case stored == nil || stored.At <= before.micros || s.guard != nil && !s.concerns(stored.Table):
		case s.obstacleAt(state, stored) != nil, stored.Notice == nil && !isAsItIs(event), stored.Kind == segment.Reshape && s.rows != nil:
			return nil, from, false
		case stored.Notice != nil:
			p.addNotice(stored)
		default:
			if op := s.see(stored); op != "" {
				p.addChange(event.Value.(*Change).entry, op)
			}
		}
	}
	s.presented = p.finish(after).cursor(to.Final)
	return p.messages, s.presented, true
}

// canJoin reports whether the stream has passed every change of its tables' shapes. A tail's buffer is joined by place, which would skip one.
func (s *subscriber) canJoin(catalog *store.Catalog, at position) bool {
	if s.rows != nil && !s.rows.isFittedTo(catalog.Among(s.names()), at.micros) {
		return false
	}
	hearsOfShapes := s.rows != nil || s.isCopy || s.included.Has(driver.IncludeSchema)
	return !hearsOfShapes || !slices.ContainsFunc(catalog.Among(s.names()), func(t *store.Table) bool { return len(t.Shapes) > 0 && t.Shapes[len(t.Shapes)-1].At > at.micros })
}

// storedOf returns nil for a commit.
func storedOf(event *driver.Event) *segment.Entry {
	switch value := event.Value.(type) {
	case *Change:
		return value.entry.stored
	case Loss:
		return value.stored
	case Schema:
		return value.stored
	}
	return nil
}
