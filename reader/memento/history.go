package memento

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const (
	traceColumns      = `seq, block_num, block_time, trx_id, trace`
	sizedTraceColumns = traceColumns + `, ` + traceBytesSQL + ` AS bytes`
)

// Going by seq skips empty blocks for nothing and cuts a block of any size.
const (
	tracesToHeadSQL = `
		SELECT ` + sizedTraceColumns + ` FROM transactions WHERE seq > $1 AND block_time >= $2 ORDER BY seq LIMIT $3`

	// The bound on seq ends the scan in the first block above $5.
	tracesToBlockSQL = `
		SELECT ` + sizedTraceColumns + ` FROM transactions
		WHERE seq > $1 AND block_time >= $2 AND block_num + 0 <= $5
		  AND seq < coalesce((SELECT seq FROM transactions WHERE block_num > $5 ORDER BY block_num LIMIT 1), 9223372036854775807)
		ORDER BY seq LIMIT $3`
)

func allTracesArguments(at position, limit int) []any {
	seq, blockTime := at.anchor.lowerBounds()
	return []any{seq, blockTime, limit}
}

func (c *chunk) readAll(ctx context.Context, db *pgtx.Tx) (driver.Batch, error) {
	sql, arguments := tracesToHeadSQL, append(allTracesArguments(c.at, c.maxRows), c.maxBytes)
	if !c.stream.reversible {
		sql, arguments = tracesToBlockSQL, append(arguments, c.reach)
	}
	err := db.Fetch(ctx, pgtx.Query{SQL: pgtx.WithinBytes(traceColumns, sql, "seq", "$4"), Arguments: arguments, Read: c.collect})
	if err != nil {
		return driver.Batch{}, err
	}
	return c.finish(c.reach, c.at.anchor), nil
}

// readMatching finds the stream's traces through RECEIPTS, within one span of blocks.
func (c *chunk) readMatching(ctx context.Context, db *pgtx.Tx) (driver.Batch, error) {
	first, span := c.view.next, &c.stream.Span
	if first > c.reach {
		return c.finish(c.reach, c.at.anchor), nil
	}
	through := min(c.reach, first+span.Width()-1)
	last, err := lastTraceThrough(ctx, db, through)
	if err != nil {
		return driver.Batch{}, err
	}

	began := time.Now()
	sql, arguments := c.matchingSQL(first, last)
	// A scan that fails is not tried again.
	c.stream.wasDense = false
	if err := db.Fetch(ctx, pgtx.Query{SQL: sql, Arguments: arguments, Read: c.collect, Replan: true}); err != nil {
		return driver.Batch{}, err
	}
	c.stream.wasDense = c.full()
	if c.full() {
		span.Filled(c.at.Block - first + 1)
	} else {
		span.Exhausted(time.Since(began))
	}
	return c.finish(through, last), nil
}

const (
	// With up to this many accounts, the index by receiver and time alone finds
	// their receipts. With more, the planner may prefer to go by block.
	fewAccounts = 32
	// Where a chunk can be filled from this many seqs for each of its rows, one
	// scan of the traces is cheaper than a probe for each.
	denseSeqs = 32
)

func (c *chunk) matchingSQL(firstBlock int64, last traceID) (sql string, arguments []any) {
	var values filter.Arguments
	within := traceRange{after: c.at.anchor, afterStands: c.view.anchorFound, firstBlock: firstBlock, last: last}
	span, where := within.conditions(c.stream.filter, &values)
	afterSeq, _ := c.at.anchor.lowerBounds()
	if seqs := last.seq - afterSeq; c.stream.wasDense && seqs <= denseSeqs*int64(c.maxRows) {
		// IS TRUE keeps the planner from making a join of it, whose plan would depend on statistics.
		sql = `
			SELECT ` + sizedTraceColumns + ` FROM transactions
			WHERE ` + span + ` AND seq IN (SELECT seq FROM receipts WHERE ` + where + `) IS TRUE
			ORDER BY seq LIMIT ` + values.Add(c.maxRows)
	} else {
		sql = probingSQL(where, "seq", values.Add(c.maxRows))
	}
	sql = pgtx.WithinBytes(traceColumns, sql, "seq", values.Add(c.maxBytes))
	return sql, values
}

