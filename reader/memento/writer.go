package memento

import (
	"cmp"
	"context"
	"math"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// These checks find the writer options under which a stream would stay empty
// or blind to forks.
var (
	errLogUnused = pgread.Misconfigured("EVENT_LOG is not being filled, so forks cannot be followed; " +
		"run the Memento writer with --events=N, or subscribe with irreversible=true")
	errNoTraces = pgread.Misconfigured("the chain moves but TRANSACTIONS stays empty; run the Memento writer without --notraces")
)

// checkLogFilled costs a query, so only a start makes it.
func (s *stream) checkLogFilled(ctx context.Context, db *pgtx.Tx, v view) error {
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
	return nil
}

// checkWriter covers a stream that started before the database could show either option.
func (s *stream) checkWriter(ctx context.Context, db *pgtx.Tx, v view, at position) error {
	if s.logLooksUnused(v, at) {
		return errLogUnused
	}
	return s.checkTracesStored(ctx, db, v, at.Block+1)
}

func (s *stream) logLooksUnused(v view, at position) bool {
	return s.reversible && at.log.id == 0 && v.logEnd.id == 0 && v.newest > max(v.irreversible, at.Block) && v.newest == v.head
}

// checkTracesStored needs the log as a witness. Without one, --notraces looks
// just like a database of a few quiet accounts.
func (s *stream) checkTracesStored(ctx context.Context, db *pgtx.Tx, v view, fromBlock int64) error {
	if v.newest > 0 || !s.shape.log {
		return nil
	}
	// An older trace may have been stored and pruned.
	fromBlock = max(fromBlock, v.head-blocksIn(cmp.Or(s.source.options.Retention, assumedRetention)))
	logged, err := firstLoggedTrace(ctx, db, fromBlock, v.head, math.MaxInt64)
	if err == nil && logged != noBlock {
		return errNoTraces
	}
	return err
}
