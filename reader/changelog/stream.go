package changelog

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// stream reads for one subscriber or one tail, as the steps of its loop.
type stream struct {
	pgread.Loop[position, view]
	request
	source *source
	isTail bool
	// isResolved says that the filter's tables have the names that they have in the log.
	isResolved bool
	isStarting bool
	// isEarly says that some of what was committed before the start had yet to be numbered.
	isEarly bool
	// rows is nil unless the filter has where, and until that is resolved.
	rows     *rowFilter
	encoding encoding
	// masks are those of its last read. A tail may have read their changes before they were set.
	masks masks
}

// maxSpan is the most changes that one filtered read looks through.
const maxSpan = 1 << 18

func (s *source) newStream() *stream {
	created := &stream{source: s}
	created.Loop = pgread.Loop[position, view]{Pool: s.pool, Steps: created, Remedies: remedies, Span: pgread.NewSpan(maxSpan)}
	return created
}

func (*stream) Decode(cursor reader.Cursor) (position, error) { return decodePosition(cursor) }

func (s *stream) Prepare(ctx context.Context, starting bool) (err error) {
	s.isStarting = starting
	if starting {
		return s.prepareStart(ctx)
	}
	// A reader on a replica is never started.
	if err := s.resolve(ctx); err != nil {
		return err
	}
	s.encoding, err = s.source.encoding(ctx)
	return err
}

func (s *stream) Finish(ctx context.Context, batch reader.Batch, err error) error {
	switch {
	case err != nil || s.isTail:
		return err
	case s.isStarting:
		return s.checkTables(ctx, batch.End)
	case s.rows != nil && s.rows.isStale:
		return s.renewRowFilter(ctx)
	}
	return nil
}

// followsSchema is true of a stream that includes changes of schema, or whose filter they may break.
func (s *stream) followsSchema() bool {
	return s.included.has(includeSchema) || s.filter.Where() != nil
}

// limit is the last change that a read from a position looks at.
func (s *stream) limit(at position) int64 {
	return at.seq + max(s.Span.Width(), int64(s.source.options.HistoryRows))
}

func (s *stream) viewArguments(at position) []any {
	return viewArguments(at, s.limit(at), s.isTail || s.followsSchema())
}

func (s *stream) Look(ctx context.Context, db *pgtx.Tx, at *position) (view, error) {
	if at == nil {
		return scanView(db.QueryRow(ctx, viewSQL, noPosition...))
	}
	return scanView(db.QueryRow(ctx, viewSQL, s.viewArguments(*at)...))
}

func (s *stream) Verify(_ context.Context, _ *pgtx.Tx, v view, at position) (batch reader.Batch, readOn bool, err error) {
	state := s.stateAt(v, at)
	if !s.isTail {
		at = s.own(at, at)
	}
	return v.batch(at, state), state == reader.More, s.verify(v, at)
}

// verify also ends a stream that stands right before a loss of one of its tables.
func (s *stream) verify(v view, at position) error {
	if err := v.verify(at); err != nil || v.isBehind(at) {
		return err
	}
	s.masks = v.masks
	if s.rows != nil && at.seq < s.rows.oldAfter {
		return lacksOldValues(s.rows.oldAfter)
	}
	n := v.notice
	if v.isAtNotice(at) && n.reason != "" && !s.isTail && !s.included.has(includeResets) && s.concerns(n.table) {
		return v.lost(n)
	}
	if s.rows != nil {
		return s.checkMasks(v, at)
	}
	return nil
}

// stateAt takes a position that a read with this view has reached.
func (s *stream) stateAt(v view, at position) reader.State {
	switch {
	case v.isBehind(at):
		return reader.Ahead
	// After a notice, only the next view can tell whether another follows.
	case at.seq != v.head.seq || at.snapshot != nil || v.notice.micros != 0 || at.openTx != 0 && at.openTx != v.reachTx:
		return reader.More
	case s.source.numberingFailure.Load() != nil:
		return reader.Held
	case v.hasBacklog:
		return reader.Pending
	}
	return reader.AtTip
}

// Shortcut serves a stream without a filter while its reads are small, as a tail's mostly are.
func (s *stream) Shortcut(ctx context.Context, at position, maxBytes int) (batch reader.Batch, done bool, err error) {
	if at.snapshot != nil || !s.filter.PassesAll() || !s.Rows.ExpectsSmall() {
		return reader.Batch{}, false, nil
	}
	var arguments filter.Arguments
	c := s.newChunk(view{}, at, maxBytes)
	columns, query := c.changes(s.limit(at), &arguments)
	err = pgread.Send(ctx, s.Pool, c.view.query(s.viewArguments(at)),
		pgtx.Query{SQL: pgtx.IfSmall(columns, query, "local_seq"), Arguments: arguments, Read: c.addChanges})
	if err == nil {
		err = s.verify(c.view, at)
	}
	// The numbers have no gaps, so no rows below the reach can only mean that they were too large.
	if err != nil || c.view.isBehind(at) || c.view.isAtNotice(at) || len(c.events) == 0 && at.seq < c.view.reach.seq {
		return reader.Batch{}, false, err
	}
	if c.at.seq == c.view.reach.seq {
		c.moveToReach()
	}
	return c.finish(), true, nil
}

func (s *stream) Chunk(ctx context.Context, db *pgtx.Tx, v view, at position, maxBytes int) (reader.Batch, error) {
	c, began := s.newChunk(v, at, maxBytes), time.Now()
	switch {
	case at.snapshot != nil:
		return c.readSnapshot(ctx, db)
	case v.isAtNotice(at):
		c.addNotice()
		return c.finish(), nil
	}

	var arguments filter.Arguments
	columns, query := c.changes(v.reach.seq, &arguments)
	query = pgtx.WithinBytes(columns, query, "local_seq", arguments.Add(maxBytes))
	if err := db.Fetch(ctx, pgtx.Query{SQL: query, Arguments: arguments, Read: c.addChanges}); err != nil {
		return reader.Batch{}, err
	}
	if c.full() && c.at.seq < v.reach.seq {
		s.Span.Filled(c.at.seq - at.seq)
	} else {
		s.Span.Exhausted(time.Since(began))
		c.moveToReach()
	}
	return c.finish(), nil
}
