package changelog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// guard runs ahead of a stream whose access depends on the rows of tables, and looks for a change of those rows.
// The stream gets nothing of a transaction before the guard has seen all of it. A nil guard lets everything pass.
type guard struct {
	watches       []*watch
	isPresentOnly bool
	// startedAt is the head as the stream started, where the answers are known to hold. The guard has seen the log through seenAt.
	startedAt, seenAt int64
	// The stream must stop before the transaction stopTx, unless that is 0. With isChanged that is for good, and otherwise until the rest of it has been numbered.
	stopTx    int64
	isChanged bool
	// isBehind says that its last look did not reach the head.
	isBehind bool
	// checked is the last catalog in which no DDL had outdated an answer.
	checked *store.Catalog
}

var errBehindGuard = &reader.Error{
	Code: reader.CodeUnavailable, Retry: true, Message: "this server's database has not reached the cursor, so your access is not known; try again later",
}

var errUnvouched = &reader.Error{
	Code: reader.CodeUnavailable, Retry: true, Message: "your access is not known while the change log catches up with a change of schema; try again",
}

func newGuard(query driver.Query) *guard {
	if len(query.Watches) == 0 {
		return nil
	}
	g := &guard{isPresentOnly: query.IsPresentOnly}
	for _, w := range query.Watches {
		g.watches = append(g.watches, w.(*watch))
	}
	return g
}

// answeredBy returns a time, or a later one by which all the answers had been read. The stream must not start before what they show.
func (g *guard) answeredBy(at time.Time) time.Time {
	for i := 0; g != nil && i < len(g.watches); i++ {
		at = later(at, g.watches[i].answeredAt)
	}
	return at
}

// tables returns those that it watches.
func (g *guard) tables() (names []string) {
	for i := 0; g != nil && i < len(g.watches); i++ {
		names = append(names, g.watches[i].rows.table.Name)
	}
	return filter.Sorted(names)
}

// filters pass the rows that it must see.
func (g *guard) filters() (each []filter.Filter) {
	for i := 0; g != nil && i < len(g.watches); i++ {
		each = append(each, inTable(g.watches[i].rows.table.Name, g.watches[i].rows.nodes))
	}
	return each
}

func (g *guard) hasStop() bool { return g != nil && g.stopTx != 0 }
func (g *guard) mayJoin() bool { return g.stopTx == 0 && !g.isBehind }

func (g *guard) stopsAt(stored *segment.Entry) bool { return g.hasStop() && stored.Tx >= g.stopTx }

// isChangedBy reports whether an entry changes one of the answers. Before the start, the answers may have been any others.
func (g *guard) isChangedBy(stored *segment.Entry) bool {
	return slices.ContainsFunc(g.watches, func(w *watch) bool { return w.isChangedBy(stored, stored.At <= g.startedAt) })
}

// isOutdated reports whether DDL may have changed an answer. Its notice can lie after changes that it came before, so the stream must end at once.
func (g *guard) isOutdated(catalog *store.Catalog) bool {
	if catalog != g.checked && slices.ContainsFunc(g.watches, func(w *watch) bool { return w.isOutdated(catalog) }) {
		return true
	}
	g.checked = catalog
	return false
}

// vouch is [source.vouch] for the stream's own tables, and fails if an answer is outdated.
func (s *subscriber) vouch(ctx context.Context, state *store.State, since time.Time) (isVouched bool, err error) {
	if isVouched, err = s.source.vouch(ctx, state, since, s.guard.tables()); s.guard.isOutdated(s.source.log.Known().Catalog) {
		return false, driver.ErrAccessChanged
	}
	return isVouched, err
}

// startGuard fails unless the answers hold at the head. A stream that resumes may then have to show that they have held since its cursor.
func (s *subscriber) startGuard(ctx context.Context, state *store.State, at position) error {
	g := s.guard
	if g == nil {
		return nil
	}
	g.startedAt, g.seenAt, g.stopTx, g.isChanged = 0, state.Head.At, 0, false
	for _, w := range g.watches {
		if g.seenAt = min(g.seenAt, w.askedAfter); w.epoch != state.Epoch {
			return driver.ErrAccessChanged
		}
	}
	if isVouched, err := s.vouch(ctx, state, time.Time{}); !isVouched {
		return cmp.Or(err, error(errUnvouched))
	}
	if err := s.clearAll(ctx, state); err != nil {
		return err
	}
	if g.startedAt = state.Head.At; g.isPresentOnly && s.start.Resumes() && at.micros < g.seenAt {
		g.seenAt, g.isBehind = at.micros, true
	}
	return nil
}

// clear moves the guard towards the head. Unless it has got far enough for the stream to read on from a position, it returns a batch that stays there.
func (s *subscriber) clear(ctx context.Context, state *store.State, from position) (stay *driver.Batch, err error) {
	g := s.guard
	if g == nil {
		return nil, nil
	}
	stay = &driver.Batch{End: from.cursor(state.Head.Seq), Status: statusOf(state), FromLog: from.snapshot == nil}
	if isVouched, err := s.vouch(ctx, state, time.Time{}); !isVouched {
		stay.State = driver.Pending
		return stay, err
	}
	err = s.look(ctx, state)
	// Only a stream that was live gets what came before the change. A snapshot's rows are those of now.
	if err == nil && g.isChanged && (from.snapshot != nil || from.micros < g.startedAt) {
		err = driver.ErrAccessChanged
	}
	if err != nil || g.isBehind {
		return stay, err
	}
	return nil, nil
}

// clearAll fails unless nothing up to the head changes the answers.
func (s *subscriber) clearAll(ctx context.Context, state *store.State) error {
	for {
		switch err := s.look(ctx, state); {
		case err != nil:
			return err
		case s.guard.isChanged:
			return driver.ErrAccessChanged
		case !s.guard.isBehind:
			return nil
		}
	}
}

// look moves the guard by one short read.
func (s *subscriber) look(ctx context.Context, state *store.State) error {
	g := s.guard
	switch {
	case g.isChanged:
		return nil
	case g.seenAt < state.Floor.At:
		return driver.ErrAccessChanged
	}
	ahead := logReader{source: s.source}
	end, err := ahead.walk(ctx, state, segment.Position{At: g.seenAt}, g.tables(), func(b *store.Block, from, to int) (int, bool) {
		for i := range s.candidates(b, from, to) {
			if g.isChangedBy(&b.Entries[i]) {
				g.stopTx, g.isChanged = b.Entries[i].Tx, true
				return i, false
			}
		}
		return to, true
	})
	if err != nil {
		return err
	}
	if g.seenAt, g.isBehind = max(g.seenAt, end.At), end.At < state.Head.At && !g.isChanged; !g.isChanged {
		g.stopTx = state.Head.OpenTx
	}
	return nil
}

// follow moves the guard over what has been picked from a tail. It reports false if the stream must read that by itself.
func (g *guard) follow(source *source, picked []*driver.Event, to position) (isClear bool) {
	if g == nil {
		return true
	}
	// The catalog must be no older than what has been vouched for.
	through := source.vouched.Load().through
	if g.isOutdated(source.log.Known().Catalog) {
		return false
	}
	for _, event := range picked {
		if stored := storedOf(event); stored != nil && (stored.At > through || stored.At > g.seenAt && (stored.Tx == to.openTx || g.isChangedBy(stored))) {
			return false
		}
	}
	g.seenAt = max(g.seenAt, to.micros)
	return true
}
