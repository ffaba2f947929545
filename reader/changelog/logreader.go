package changelog

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// logReader is what a tail and a subscriber share: it reads stretches of the log into chunks.
type logReader struct {
	pgread.Loop[position, view]
	source   *source
	encoding encoding
}

// maxSpan is the most changes that one filtered read looks through.
const maxSpan = 1 << 18

func (s *source) newLogReader(steps pgread.Steps[position, view]) logReader {
	return logReader{source: s, Loop: pgread.Loop[position, view]{Pool: s.pool, Steps: steps, Remedies: remedies, Span: pgread.NewSpan(maxSpan)}}
}

// scan says what a read takes from the log.
type scan struct {
	// condition returns SQL that every change which is wanted meets.
	condition func(*filter.Arguments) string
	// form is the one in which changes are encoded, and columns has those of old and context that are read.
	form, columns driver.Include
	// stopsAtSchema says that a change of schema ends a read, as a loss does.
	stopsAtSchema bool
}

func (*logReader) Decode(cursor reader.Cursor) (position, error) { return decodePosition(cursor) }

// limit is the last change that a read from a position looks at.
func (r *logReader) limit(at position) int64 {
	return at.seq + max(r.Span.Width(), int64(r.source.options.HistoryRows))
}

func (r *logReader) look(ctx context.Context, db *pgtx.Tx, at *position, wanted scan) (view, error) {
	if at == nil {
		return scanView(db.QueryRow(ctx, viewSQL, noPosition...))
	}
	return scanView(db.QueryRow(ctx, viewSQL, viewArguments(*at, r.limit(*at), wanted.stopsAtSchema)...))
}

// startAfter returns the batch of a stream that begins after a time in the log.
func (r *logReader) startAfter(ctx context.Context, db *pgtx.Tx, v view, after int64, snapshot *snapshotPosition) (driver.Batch, error) {
	at := position{noticedAt: min(after, v.noticedAt), snapshot: snapshot}
	if err := db.QueryRow(ctx, lastMarkSQL, time.UnixMicro(after)).Scan(&at.seq, &at.micros); err != nil {
		return driver.Batch{}, err
	}
	v, err := r.Steps.Look(ctx, db, &at)
	if err != nil {
		return driver.Batch{}, err
	}
	at.generation = hashGeneration(v.ownGeneration)
	batch, _, err := r.Steps.Verify(ctx, db, v, at)
	return batch, err
}

// stateAt takes a position that a read with this view has reached.
func (r *logReader) stateAt(v view, at position) driver.State {
	switch {
	case v.isBehind(at):
		return driver.Ahead
	// After a notice, only the next view can tell whether another follows.
	case at.seq != v.head.seq || at.snapshot != nil || v.notice.micros != 0 || at.openTx != 0 && at.openTx != v.reachTx:
		return driver.More
	case r.source.numberingFailure.Load() != nil:
		return driver.Held
	case v.hasBacklog:
		return driver.Pending
	}
	return driver.AtTip
}

// readSmall tries a whole read without a filter in one round trip, which suits a tail's. The caller must verify
// the chunk's view. The chunk is nil if the read is not expected to be small, and isDone false if it was not.
func (r *logReader) readSmall(ctx context.Context, at position, wanted scan, maxBytes int) (c *chunk, isDone bool, err error) {
	if at.snapshot != nil || !r.Rows.ExpectsSmall() {
		return nil, false, nil
	}
	var arguments filter.Arguments
	c = r.newChunk(view{}, at, wanted, maxBytes)
	columns, query := c.changes(r.limit(at), &arguments)
	err = pgread.Send(ctx, r.Pool, c.view.query(viewArguments(at, r.limit(at), wanted.stopsAtSchema)),
		pgtx.Query{SQL: pgtx.IfSmall(columns, query, "local_seq"), Arguments: arguments, Read: c.addChanges})
	if err != nil {
		return nil, false, err
	}
	// The numbers have no gaps, so no rows below the reach can only mean that they were too large.
	if c.view.isBehind(at) || c.view.isAtNotice(at) || len(c.events) == 0 && at.seq < c.view.reach.seq {
		return c, false, nil
	}
	if c.at.seq == c.view.reach.seq {
		c.moveToReach()
	}
	return c, true, nil
}

// readLog fills a chunk with the notice that comes next, or else with changes.
func (r *logReader) readLog(ctx context.Context, db *pgtx.Tx, c *chunk) error {
	if c.view.isAtNotice(c.at) {
		c.addNotice()
		return nil
	}
	var arguments filter.Arguments
	began := time.Now()
	columns, query := c.changes(c.view.reach.seq, &arguments)
	query = pgtx.WithinBytes(columns, query, "local_seq", arguments.Add(c.maxBytes))
	if err := db.Fetch(ctx, pgtx.Query{SQL: query, Arguments: arguments, Read: c.addChanges}); err != nil {
		return err
	}
	if c.full() && c.at.seq < c.view.reach.seq {
		r.Span.Filled(c.at.seq - c.from.seq)
	} else {
		r.Span.Exhausted(time.Since(began))
		c.moveToReach()
	}
	return nil
}
