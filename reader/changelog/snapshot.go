package changelog

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/pgcode"
	"github.com/pgfeed/pgfeed/reader"
)

// readSnapshot reads the next rows of one table as they are now. They may be
// newer than the snapshot's position, and the changes after it then lead to the
// same end. So no chunk has to share a transaction with another.
func (s *stream) readSnapshot(ctx context.Context, at position, maxBytes int) (reader.Batch, error) {
	pool := s.source.pool
	v, err := scanView(pool.QueryRow(ctx, viewSQL, at.seq, 0))
	if err == nil {
		err = v.verify(at)
	}
	if err != nil || v.isBehind(at) {
		return v.batch(at), err
	}
	known, err := trackedTables(ctx, pool)
	if err != nil {
		return reader.Batch{}, err
	}

	out := s.newChunk(at, maxBytes)
	for _, table := range slices.DeleteFunc(namesOf(known), func(name string) bool { return name < at.snapshot.table || !s.wants(name) }) {
		var after *string
		if table == at.snapshot.table {
			after = &at.snapshot.key
		}
		err := out.addRows(ctx, v, table, after)
		if after != nil && pgcode.Is(err, pgcode.DataException) {
			return reader.Batch{}, errDamagedCursor
		}
		if err != nil || out.full() {
			return out.finish(v), err
		}
	}
	out.at.snapshot = nil
	return out.finish(v), nil
}

func (c *chunk) addRows(ctx context.Context, v view, table string, after *string) error {
	var transaction pgx.Batch
	// The function takes its snapshot after the table's lock, which no stricter level allows.
	transaction.Queue("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY")
	transaction.Queue("SELECT key::text, data::text FROM pgfeed.snapshot($1, $2::text::json, $3)", table, after, c.maxRows-len(c.events)).
		Query(func(rows pgx.Rows) error {
			var key, data []byte
			_, err := pgx.ForEachRow(rows, []any{&key, &data}, func() error {
				if !c.full() {
					c.at.snapshot = &snapshotPosition{rows: c.at.snapshot.rows + 1, table: table, key: string(key)}
					c.add(v, table, opSnapshot, key, data)
				}
				return nil
			})
			return err
		})
	transaction.Queue("COMMIT")
	return c.stream.source.pool.SendBatch(ctx, &transaction).Close()
}
