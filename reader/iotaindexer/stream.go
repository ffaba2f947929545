package iotaindexer

import (
	"context"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// stream reads for one subscriber or one tail. All that correctness needs is
// in the cursor; the stream remembers only how to shape its reads.
type stream struct {
	request
	source *source
	isTail bool

	hasWatermarks bool
	sizer         pgread.RowSizer
	span          pgread.Span
}

func (s *source) newStream(r request) *stream {
	// An index lookup costs the same however far it leaps.
	return &stream{request: r, source: s, span: pgread.NewSpan(maxTx)}
}

func (s *stream) Filter() reader.Filter { return s.filter.inMemory() }

// needs reports whether the stream must know a list's keys of each transaction.
func (s *stream) needs(l list) bool { return s.isTail || s.filter.has(l) }

// tables names those whose pruning would cost this stream an event.
func (s *stream) tables() []string {
	tables := []string{"transactions", "events", "tx_senders"}
	if s.needs(recipients) {
		tables = append(tables, "tx_recipients")
	}
	if s.needs(functions) {
		tables = append(tables, "tx_calls_pkg", "tx_calls_mod", "tx_calls_fun")
	}
	if s.filter.has(kinds) {
		tables = append(tables, "tx_kinds")
	}
	return tables
}

func (s *stream) Read(ctx context.Context, after reader.Cursor, maxBytes int) (reader.Batch, error) {
	at, err := decodePosition(after)
	if err != nil {
		return reader.Batch{}, err
	}
	batch, err := pgread.Snapshot(ctx, s.source.pool, func(db pgread.Querier) (reader.Batch, error) {
		v, err := s.look(ctx, db, at)
		if err == nil {
			err = v.verify(ctx, db, at)
		}
		if idle := v.batch(at); err != nil || idle.State != reader.More {
			return idle, err
		}
		return s.readChunk(ctx, db, v, at, maxBytes)
	})
	if err != nil {
		s.span.Failed()
	}
	return batch, explain(err)
}

func (s *stream) readChunk(ctx context.Context, db pgread.Querier, v view, at position, maxBytes int) (reader.Batch, error) {
	chosen, err := s.choose(ctx, db, v, at.nextTx(), s.sizer.Limit(maxBytes, s.source.options.HistoryRows))
	if err != nil {
		return reader.Batch{}, err
	}
	transactions, err := s.load(ctx, db, v, chosen)
	if err != nil {
		return reader.Batch{}, err
	}

	out := encoder{view: v, filter: s.filter, withKeys: s.isTail, at: at, room: maxBytes}
	for _, t := range transactions {
		if out.add(t); out.room <= 0 {
			break
		}
	}
	end := out.at
	if out.room > 0 && end.nextTx() <= chosen.through {
		if end, err = v.afterTx(ctx, db, chosen.through); err != nil {
			return reader.Batch{}, err
		}
	}
	batch := v.batch(end)
	batch.Events = out.events
	return batch, nil
}
