package changelog

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// stream reads for one subscriber or one tail.
type stream struct {
	request
	source *source
	isTail bool
	// tables are the sorted names in the log of those that were typed, once resolved.
	tables   []string
	resolved bool

	sizer pgread.RowSizer
	span  pgread.Span
}

// maxSpan is the most changes that one filtered read looks through.
const maxSpan = 1 << 18

func (s *source) newStream(r request) *stream {
	return &stream{request: r, source: s, resolved: r.typedTables == nil, span: pgread.NewSpan(maxSpan)}
}

func (s *stream) Filter() (filter reader.Filter) {
	if s.tables != nil {
		filter.Keys = make(map[string]struct{}, len(s.tables))
	}
	for _, table := range s.tables {
		filter.Keys[table] = struct{}{}
	}
	if ops := s.ops; ops != nil {
		filter.Match = func(event *reader.Event) bool { return slices.Contains(ops, event.Value.(*Change).Op) }
	}
	return filter
}

func (s *stream) Read(ctx context.Context, after reader.Cursor, maxBytes int) (batch reader.Batch, err error) {
	at, err := decodePosition(after)
	if err == nil && !s.resolved {
		err = s.resolve(ctx, s.source.pool)
	}
	switch {
	case err != nil:
	case at.snapshot != nil:
		batch, err = s.readSnapshot(ctx, at, maxBytes)
	default:
		batch, err = s.readLog(ctx, at, maxBytes)
	}
	if err != nil {
		s.span.Failed()
	}
	return batch, explain(err)
}

const changesSQL = `
	SELECT local_seq, received_at, table_name, op, key::text, data::text FROM pgfeed.changes
	WHERE local_seq > $1 AND local_seq <= $2 AND coalesce(table_name = ANY ($3), true) AND coalesce(op = ANY ($4), true)
	ORDER BY local_seq LIMIT $5`

func (s *stream) readLog(ctx context.Context, at position, maxBytes int) (batch reader.Batch, err error) {
	var v view
	out, began := s.newChunk(at, maxBytes), time.Now()
	reach := at.seq + max(s.span.Width(), int64(out.maxRows))
	err = pgread.Pipeline(ctx, s.source.pool, func(pipeline *pgx.Batch) {
		pipeline.Queue(viewSQL, at.seq, reach).QueryRow(func(row pgx.Row) (err error) {
			v, err = scanView(row)
			return err
		})
		pipeline.Queue(changesSQL, at.seq, reach, s.tables, s.ops, out.maxRows).Query(func(rows pgx.Rows) error {
			var (
				change    Change
				key, data []byte
			)
			_, err := pgx.ForEachRow(rows, []any{&change.LocalSeq, &change.ReceivedAt, &change.Table, &change.Op, &key, &data}, func() error {
				if !out.full() {
					out.at.mark = mark{change.LocalSeq, change.ReceivedAt.UnixMicro()}
					out.add(v, change.Table, change.Op, key, data)
				}
				return nil
			})
			return err
		})
	})
	if err == nil {
		err = v.verify(at)
	}
	if batch = v.batch(at); err != nil || batch.State != reader.More {
		return batch, err
	}

	if out.full() {
		s.span.Filled(out.at.seq - at.seq)
	} else {
		s.span.Exhausted(time.Since(began))
		out.at.mark = v.reach
	}
	return out.finish(v), nil
}
