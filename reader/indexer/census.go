package indexer

import (
	"context"
	"math/bits"
	"time"
)

// census counts the final rows that lie further back than a cursor's digest reaches.
// So rows that come or go there are noticed, as when an indexer fills in a new contract's past.
type census struct {
	// after is the block after which it counts. With the rows of a window's blocks up to some other, base gives the count through that one.
	after, base int64
	// It was last compared with the database in this snapshot, at this time of the database, and that took so long.
	snapshot string
	takenAt  int64
	took     time.Duration
}

// censusRows is how many of the newest final rows a census covers, about. It bounds the cost of one.
const censusRows = 250_000

// counted returns the rows after the census's beginning, up to a block that is not before the window's.
func (w *window) counted(through int64) int64 {
	if count := w.countThrough(through); count > 0 {
		return w.census.base + w.blocks[count-1].total
	}
	return w.census.base
}

// hasRested reports whether the database may have changed since the census, and some multiple of its duration has passed.
func (w *window) hasRested(multiple time.Duration) bool {
	age := time.Duration(w.seenAt-w.census.takenAt) * time.Millisecond
	return w.census.snapshot != w.snapshot && age >= multiple*w.census.took
}

// isCensusDue keeps counting to a five hundredth of the time.
func (w *window) isCensusDue() bool {
	return w.census.after < w.oldest-1 || w.hasRested(500) && w.seenAt-w.census.takenAt > checkInterval.Milliseconds()
}

// count returns the rows in a range of blocks, unless they are far more than a census covers.
func (s measurer) count(ctx context.Context, after, through int64) (rows int64, isKnown bool, err error) {
	const most = 4 * censusRows
	err = s.db.QueryRow(ctx, s.catalog.countSQL, after, through, most).Scan(&rows, nil)
	return rows, rows < most, err
}

// takeCensus gives a window that has not been published a new one. It takes the window before, or nil.
func (s measurer) takeCensus(ctx context.Context, w, old *window) error {
	began, after := time.Now(), w.oldest-1
	switch {
	case old == nil:
	case old.census.after >= after && old.census.after <= w.final:
		after = old.census.after
	case old.census.after < after:
		// Pruning goes on, and would soon overtake a census that began right after it.
		after += (w.final - after) / 2
	}
	var (
		rows   int64
		lowest *int64
	)
	err := s.db.QueryRow(ctx, s.catalog.countSQL, after, w.final, 2*censusRows).Scan(&rows, &lowest)
	for err == nil && rows == 2*censusRows {
		after = roundBlockAfter(*lowest, w.final)
		err = s.db.QueryRow(ctx, s.catalog.countSQL, after, w.final, 2*censusRows).Scan(&rows, &lowest)
	}
	w.census = census{after: after, snapshot: w.snapshot, takenAt: w.seenAt, took: time.Since(began)}
	w.census.base = rows - w.counted(w.final)
	return err
}

// roundBlockAfter returns a block in the first half of a range that instances mostly agree on, so that each checks the others' cursors in memory.
func roundBlockAfter(first, last int64) int64 {
	step := int64(1) << max(0, bits.Len64(uint64(last-first))-2)
	return min(last, (first/step+1)*step)
}

// recount returns a window with a new census. Rows that have come or gone make it measure its blocks anew.
func (s measurer) recount(ctx context.Context, old *window) (*window, error) {
	w := *old
	if err := s.takeCensus(ctx, &w, old); err != nil || w.census.after != old.census.after || w.census.base == old.census.base {
		return &w, err
	}
	return s.remakeWhole(ctx, old, old.indexerStatus)
}

// countFor returns how many rows there now are of those that a position has counted.
func (s measurer) countFor(ctx context.Context, w *window, at position) (rows int64, isKnown bool, err error) {
	switch isSame := at.countedAfter == w.census.after; {
	case at.countedAfter < w.oldest-1 || at.countedAfter == at.final:
		return 0, false, nil
	case isSame && at.final >= w.from:
		return w.counted(at.final), true, nil
	case s.db == nil:
		return 0, false, errNeedsQuery
	case isSame:
		rows, isKnown, err = s.count(ctx, at.final, w.from)
		return w.census.base - rows, isKnown, err
	}
	return s.count(ctx, at.countedAfter, at.final)
}
