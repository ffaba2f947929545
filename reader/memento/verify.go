package memento

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// verdict says what stands between a position and its next traces. The zero
// value lets the stream read on.
type verdict struct {
	// wait says that this snapshot cannot tell.
	wait bool
	// moved says that the stream goes on from at, and forked that its client must follow.
	moved, forked bool
	at            position
}

// verify decides whether a position lies on the view's branch, with nothing
// lost after it.
func (s *stream) verify(ctx context.Context, db pgread.Querier, v view, at position) (verdict, error) {
	// A restart deletes final blocks and writes them again.
	if v.head < min(at.final, at.Block) || !s.reversible && v.final < at.Block {
		return verdict{wait: true}, nil
	}
	if err := s.checkWriter(ctx, db, v, at); err != nil {
		return verdict{}, err
	}

	if at.anchor.exists() && !v.anchorFound {
		if at.anchor.block <= at.final {
			return verifyLostFinalAnchor(v, at)
		}
		block, known, err := s.locateFork(ctx, db, v, at)
		if err != nil || !known {
			return verdict{wait: true}, err
		}
		return s.rewind(ctx, db, v, at, block)
	}

	if v.next <= min(at.WholeBlock(), at.final) {
		return verifyUnseenFinalTrace(ctx, db, v, at)
	}
	if block := s.forkAboveAnchor(v, at); block <= at.Block {
		return s.rewind(ctx, db, v, at, block)
	}
	if at.emptyAt != 0 {
		if err := s.checkFirstTraceKept(ctx, db, v, at); err != nil {
			return verdict{}, err
		}
	}
	return verdict{wait: s.reach(v, at) < at.Block}, v.checkNotPruned(at)
}

// verifyLostFinalAnchor tells pruning from another chain.
func verifyLostFinalAnchor(v view, at position) (verdict, error) {
	switch {
	case v.final < at.anchor.block:
		return verdict{wait: true}, nil
	case v.oldest < at.anchor.block:
		return verdict{}, errOtherChain
	case at.WholeBlock() < at.Block:
		return verdict{}, v.historyUnavailable(at.Block)
	}
	if err := v.checkNotPruned(at); err != nil {
		return verdict{}, err
	}
	if v.oldest <= at.Block {
		// Pruning takes whole blocks, and the anchor was the last trace up to here.
		return verdict{}, errOtherChain
	}
	at.anchor = traceID{}
	return verdict{moved: true, at: at}, nil
}

// verifyUnseenFinalTrace explains a trace in a final block that was passed as empty.
func verifyUnseenFinalTrace(ctx context.Context, db pgread.Querier, v view, at position) (verdict, error) {
	switch {
	case v.final < v.next:
		return verdict{wait: true}, nil
	case at.anchor.exists():
		return verdict{}, errOtherChain
	}
	// The cursor comes from a database that keeps less history.
	anchor, err := lastTraceThrough(ctx, db, min(at.WholeBlock(), at.final))
	at.anchor = anchor
	return verdict{moved: true, at: at}, err
}

// rewind moves a position to just below a fork.
func (s *stream) rewind(ctx context.Context, db pgread.Querier, v view, at position, block int64) (verdict, error) {
	anchor, err := lastTraceThrough(ctx, db, block-1)
	if err != nil {
		return verdict{}, err
	}
	rewound := at.through(block - 1)
	rewound.anchor, rewound.forkAnnounced, rewound.emptyThrough = anchor, true, 0
	// A client must not drop what it cannot be sent again.
	if err := v.checkNotPruned(rewound); err != nil {
		return verdict{}, err
	}
	if !s.reversible {
		return verdict{}, reader.BadRequest("cursor", "its block %d was orphaned; resume without irreversible to receive the fork", at.Block)
	}
	return verdict{moved: true, forked: true, at: v.adopt(rewound)}, nil
}

// Memento keeps history for days. So a database that had no traces this
// recently has pruned none, and the blocks before its first were merely empty.
const shortestRetention = time.Hour

// A writer commits at most 100 blocks at once, so a first trace this far
// above a wanted block means that the database began later.
const longestEmptyStart = 1000

func (v view) checkNotPruned(at position) error {
	wanted := max(at.WholeBlock()+1, at.floor)
	if at.WholeBlock() == at.Block {
		wanted = max(wanted, at.emptyThrough+1)
	}
	if !v.prunedFrom(wanted) {
		return nil
	}
	neverPruned := time.Since(time.Unix(at.emptyAt, 0)) < shortestRetention
	beganLater := at.Block == 0 && at.floor > 0 && at.floor < v.oldestReadable()-longestEmptyStart
	if neverPruned && !beganLater {
		return nil
	}
	return v.historyUnavailable(wanted)
}

// checkFirstTraceKept lets the log overrule that assumption.
func (s *stream) checkFirstTraceKept(ctx context.Context, db pgread.Querier, v view, at position) error {
	if !s.shape.log {
		return nil
	}
	first, err := firstLoggedTrace(ctx, db, max(at.Block+1, at.floor), min(v.oldest-1, v.final), math.MaxInt64)
	if err == nil && first != noBlock {
		return v.historyUnavailable(first)
	}
	return err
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
		message += "; it has no traces at all, as when the writer runs with --notraces"
	}
	return &reader.Error{Code: reader.CodeHistoryUnavailable, Message: message, Oldest: oldest}
}

var errOtherChain = &reader.Error{
	Code:    reader.CodeGenerationChanged,
	Message: "the cursor's final blocks differ from this database's: it is from another chain, or the chain was reset; start again without it",
}
