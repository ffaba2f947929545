package memento

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

const newestFirst = "seq DESC"

// ChunkBack reads one range of whole blocks from its end. Pruning takes whole blocks, so all from the oldest on can be served.
func (s *stream) ChunkBack(ctx context.Context, db *pgtx.Tx, v view, before reader.Place, limit, maxBytes int) (driver.Past, error) {
	if v.oldest == 0 {
		if err := db.QueryRow(ctx, `SELECT coalesce(min(block_num), $1) FROM transactions`, int64(noBlock)).Scan(&v.oldest); err != nil {
			return driver.Past{}, err
		}
	}
	oldest := v.oldestReadable()
	if before.Block < oldest {
		return driver.Past{Oldest: oldest, Rest: before}, nil
	}
	last, err := lastTraceThrough(ctx, db, before.Block)
	if err != nil || !last.exists() || last.block < oldest {
		return driver.Past{Oldest: oldest, Rest: reader.EndOf(oldest - 1)}, err
	}
	if last.block == before.Block {
		last.seq = min(last.seq, before.Seq-1)
	}

	rows := s.Rows.LimitBack(limit, maxBytes, s.source.options.HistoryRows)
	c := &chunk{stream: s, reach: before.Block, maxRows: rows, maxBytes: maxBytes}
	first := oldest
	if s.filter.PassesAll() {
		err = c.readAllBack(ctx, db, last)
	} else {
		first, err = c.readMatchingBack(ctx, db, oldest, last)
	}
	if err != nil {
		return driver.Past{}, err
	}

	past := driver.Past{Events: s.finishMatching(c.events), Oldest: oldest, Rest: reader.EndOf(first - 1)}
	if len(past.Events) > limit {
		past.Events, past.Rest = past.Events[:limit], past.Events[limit-1].Cursor.Place
	} else if c.full() {
		past.Rest = c.at.Place
	}
	return past, nil
}

var tracesBackSQL = pgtx.WithinBytes(traceColumns,
	`SELECT `+sizedTraceColumns+` FROM transactions WHERE seq <= $1 AND block_time <= $2 ORDER BY `+newestFirst+` LIMIT $3`, newestFirst, "$4")

func (c *chunk) readAllBack(ctx context.Context, db *pgtx.Tx, last traceID) error {
	seq, blockTime := last.lowerBounds()
	return db.Fetch(ctx, pgtx.Query{SQL: tracesBackSQL, Arguments: []any{seq, blockTime, c.maxRows, c.maxBytes}, Read: c.collect})
}

// readMatchingBack returns the first block of the range that it has looked through.
func (c *chunk) readMatchingBack(ctx context.Context, db *pgtx.Tx, oldest int64, last traceID) (first int64, err error) {
	s := c.stream
	if first, err = c.reachBack(ctx, db, last); err != nil {
		return 0, err
	}
	within := traceRange{firstBlock: max(first, oldest), last: last}
	if within.after, err = lastTraceThrough(ctx, db, within.firstBlock-1); err != nil {
		return 0, err
	}
	within.afterStands = within.after.exists()

	var values filter.Arguments
	_, where := within.conditions(s.filter, &values)
	sql := probingSQL(where, newestFirst, values.Add(c.maxRows))
	sql = pgtx.WithinBytes(traceColumns, sql, newestFirst, values.Add(c.maxBytes))
	began := time.Now()
	if err := db.Fetch(ctx, pgtx.Query{SQL: sql, Arguments: values, Read: c.collect, Replan: true}); err != nil {
		return 0, err
	}
	if c.full() {
		s.Span.Filled(last.block - c.at.Block + 1)
	} else {
		s.Span.Exhausted(time.Since(began))
	}
	return within.firstBlock, nil
}

// leapSQL finds the block in which the busiest of some accounts has had $3 receipts, counting back from a time.
// The subquery hides the offset: a planner that expects fewer rows than that sorts all of the account's receipts.
const leapSQL = `
	SELECT coalesce((
		SELECT (SELECT block_num FROM receipts WHERE receiver = account AND block_time = nth.block_time LIMIT 1)
		FROM unnest($1::text[]) account CROSS JOIN LATERAL (
			SELECT block_time FROM receipts WHERE receiver = account AND block_time < $2 ORDER BY block_time DESC OFFSET (SELECT $3::bigint) LIMIT 1
		) nth ORDER BY nth.block_time DESC LIMIT 1), 0)`

// reachBack returns the first block that one read may look at. With a few accounts,
// their index says how far that is, so a rare one's whole history takes one read.
func (c *chunk) reachBack(ctx context.Context, db *pgtx.Tx, last traceID) (first int64, err error) {
	const receiptsPerTrace = 3
	f, bySpan := c.stream.filter, last.block-c.stream.Span.Width()+1
	if !hasFewAccounts(f) {
		return bySpan, nil
	}
	_, lastTime := last.lowerBounds()
	err = db.QueryRow(ctx, leapSQL, f.Values(accounts), lastTime, receiptsPerTrace*c.maxRows).Scan(&first)
	if f.Has(actions) {
		// A busy account may have few such actions.
		first = min(first, bySpan)
	}
	return min(first, last.block), err
}
