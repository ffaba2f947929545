package memento

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

func (s *stream) Locate(ctx context.Context, db *pgtx.Tx, v view) (reader.Batch, error) {
	s.last = v
	if err := s.checkLogFilled(ctx, db, v); err != nil {
		return reader.Batch{}, err
	}
	if err := s.checkTracesStored(ctx, db, v, 0); err != nil {
		return reader.Batch{}, err
	}

	block := s.reach(v, position{})
	var floor int64
	switch {
	case s.fromOldest:
		block = min(block, v.oldest-1)
	case s.startBlock != nil:
		floor = *s.startBlock
		if v.prunedFrom(floor) {
			return reader.Batch{}, v.historyUnavailable(floor)
		}
		block = min(block, floor-1)
	}

	anchor, err := lastTraceThrough(ctx, db, block)
	if err != nil {
		return reader.Batch{}, err
	}
	at := v.adopt(position{Place: reader.EndOf(block), floor: floor, anchor: anchor})
	return v.batch(at, s.stateAt(v, at)), nil
}

func (s *stream) stateAt(v view, at position) reader.State {
	switch {
	case at.WholeBlock() < s.reach(v, at):
		return reader.More
	case v.inTakeover || s.Reversible && at.Block < v.head:
		return reader.Held
	}
	return reader.AtTip
}
