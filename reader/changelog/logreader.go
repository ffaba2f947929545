package changelog

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// logReader is what a tail and a subscriber share: it checks a position, and walks the log from there.
type logReader struct {
	source *source
	// known is the last position that it has checked or reached, in the epoch knownIn.
	known   segment.Position
	knownIn string
}

// read calls use with a state that is at most so old, and again with a new one if that proves to be stale.
func (r *logReader) read(ctx context.Context, age time.Duration, use func(state *store.State) (driver.Batch, error)) (driver.Batch, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		var batch driver.Batch
		state, err := r.source.log.Recent(ctx, age)
		if err == nil {
			batch, err = use(state)
		}
		if !errors.Is(err, store.ErrStale) || attempt == attempts {
			return batch, r.source.explain(ctx, err)
		}
		age = 0
	}
}

// isAhead is true where replication may yet bring a position.
func isAhead(state *store.State, at position) bool {
	return state.IsStandby && (max(at.micros, at.noticedAt) > state.Head.At || at.seq > state.Head.Seq)
}

// locate checks that a position lies in the log's history, and returns it as the log has it.
func (r *logReader) locate(ctx context.Context, state *store.State, at position) (found segment.Position, err error) {
	switch {
	case at.micros < state.BornAt:
		return found, resumableAfter(begins(state), generationChanged(state, "that position is from before this log began, or from another database"))
	case at.micros < state.Floor.At && at.seq <= state.Floor.Seq:
		err := historyUnavailable(state)
		if at.snapshot != nil {
			// The log does not have the rest of its rows.
			err.Resume, err.Reason = "", err.Reason+", so the snapshot that was under way must begin again with from=snapshot"
		}
		return found, err
	case r.knownIn == state.Epoch && r.known.At == at.micros && at.micros < state.Head.At:
		found = r.known
	default:
		if found, err = r.source.log.PositionAt(ctx, state, at.micros); err != nil {
			return found, err
		}
	}
	if positionOf(found).mark != at.mark {
		return found, resumableAfter(min(at.micros, state.Now()), neverHad(state))
	}
	r.known, r.knownIn = found, state.Epoch
	return found, nil
}

// visitor takes a block's entries from one index to before another. It returns the index at which to go on, and whether the read should.
type visitor func(b *store.Block, from, to int) (next int, goesOn bool)

// walk visits the entries after a position that has been located, and returns where that has ended.
// It asks Postgres for one block at most, and passes over segments that have none of some tables, unless those are nil.
func (r *logReader) walk(ctx context.Context, state *store.State, at segment.Position, tables []string, visit visitor) (_ segment.Position, err error) {
	// A read is short, also if it finds nothing.
	const mostEntries, entriesPerBlock = 1 << 18, 32
	log := r.source.log
	for seen, goesOn := 0, true; goesOn && at.At < state.Head.At && seen < mostEntries; {
		b := log.Cached(state, at.At)
		if b == nil && seen > 0 {
			break
		}
		if b == nil && tables != nil {
			if at, err = log.Skip(ctx, state, at, tables); err != nil {
				return at, err
			}
		}
		if b == nil && at.At < state.Head.At {
			if b, err = log.Block(ctx, state, at.At); err != nil {
				return at, err
			}
		}
		if b != nil {
			from, next := b.Search(at.At), 0
			next, goesOn = visit(b, from, b.Search(state.Head.At))
			at, seen = b.Before(next), seen+next-from+entriesPerBlock
		}
	}
	if at.At >= state.Head.At {
		at = state.Head
	}
	r.known, r.knownIn = at, state.Epoch
	return at, nil
}

// batch returns one that ends at a position.
func (r *logReader) batch(state *store.State, events []*driver.Event, end position) driver.Batch {
	batch := driver.Batch{Events: events, End: end.cursor(state.Head.Seq), Status: statusOf(state), FromLog: end.snapshot == nil}
	switch {
	case isAhead(state, end):
		batch.State = driver.Ahead
	case end.micros < state.Head.At || end.snapshot != nil || end.openTx != 0 && end.openTx != state.Head.OpenTx:
		batch.State = driver.More
	case r.source.lastFailure(math.MaxInt64) != nil:
		batch.State = driver.Held
	case state.Head.OpenTx != 0 || r.source.isBehind() || state.Slot.IsBehind():
		batch.State = driver.Pending
	default:
		batch.State = driver.AtTip
	}
	return batch
}
