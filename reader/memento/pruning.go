package memento

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// Pruning leaves no record, so the blocks before the first trace may have been
// emptied or may always have been empty. On a whole chain that hardly matters.
// In a database of a few quiet accounts it is the usual state, and only a
// block's age can show that it has not been pruned.
const (
	// assumedRetention is what any database is taken to keep by the clock.
	assumedRetention = time.Hour
	// shortestKeepDays is what it is taken to keep by the chain, which the writer counts in whole days.
	shortestKeepDays = 24 * time.Hour
	// Within justNow, no block is both written and pruned.
	justNow = 10 * time.Second

	// quietBlocks is how far past its last trace a cursor begins to carry its time.
	quietBlocks = 4

	// A writer commits at most 100 blocks at once, so a first trace this far
	// above a wanted block means that the database began later.
	longestEmptyStart = 1000
)

func blocksIn(period time.Duration) int64 { return int64(period / (500 * time.Millisecond)) }

// checkNotPruned refuses a position after which traces may have been deleted.
func (s *stream) checkNotPruned(ctx context.Context, db *pgtx.Tx, v view, at position) error {
	wanted := max(at.WholeBlock()+1, at.floor)
	if at.WholeBlock() == at.Block {
		wanted = max(wanted, at.emptyThrough+1)
	}
	if !v.prunedFrom(wanted) {
		return nil
	}
	if !s.isTooRecentForPruning(v, at, wanted) {
		return v.historyUnavailable(wanted)
	}
	if !s.shape.log {
		return nil
	}
	// As far as the log reaches back, it overrules the age.
	logged, err := firstLoggedTrace(ctx, db, wanted, min(v.oldest-1, v.final), math.MaxInt64)
	if err == nil && logged != noBlock {
		return v.historyUnavailable(logged)
	}
	return err
}

// isTooRecentForPruning needs both measures of age, since TimescaleDB prunes by
// the clock and the writer by its distance from the irreversible block.
func (s *stream) isTooRecentForPruning(v view, at position, wanted int64) bool {
	stated := s.source.options.Retention
	if at.quietAt == 0 || time.Since(time.Unix(at.quietAt, 0)) >= cmp.Or(stated, assumedRetention) {
		return false
	}
	if at.Block == 0 {
		// The cursor is from before the writer's first commit, wherever that began.
		return at.floor == 0 || at.floor >= v.oldestReadable()-longestEmptyStart
	}

	tip, kept := max(v.head, v.irreversible), blocksIn(cmp.Or(stated, shortestKeepDays))
	switch {
	case at.anchor.exists() && (stated == 0 || tip-at.anchor.block < kept/2):
		// The anchor's loss is all that is known of the retention. It was still
		// there at the cursor, and half of its age allows for pruning in bursts.
		kept = min(kept, (at.Block-at.anchor.block)/2)
	case !at.anchor.exists() && time.Since(s.last.takenAt) < justNow && s.last.newest == 0 && wanted > s.last.final:
		wanted = v.head
	}
	return tip-wanted < kept
}

// prunedFrom reports whether a block may have had traces that are gone.
// Only final blocks are pruned, and there is no block 0.
func (v view) prunedFrom(block int64) bool {
	block = max(block, 1)
	return block < v.oldest && block <= v.final
}

func (v view) historyUnavailable(wanted int64) error {
	oldest := v.oldestReadable()
	message := fmt.Sprintf("block %d is not in this database, whose history begins at block %d; "+
		"start there, or fetch the blocks between from a longer history", wanted, oldest)
	if v.newest == 0 {
		message += "; it has no traces at all, as when its accounts are quiet (see --source-retention) or the writer runs with --notraces"
	}
	return &reader.Error{
		Code: reader.CodeHistoryUnavailable, Message: message, Oldest: oldest,
		Reason: fmt.Sprintf("the database's history now begins at block %d", oldest), Resume: "from=oldest",
	}
}
