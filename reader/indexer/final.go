package indexer

import (
	"context"
	"fmt"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// checkFinalRows fails if the rows that were final for a position are no longer the same.
func (s *stream) checkFinalRows(ctx context.Context, db *pgtx.Tx, w *window, at position) error {
	isAnchored, err := s.isAnchored(ctx, db, w, at)
	if err != nil {
		return err
	}
	counted, isCounted, err := measurer{db, s.catalog}.countFor(ctx, w, at)
	if err != nil {
		return err
	}
	hasCount := !isCounted || counted == at.counted
	lowest, hasChanged, err := s.findChange(ctx, db, w, at, !isAnchored)
	switch {
	case err != nil:
		return err
	case !isAnchored || hasChanged:
		return rowsDiffer(lowest, true, fmt.Sprintf(
			"the rows up to block %d, which was final, are not those that the cursor was made with, as after a deeper reorg or a deployment with other rows", at.final))
	case hasCount:
		return nil
	}
	cause := "rows have appeared below block %d, which was final, as when an indexer fills in a new contract's past"
	if counted < at.counted {
		cause = "rows have vanished below block %d, which was final; if they were pruned, oldest in the indexer's file must say so first"
	}
	return rowsMissed(lowest, withMark(s.batchAt(w, at.Place, at.final).End, at.mark), fmt.Sprintf(cause, at.final))
}

// isAnchored is also true if a part of the anchor has been pruned.
func (s *stream) isAnchored(ctx context.Context, db *pgtx.Tx, w *window, at position) (bool, error) {
	if w.oldest > at.anchorAfter+1 {
		return true, nil
	}
	blocks, err := s.blocksIn(ctx, db, w, at.anchorAfter, at.final)
	anchor, tally := sumUp(blocks)
	return anchor == at.anchor || at.shape != w.shape && tally == at.tally, err
}

// findChange compares a position's final blocks with what this instance knew of them before they last changed. It returns the lowest
// that may differ, and whether the client has had one that does. Only for a position that is surely lost does it ask the database.
func (s *stream) findChange(ctx context.Context, db *pgtx.Tx, w *window, at position, isLost bool) (lowest int64, hasChanged bool, err error) {
	former := w.former
	if former == nil || at.madeAt >= w.replacedAt {
		return w.oldest, false, nil
	}
	after, through := max(former.comparableAfter(), w.oldest-1), min(at.final, former.head)
	if !isLost {
		after = max(after, w.from)
	}
	present, err := s.blocksIn(ctx, db, w, after, through)
	first := firstDifference(former.between(after, through), present, through, sameness(w.shape, former.shape))
	if err != nil || first > through {
		return w.oldest, false, err
	}
	hasChanged = first <= at.Block

	// Blocks further back may differ too, unless the difference begins after rows that are the same, or after none at all.
	before := position{final: first - 1, countedAfter: min(former.census.after, first-1), counted: former.counted(first - 1)}
	counted, isCounted, err := measurer{db, s.catalog}.countFor(ctx, w, before)
	hasBeginning := len(former.between(after, first-1)) > 0 || before.counted == 0 && former.census.after < w.oldest
	if !hasBeginning || isCounted && counted != before.counted {
		first = w.oldest
	}
	return first, hasChanged, err
}

// rowsDiffer is the error for a client whose final rows from a block on may not be those that are there.
func rowsDiffer(lowest int64, hasOrphans bool, cause string) *reader.Error {
	advice := "to get the rows that are there now, start again with start_block=%d"
	if hasOrphans {
		advice = "undo what you have had from there, and start again with start_block=%d"
	}
	cause += fmt.Sprintf("; the lowest block that may differ is %d", lowest)
	return &reader.Error{
		Code: reader.CodeGenerationChanged, BlockNum: &lowest, HasOrphans: hasOrphans, Reason: cause, Message: cause + "; " + fmt.Sprintf(advice, lowest),
	}
}

// rowsMissed is [rowsDiffer] for a client whose own place still holds, and is now that of some cursor.
func rowsMissed(lowest int64, next reader.Cursor, cause string) error {
	err := rowsDiffer(lowest, false, cause)
	err.Resume = "cursor=" + next.String()
	return err
}
