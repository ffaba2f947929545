package memento

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// verdict says what stands between a position and its next traces. The zero
// value lets the stream read on.
type verdict struct {
	// wait says that this snapshot cannot tell.
	wait bool
	// moved says that the stream goes on from at, and forked that its client must follow.
	moved, forked bool
	at            position
	// exact belongs to a fork.
	exact bool
}

// judge decides whether a position lies on the view's branch, with nothing
// lost after it.
func (s *stream) judge(ctx context.Context, db *pgtx.Tx, v view, at position) (verdict, error) {
	// A restart deletes final blocks and writes them again.
	if v.head < min(at.final, at.Block) || !s.reversible && v.final < at.Block {
		return verdict{wait: true}, nil
	}
	if err := s.checkWriter(ctx, db, v, at); err != nil {
		return verdict{}, err
	}

	if at.anchor.exists() && !v.anchorFound {
		if at.anchor.block <= at.final {
			return s.verifyLostFinalAnchor(ctx, db, v, at)
		}
		fork, known, err := s.locateFork(ctx, db, v, at)
		if err != nil || !known {
			return verdict{wait: true}, err
		}
		return s.rewind(ctx, db, v, at, fork)
	}

	if v.next <= min(at.WholeBlock(), at.final) {
		return verifyUnseenFinalTrace(ctx, db, v, at)
	}
	if fork := s.forkAboveAnchor(v, at); fork.block <= at.Block {
		return s.rewind(ctx, db, v, at, fork)
	}
	return verdict{wait: s.reach(v, at) < at.Block}, s.checkNotPruned(ctx, db, v, at)
}

// verifyLostFinalAnchor tells pruning from another chain.
func (s *stream) verifyLostFinalAnchor(ctx context.Context, db *pgtx.Tx, v view, at position) (verdict, error) {
	switch {
	case v.final < at.anchor.block:
		return verdict{wait: true}, nil
	case v.oldest < at.anchor.block:
		return verdict{}, errOtherChain
	case at.WholeBlock() < at.Block:
		return verdict{}, v.historyUnavailable(at.Block)
	}
	if err := s.checkNotPruned(ctx, db, v, at); err != nil {
		return verdict{}, err
	}
	if v.oldest <= at.Block {
		// Pruning takes whole blocks, and the anchor was the last trace up to here.
		return verdict{}, errOtherChain
	}
	at.anchor, at.emptyThrough = traceID{}, max(at.emptyThrough, min(v.oldest-1, v.final))
	return verdict{moved: true, at: at}, nil
}

// verifyUnseenFinalTrace explains a trace in a final block that was passed as empty.
func verifyUnseenFinalTrace(ctx context.Context, db *pgtx.Tx, v view, at position) (verdict, error) {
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
func (s *stream) rewind(ctx context.Context, db *pgtx.Tx, v view, at position, fork forkPoint) (verdict, error) {
	anchor, err := lastTraceThrough(ctx, db, fork.block-1)
	if err != nil {
		return verdict{}, err
	}
	rewound := at.through(fork.block - 1)
	rewound.anchor, rewound.forkAnnounced, rewound.emptyThrough = anchor, true, 0
	// A client must not drop what it cannot be sent again.
	if err := s.checkNotPruned(ctx, db, v, rewound); err != nil {
		return verdict{}, err
	}
	if !s.reversible {
		return verdict{}, params.BadRequest("cursor", "its block %d was orphaned; resume without irreversible or confirmations to receive the fork", at.Block)
	}
	return verdict{moved: true, forked: true, exact: fork.exact, at: v.adopt(rewound)}, nil
}

var errOtherChain = &reader.Error{
	Code:    reader.CodeGenerationChanged,
	Message: "the cursor's final blocks differ from this database's: it is from another chain, or the chain was reset; start again without it",
}
