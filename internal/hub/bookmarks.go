package hub

import (
	"maps"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

// bookmark is where a subscriber stands in a tail, and is guarded by the tail's
// mutex. While it is not due it stands at the tail's end, and moves with it at no cost.
type bookmark struct {
	subscription *Subscription
	// group is the one that it is found in.
	group *bookmarkGroup

	// due says that the buffer may have something for it from offset on.
	due    bool
	offset offset
	// resume is the offset as a cursor, in case the buffer moves on first.
	resume *reader.Cursor
	// evicted says that the tail has been restarted without it.
	evicted bool
	// firstPass is the first that knows of all that the subscriber's own last read did. Before it, the tail's tip is not the source's.
	firstPass uint64

	// awaited is what it is to be woken for besides events, and isListed says that it is in bookmarks.awaiting.
	awaited  milestones
	isListed bool
}

// milestones are what a subscriber must be told of although no event comes with them.
type milestones struct {
	// final is a block that is to become final, or 0.
	final int64
	// tip says that it has yet to hear that it is live.
	tip bool
	// pass is one that is to find all that has been committed, or 0.
	pass uint64
}

// makeDue reports false if the bookmark was due already, and so its subscriber has been woken.
func (b *bookmark) makeDue(at offset, resume *reader.Cursor) bool {
	if b.due {
		return false
	}
	b.due, b.offset, b.resume = true, at, resume
	return true
}

type bookmarkSet map[*bookmark]struct{}

// bookmarkGroup has the bookmarks that are found by one kind of key.
type bookmarkGroup struct {
	// index makes those keys, or is nil for the events' own.
	index   *driver.Index
	keyless bookmarkSet
	// Most keys have one bookmark, for which a set would be large. Any further ones are in shared.
	byKey  map[string]*bookmark
	shared map[string]bookmarkSet
	all    bookmarkSet
}

func newBookmarkGroup(index *driver.Index) *bookmarkGroup {
	return &bookmarkGroup{index: index, all: bookmarkSet{}, keyless: bookmarkSet{}, byKey: map[string]*bookmark{}, shared: map[string]bookmarkSet{}}
}

func (g *bookmarkGroup) keysOf(b *bookmark) filter.Keys {
	if g.index != nil {
		return b.subscription.matcher.Index.Keys
	}
	return b.subscription.matcher.Keys
}

func (g *bookmarkGroup) add(added *bookmark) {
	added.group, g.all[added] = g, struct{}{}
	keys := g.keysOf(added)
	if keys == nil {
		g.keyless[added] = struct{}{}
	}
	for _, key := range keys {
		switch {
		case g.byKey[key] == nil:
			g.byKey[key] = added
		case g.shared[key] == nil:
			g.shared[key] = bookmarkSet{added: {}}
		default:
			g.shared[key][added] = struct{}{}
		}
	}
}

func (g *bookmarkGroup) remove(removed *bookmark) {
	delete(g.all, removed)
	delete(g.keyless, removed)
	for _, key := range g.keysOf(removed) {
		if g.byKey[key] == removed {
			delete(g.byKey, key)
			continue
		}
		delete(g.shared[key], removed)
		if len(g.shared[key]) == 0 {
			delete(g.shared, key)
		}
	}
}

// visit calls found for each bookmark that has one of a batch's keys, possibly more than once.
func (g *bookmarkGroup) visit(keys *filter.Positions, found func(*bookmark)) {
	for b := range g.keyless {
		found(b)
	}
	for key := range keys.Keys() {
		if b := g.byKey[key]; b != nil {
			found(b)
		}
		for b := range g.shared[key] {
			found(b)
		}
	}
}

// maxIndexes bounds what a tail does for each event. Subscribers whose index is not made look at every batch.
const maxIndexes = 32

// bookmarks finds the subscribers that a batch concerns, without looking at the rest.
type bookmarks struct {
	all     bookmarkSet
	plain   *bookmarkGroup
	indexed map[string]*bookmarkGroup
	// awaiting has those with milestones, and some that no longer have any.
	awaiting []*bookmark
}

func newBookmarks() bookmarks {
	return bookmarks{all: bookmarkSet{}, plain: newBookmarkGroup(nil), indexed: map[string]*bookmarkGroup{}}
}

func (s *bookmarks) add(added *bookmark) {
	s.all[added] = struct{}{}
	s.groupFor(added.subscription.matcher.Index).add(added)
}

func (s *bookmarks) groupFor(index *driver.Index) *bookmarkGroup {
	if index == nil {
		return s.plain
	}
	if s.indexed[index.Name] == nil {
		s.indexed[index.Name] = newBookmarkGroup(&driver.Index{Name: index.Name, AppendKeys: index.AppendKeys})
	}
	return s.indexed[index.Name]
}

func (s *bookmarks) remove(removed *bookmark) {
	if _, present := s.all[removed]; !present {
		return
	}
	delete(s.all, removed)
	group := removed.group
	group.remove(removed)
	if group.index != nil && len(group.all) == 0 {
		delete(s.indexed, group.index.Name)
	}
	// It may stay in the list for a while, and must not keep its subscription in memory.
	removed.awaited, removed.subscription = milestones{}, nil
}

// indexesInUse returns those that serve the most subscribers, so that a few with odd filters cannot take them from the many.
func (s *bookmarks) indexesInUse() (indexes []*driver.Index) {
	groups := slices.SortedFunc(maps.Values(s.indexed), func(a, b *bookmarkGroup) int { return len(b.all) - len(a.all) })
	for _, group := range groups[:min(len(groups), maxIndexes)] {
		indexes = append(indexes, group.index)
	}
	return indexes
}

func (s *bookmarks) await(b *bookmark, awaited milestones) {
	b.awaited = awaited
	if awaited != (milestones{}) && !b.isListed {
		b.isListed, s.awaiting = true, append(s.awaiting, b)
	}
}

// announce makes the bookmarks due that have a key of the batch, and adds their
// subscribers to woken. A fork concerns them all.
func (s *bookmarks) announce(woken []*Subscription, b *batch, number uint64) []*Subscription {
	makeDue := func(concerned *bookmark) {
		if concerned.makeDue(offset{batch: number}, b.start) {
			woken = append(woken, concerned.subscription)
		}
	}
	s.plain.visit(&b.keys, makeDue)
	makeAllDue := func(concerned bookmarkSet) {
		for each := range concerned {
			makeDue(each)
		}
	}
	for name, group := range s.indexed {
		// A batch also lacks the index of those who joined while it was being made.
		if keys := b.indexes[name]; keys != nil {
			group.visit(keys, makeDue)
		} else {
			makeAllDue(group.all)
		}
	}
	if len(b.forks) > 0 {
		makeAllDue(s.all)
	}
	return woken
}

// announceMilestones adds to woken the subscribers whose milestones have been reached.
func (s *bookmarks) announceMilestones(woken []*Subscription, final int64, atTip bool, pass uint64) []*Subscription {
	s.awaiting = slices.DeleteFunc(s.awaiting, func(b *bookmark) bool {
		reached := b.awaited.tip && atTip || b.awaited.final != 0 && b.awaited.final <= final || b.awaited.pass != 0 && b.awaited.pass <= pass
		if reached && !b.due {
			woken = append(woken, b.subscription)
		}
		b.isListed = !reached && b.awaited != milestones{}
		return !b.isListed
	})
	return woken
}
