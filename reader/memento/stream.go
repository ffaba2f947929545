package memento

import (
	"context"
	"math"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// stream reads for one subscriber or one tail, as the steps of its loop. All
// that correctness needs is in the cursor; what the stream remembers shapes its reads, and lets it name forks and cross pruning more exactly.
type stream struct {
	pgread.Loop[position, view]

	filter        filter.Filter
	start         driver.Start
	reversible    bool
	confirmations int64
	tellsMatches  bool

	source *source
	// tail is nil for a subscriber.
	tail *tailState

	isStarting bool
	shape      viewShape
	// last is the view of the previous read.
	last view
	// atTipAt is when that read found all there is, or zero if it did not.
	atTipAt time.Time
	// expectsMany says that the last events that it read were too many or too large for the small statement.
	expectsMany bool
	// wasDense says that the last filtered read filled its chunk.
	wasDense bool
}

type tailState struct {
	keys       keyMaker
	connection pgread.Dedicated
}

func (s *source) newStream() *stream {
	created := &stream{source: s}
	created.Loop = pgread.Loop[position, view]{Pool: s.pool, Steps: created, Remedies: remedies, Span: pgread.NewSpan(s.options.HistoryBlocks)}
	return created
}

func (s *stream) Close() error {
	if s.tail != nil {
		s.tail.connection.Close()
	}
	return nil
}

func (s *stream) keyMaker() *keyMaker {
	switch {
	case s.tail != nil:
		return &s.tail.keys
	case s.filter.ReadsData() || s.tellsMatches:
		return &keyMaker{}
	}
	return nil
}

// How stale the catalog may be when a stream starts or the status is asked for.
const startProbeAge = time.Second

// Prepare fits the view's statement to the tables that can be read.
func (s *stream) Prepare(ctx context.Context, starting bool) error {
	maxProbeAge := time.Duration(math.MaxInt64)
	if starting {
		maxProbeAge = startProbeAge
	}
	tables, err := s.source.optionalTables(ctx, maxProbeAge)
	if err != nil {
		return err
	}
	if s.reversible && !tables.log {
		return s.source.logUnreadable()
	}
	s.isStarting = starting
	s.shape = viewShape{tables: tables, reversible: s.reversible, filtered: !s.filter.PassesAll()}
	return nil
}

func (*stream) Decode(cursor reader.Cursor) (position, error) { return decodePosition(cursor) }

func (s *stream) Look(ctx context.Context, db *pgtx.Tx, at *position) (view, error) {
	if at == nil {
		at = &position{log: noLogMark}
	}
	return s.shape.scan(db.QueryRow(ctx, s.shape.sql(), s.shape.arguments(*at, s.confirmations)...), *at, s.confirmations)
}

func (s *stream) Verify(ctx context.Context, db *pgtx.Tx, v view, at position) (batch driver.Batch, readOn bool, err error) {
	defer func() { s.last = v }()
	if s.isStarting {
		if err := s.checkLogFilled(ctx, db, v); err != nil {
			return driver.Batch{}, false, err
		}
	}
	verdict, err := s.judge(ctx, db, v, at)
	switch {
	case err != nil:
		return driver.Batch{}, false, err
	case verdict.wait:
		return v.batch(at, s.waitingState(v, at)), false, nil
	case verdict.moved:
		batch = v.batch(verdict.at, driver.More)
		batch.IsBlank = true
		if verdict.forked {
			batch.Events, batch.FromLog = []*driver.Event{driver.NewFork(batch.End, verdict.exact)}, true
		}
		return batch, false, nil
	}
	at.final = max(at.final, v.final)
	batch = v.batch(at, s.stateAt(v, at))
	batch.IsBlank = !at.anchor.exists()
	return batch, true, nil
}

func (s *stream) Chunk(ctx context.Context, db *pgtx.Tx, v view, at position, maxBytes int) (driver.Batch, error) {
	c := s.newChunk(v, at, s.rowLimit(at, maxBytes), maxBytes)
	if s.filter.PassesAll() {
		return c.readAll(ctx, db)
	}
	return c.readMatching(ctx, db)
}

func (s *stream) Finish(ctx context.Context, batch driver.Batch, err error) error {
	if err == nil && s.tail != nil {
		err = s.indexMalformed(ctx, batch.Events)
	}
	if len(batch.Events) > 0 {
		s.expectsMany = !areFew(batch.Events)
	}
	s.atTipAt = time.Time{}
	if err != nil {
		s.source.forgetTables()
	} else if batch.State == driver.AtTip && !s.isStarting {
		s.atTipAt = time.Now()
	}
	return err
}

func (s *stream) waitingState(v view, at position) driver.State {
	switch {
	case v.inTakeover:
		return driver.Held
	case v.head < at.Block:
		return driver.Ahead
	case s.confirmations > 0 && v.confirmed < at.Block && v.final >= min(at.final, at.Block):
		// Nothing is amiss: the cursor comes from a stream that waited less, or a fork has lowered the head.
		return driver.AtTip
	}
	return driver.Held
}

// reach is the last block that the stream may pass in a view.
func (s *stream) reach(v view, at position) int64 {
	if !s.reversible {
		return v.confirmed
	}
	// The client was promised no fork up to at.final. A database that is not
	// that far yet may still be on another branch there.
	if at.Block < at.final && v.final < at.final {
		return v.final
	}
	return v.head
}

func (s *stream) rowLimit(at position, maxBytes int) int {
	if at.Block < at.final {
		return s.Rows.Limit(maxBytes, s.source.options.HistoryRows)
	}
	return s.Rows.Limit(maxBytes, s.source.options.LogRows)
}