// traceRange is the traces after one and through another. The first of them is in firstBlock or later.
type traceRange struct {
	after, last traceID
	firstBlock  int64
	// afterStands says that TRANSACTIONS has that trace. If it does not, firstBlock must have traces.
	afterStands bool
}

// conditions returns SQL for the rows of either table in the range, and for the receipts there that pass a filter.
func (r traceRange) conditions(f filter.Filter, values *filter.Arguments) (span, where string) {
	param := values.Add
	afterSeq, fromTime := r.after.lowerBounds()
	lastSeq, lastTime := r.last.lowerBounds()
	span = "seq > " + param(afterSeq) + " AND seq <= " + param(lastSeq) + " AND block_time BETWEEN " + param(fromTime) + " AND " + param(lastTime)
	where = f.SQL(filter.Dialect{Arguments: values}) + " AND " + span
	if !hasFewAccounts(f) {
		where += " AND block_num BETWEEN " + param(r.firstBlock) + " AND " + param(r.last.block)
	}
	if !r.afterStands {
		// RECEIPTS may be pruned later than TRANSACTIONS, and each of its older rows would cost a probe.
		where += " AND block_time >= (SELECT block_time FROM transactions WHERE block_num = " + param(r.firstBlock) + " LIMIT 1)"
	}
	return span, where
}

func hasFewAccounts(f filter.Filter) bool {
	return f.Has(accounts) && len(f.Values(accounts)) <= fewAccounts
}

// probingSQL looks up the trace of each receipt. Its limit counts traces. If it counted
// receipts, one without its trace would make a result that was cut short look whole.
func probingSQL(where, order, limit string) string {
	return `
		SELECT found.* FROM (
			SELECT DISTINCT seq, block_time FROM receipts WHERE ` + where + ` ORDER BY ` + order + `
		) receipt CROSS JOIN LATERAL (
			SELECT ` + sizedTraceColumns + ` FROM transactions WHERE seq = receipt.seq AND block_time = receipt.block_time LIMIT 1
		) found ORDER BY receipt.` + order + ` LIMIT ` + limit
}

// lastTraceThrough returns the last trace at or below a block, if there is one.
func lastTraceThrough(ctx context.Context, db *pgtx.Tx, block int64) (traceID, error) {
	var (
		seq       int64
		blockTime time.Time
		trxID     []byte
	)
	// Adding zero keeps the planner from walking the index on seq down from the head.
	err := db.QueryRow(ctx, `
		SELECT block_num, seq, block_time, trx_id FROM transactions
		WHERE block_num = (SELECT max(block_num) FROM transactions WHERE block_num <= $1)
		ORDER BY seq + 0 DESC LIMIT 1`, block).Scan(&block, &seq, &blockTime, &trxID)
	if errors.Is(err, pgx.ErrNoRows) {
		return traceID{}, nil
	}
	return identify(block, seq, blockTime.UnixMicro(), trxID), err
}

// errTraceGone passes, since the next read finds the fork.
var errTraceGone = errors.New("a fork took a trace while it was being read")

// indexMalformed lets a trace that is not JSON reach the same subscribers live as it does from history.
func (s *stream) indexMalformed(ctx context.Context, events []*driver.Event) error {
	for _, event := range events {
		trace, isTrace := event.Value.(*Trace)
		if !isTrace || !trace.Malformed {
			continue
		}
		at, _ := decodePosition(event.Cursor) // This source has just made it.
		found, err := pgread.Snapshot(ctx, s.Pool, func(db *pgtx.Tx) ([]action, error) { return s.readReceipts(ctx, db, at) })
		if err != nil {
			return err
		}
		s.tail.keys.index(event, found)
	}
	return nil
}

// readReceipts first checks that the position's anchor still stands, since the snapshot in which it was read has ended.
func (s *stream) readReceipts(ctx context.Context, db *pgtx.Tx, at position) (found []action, err error) {
	v, err := s.Look(ctx, db, &at)
	if err != nil || !v.anchorFound {
		return nil, cmp.Or(err, errTraceGone)
	}
	err = db.Fetch(ctx, pgtx.Query{
		SQL: `SELECT receiver, contract, action FROM receipts WHERE block_num = $1 AND seq = $2`, Arguments: []any{at.Block, at.Seq},
		Read: func(rows pgx.Rows) (err error) {
			found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (a action, err error) {
				err = row.Scan(&a.receiver, &a.contract, &a.name)
				return a, err
			})
			return err
		},
	})
	return found, err
}
