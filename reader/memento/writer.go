package memento

import (
	"context"
	"math"
	"time"

	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// These checks find the writer options under which a stream would stay empty
// or blind to forks.
var (
	errLogUnused = pgread.Misconfigured("EVENT_LOG is not being filled, so forks cannot be followed; " +
		"run the Memento writer with --events=N, or subscribe with irreversible=true")
	errNoTraces = pgread.Misconfigured("the chain moves but TRANSACTIONS stays empty; run the Memento writer without --notraces")
)

func (s *stream) checkWriterAtStart(ctx context.Context, db pgread.Querier, v view) error {
	// The log is never pruned above the irreversible block.
	if s.reversible && v.newest > v.irreversible && !v.inTakeover {
		var logged bool
		err := db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM event_log WHERE block_num >= $1)`, v.newest).Scan(&logged)
		if err != nil {
			return err
		}
		if !logged {
			return errLogUnused
		}
	}
	return s.checkTracesStored(ctx, db, v, 0)
}

// checkWriter covers a stream that started before the database could show either option.
func (s *stream) checkWriter(ctx context.Context, db pgread.Querier, v view, at position) error {
	if s.logLooksUnused(v, at) {
		return errLogUnused
	}
	return s.checkTracesStored(ctx, db, v, at.Block+1)
}

func (s *stream) logLooksUnused(v view, at position) bool {
	return s.reversible && at.log.id == 0 && v.logEnd.id == 0 && v.newest > max(v.irreversible, at.Block) && v.newest == v.head
}

func (s *stream) checkTracesStored(ctx context.Context, db pgread.Querier, v view, fromBlock int64) error {
	if s.source.staysBarren(v) {
		return errNoTraces
	}
	if v.newest > 0 || !s.shape.log {
		return nil
	}
	logged, err := firstLoggedTrace(ctx, db, fromBlock, v.head, math.MaxInt64)
	if err == nil && logged != noBlock {
		return errNoTraces
	}
	return err
}

// barrenWatch notices --notraces where there is no log to show what is
// missing. Such a database differs from a new one only by staying empty.
type barrenWatch struct {
	since time.Time
	head  int64
}

func (s *source) staysBarren(v view) bool {
	const (
		barrenBlocks = 100
		barrenTime   = time.Minute
	)
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.newest > 0 || v.head == 0 || v.logEnd.id > 0 {
		s.barren = barrenWatch{}
		return false
	}
	if s.barren.since.IsZero() {
		s.barren = barrenWatch{since: time.Now(), head: v.head}
	}
	return v.head-s.barren.head >= barrenBlocks && time.Since(s.barren.since) >= barrenTime
}
