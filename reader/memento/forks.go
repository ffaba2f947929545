package memento

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// forkPoint is the block that a fork message names. Unless it is exact, the chain may have forked higher up.
type forkPoint struct {
	block int64
	exact bool
}

// forkAboveAnchor returns the lowest fork that the view shows to a position
// whose traces all stand, or noBlock. A restart's fork can lie lower, since
// the same traces come again, but never goes out below the final block.
func (s *stream) forkAboveAnchor(v view, at position) forkPoint {
	block := int64(noBlock)
	for _, fork := range v.forks {
		block = min(block, fork, v.head+1)
	}
	// A fork's first commit lowers the head and leaves its time. A replica
	// that is merely behind has an earlier time.
	if v.head < s.last.head && !v.headTime.Before(s.last.headTime) && !v.inTakeover {
		block = min(block, v.head+1)
	}
	// A block that was passed as empty has traces, and nothing says from where.
	if v.next <= at.WholeBlock() && v.next < block {
		block = v.next
		if block != at.anchor.block+1 {
			return at.firstUnfinal(block)
		}
	}
	if block <= at.final {
		return at.firstUnfinal(block)
	}
	return forkPoint{block, true}
}

// firstUnfinal is the fork that is always safe. It is exact only if that very block is known to be undone.
func (p position) firstUnfinal(changed int64) forkPoint {
	return forkPoint{p.final + 1, changed == p.final+1}
}

// locateFork finds where the chain left the branch of a reversible anchor that
// is gone. Known is false if the database may simply not have reached it.
//
// Fork rows get lost and pruned, so the lowest one is only a candidate. It
// stands if the log shows the blocks below it as TRANSACTIONS has them now.
// Failing that, the answer is the first block that is not final.
func (s *stream) locateFork(ctx context.Context, db *pgtx.Tx, v view, at position) (fork forkPoint, known bool, err error) {
	safe := at.firstUnfinal(at.anchor.block)
	if !s.reversible {
		return safe, true, nil
	}
	anchorRow, err := findInLog(ctx, db, v, at)
	if err != nil || anchorRow == 0 {
		return safe, v.head >= at.anchor.block, err
	}

	since, err := summariseLog(ctx, db, anchorRow)
	if err != nil {
		return forkPoint{}, false, err
	}
	block := min(at.anchor.block, since.lowestRow, v.head+1)
	named := block == since.lowestFork || block == v.head+1
	if block <= safe.block {
		return at.firstUnfinal(block), true, nil
	}

	survivor, err := lastTraceThrough(ctx, db, block-1)
	if err != nil {
		return forkPoint{}, false, err
	}
	// The log loses final blocks only, lowest first.
	if since.logBegins > max(survivor.block, safe.block) && v.irreversible > safe.block {
		return safe, true, nil
	}
	intactThrough := max(survivor.block, at.final)
	orphan, err := firstLoggedTrace(ctx, db, intactThrough+1, block-1, anchorRow)
	if err != nil {
		return forkPoint{}, false, err
	}
	if orphan != noBlock {
		block, named = orphan, false
	}
	if named || block == intactThrough+1 {
		return forkPoint{block, true}, true, nil
	}
	return safe, true, nil
}
