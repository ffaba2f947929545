package memento

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

func (s *stream) Locate(ctx context.Context, db *pgtx.Tx, v view) (driver.Batch, error) {
	s.last = v
	if err := s.checkLogFilled(ctx, db, v); err != nil {
		return driver.Batch{}, err
	}
	if err := s.checkTracesStored(ctx, db, v, 0); err != nil {
		return driver.Batch{}, err
	}

	block := s.reach(v, position{})
	var floor int64
	switch s.start.Kind {
	case driver.Oldest:
		block = min(block, v.oldest-1)
	case driver.AtPosition:
		floor = s.start.Position
		if v.prunedFrom(floor) {
			return driver.Batch{}, v.historyUnavailable(floor)
		}
		block = min(block, floor-1)
	}

	anchor, err := lastTraceThrough(ctx, db, block)
	if err != nil {
		return driver.Batch{}, err
	}
	at := v.adopt(position{Place: reader.EndOf(block), floor: floor, anchor: anchor})
	return v.batch(at, s.stateAt(v, at)), nil
}

func (s *stream) stateAt(v view, at position) driver.State {
	switch {
	case at.WholeBlock() < s.reach(v, at):
		return driver.More
	case v.inTakeover || s.reversible && at.Block < v.head:
		return driver.Held
	}
	return driver.AtTip
}
