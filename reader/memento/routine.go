package memento

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// At the head, most reads find nothing but new blocks. One statement bets on
// that. It returns the master's row, the log from the mark on, the anchor, and
// the traces after it. These are plain scans, and the judging is left to Go, because
// aggregates and windows take Postgres longer to set up than these rows take to read.
func routineSQL(traces string) string {
	return `
		(SELECT irreversible, block_num, block_time, NULL::varchar, NULL::bytea, ` + strconv.Itoa(masterRow) + `, sourceid FROM sync WHERE is_master = 1)
		UNION ALL
		(SELECT id, block_num, NULL, NULL, NULL, ` + strconv.Itoa(logRow) + `, event_type FROM event_log WHERE id >= $4 ORDER BY id LIMIT $5)
		UNION ALL
		(` + traces + `)`
}

// These tell the rows of the three scans apart.
const (
	masterRow = iota + 1
	logRow
	traceRow
)

// So few traces of this size are a small result, which needs no transaction around it.
const (
	fewTraces       = 8
	smallTraceBytes = pgtx.SmallResultBytes / (fewTraces + 1)
)

var (
	// A trace that is too large comes as NULL, and the bet is off.
	smallRoutineSQL = routineSQL(`
		SELECT seq, block_num, block_time, trx_id, CASE WHEN seq > $1 AND octet_length(trace) <= ` + strconv.Itoa(smallTraceBytes) + ` THEN trace END,
		       ` + strconv.Itoa(traceRow) + `, 0
		FROM transactions WHERE seq >= $1 AND block_time >= $2 ORDER BY seq LIMIT $3`)

	largeRoutineSQL = routineSQL(pgtx.WithinBytes(traceColumns+", "+strconv.Itoa(traceRow)+", 0", `
		SELECT seq, block_num, block_time, trx_id, CASE WHEN seq > $1 THEN trace END AS trace,
		       CASE WHEN seq > $1 THEN `+traceBytesSQL+` ELSE 0 END AS bytes
		FROM transactions WHERE seq >= $1 AND block_time >= $2 ORDER BY seq LIMIT $3`, "seq", "$6"))
)

// A takeover lasts longer than this, so none can have come and gone unseen.
const routineGap = 3 * time.Second

func (s *stream) expectsRoutine(at position) bool {
	return s.reversible && s.filter.PassesAll() && time.Since(s.atTipAt) < routineGap && at.anchor.exists() && at.log.id >= 0
}

// areFew reports whether the small statement would have had room to spare for these events.
func areFew(events []*driver.Event) bool {
	return len(events) < fewTraces && !slices.ContainsFunc(events, func(event *driver.Event) bool { return len(event.Data) > smallTraceBytes })
}

// Shortcut is done only where [stream.Verify] would have let the stream read on.
func (s *stream) Shortcut(ctx context.Context, at position, maxBytes int) (batch driver.Batch, done bool, err error) {
	if !s.expectsRoutine(at) {
		return driver.Batch{}, false, nil
	}
	limit := s.rowLimit(at, maxBytes)
	if !s.expectsMany {
		limit = min(limit, fewTraces)
	}
	// The log also has a row for each block, and for each trace that failed.
	logLimit := 2*limit + 32
	query := pgtx.Query{SQL: smallRoutineSQL, Arguments: append(allTracesArguments(at, limit+1), at.log.id, logLimit)}
	query.Read = func(rows pgx.Rows) error {
		v, routine, err := s.routineView(rows, at, logLimit)
		if !routine {
			return err
		}
		c := s.newChunk(v, at, limit, maxBytes)
		if err := c.collect(rows); err != nil || c.lacksTrace {
			return err
		}
		if len(c.events) > 0 {
			filledEmptyBlock := c.events[0].Cursor.Block <= at.WholeBlock()
			logLooksUnused := v.logEnd.id == 0
			if filledEmptyBlock || logLooksUnused {
				return nil
			}
		}
		batch, done, s.last = c.finish(c.reach, c.at.anchor), true, v
		return nil
	}
	switch {
	case s.expectsMany:
		query.SQL, query.Arguments = largeRoutineSQL, append(query.Arguments, maxBytes)
		err = pgread.Fetch(ctx, s.Pool, query)
	case s.tail != nil:
		err = s.tail.connection.Send(ctx, s.Pool, query)
	default:
		err = pgread.Send(ctx, s.Pool, query)
	}
	return batch, done, err
}

// routineView brings the last view up to date from the rows through the anchor's.
func (s *stream) routineView(rows pgx.Rows, at position, logLimit int) (v view, routine bool, err error) {
	var (
		// Number is the irreversible block, a log id or a seq. Detail is the master or the event's type.
		number, block, detail int64
		blockTime             pgtype.Timestamp
		trxID                 pgtype.DriverBytes
		part, logged          int
	)
	v = s.last
	v.master, v.logEnd, v.forks = 0, logMark{}, nil
	hasMaster, markHolds := false, at.log.id == 0
	for columns := []any{&number, &block, &blockTime, &trxID, nil, &part, &detail}; rows.Next(); {
		if err := rows.Scan(columns...); err != nil {
			return view{}, false, err
		}
		switch part {
		case masterRow:
			if detail != at.master {
				return view{}, false, nil
			}
			v.head, v.irreversible, v.final = block, number, min(block, number)
			v.master, v.headTime, hasMaster = detail, blockTime.Time, true
		case logRow:
			v.logEnd, logged = logMark{id: number, block: block}, logged+1
			markHolds = markHolds || v.logEnd == at.log
			if isNewFork := number > at.log.id && detail == forkEvent; isNewFork || logged == logLimit {
				return view{}, false, nil
			}
		case traceRow:
			anchorHolds := identify(block, number, blockTime.Time.UnixMicro(), trxID) == at.anchor
			return v, hasMaster && markHolds && anchorHolds && s.reach(v, at) >= at.Block, nil
		}
	}
	return view{}, false, rows.Err()
}
