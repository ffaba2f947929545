package migrations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/internal/segment"
)

const (
	convertedSQL = `
		SELECT head.*, s.place, floor, greatest(floor, (SELECT max(local_seq) FROM pgfeed.old_changes)), getdatabaseencoding() FROM pgfeed.log_state s, (
			(SELECT last_seq, last_at, step, generation FROM pgfeed.changes ORDER BY last_at DESC, step DESC LIMIT 1)
			UNION ALL SELECT floor, floor_at, step, generation FROM pgfeed.log_state
			ORDER BY step DESC LIMIT 1) head`

	// A change of format 1 counts as a transaction by itself. Compressed values may be a hundred times as large.
	oldEntriesSQL = `
		SELECT received_at, tx, written_at, table_name, op, %s, %s, %s, %s, reason, generation, columns FROM (
			SELECT *, sum(bytes) OVER (ORDER BY received_at ROWS UNBOUNDED PRECEDING) - lag(bytes, 1, 0::bigint) OVER (ORDER BY received_at) - bytes AS before FROM (
				(SELECT received_at, coalesce(tx, local_seq) AS tx, coalesce(written_at, received_at) AS written_at, table_name, op, key, data, old, context,
				        '' AS reason, '' AS generation, NULL::json AS columns,
				        (coalesce(pg_column_size(data), 0) + coalesce(pg_column_size(old), 0))::bigint
				        * CASE WHEN coalesce(pg_column_compression(data), pg_column_compression(old)) IS NULL THEN 1 ELSE 100 END AS bytes
				 FROM pgfeed.old_changes WHERE received_at > $1 AND local_seq > $2 ORDER BY received_at LIMIT 4001)
				UNION ALL
				(SELECT received_at, tx, received_at, coalesce(table_name, ''), CASE WHEN reason IS NULL THEN 'schema' ELSE 'reset' END, NULL, NULL, NULL, NULL,
				        coalesce(reason, ''), generation, columns, 0
				 FROM pgfeed.notices WHERE received_at > $1 ORDER BY received_at LIMIT 4001)
				ORDER BY received_at LIMIT 4001) entries) sized
		WHERE before < 2 << 20 ORDER BY received_at`
)

// convertLog turns the log of formats 1 and 2 into segments, for a second at a time. The segments so far say where it goes on.
func convertLog(ctx context.Context, tx pgx.Tx) error {
	var (
		head        segment.Position
		headAt      time.Time
		step        int64
		place       []byte
		floor, last int64
		encoding    segment.Encoding
	)
	// Format 1 lacks this function. The old rows must be found by their index, whatever Postgres knows of their number.
	toUTF8, _ := files.ReadFile("table/functions/to_utf8.sql") // It is embedded.
	if _, err := tx.Exec(ctx, string(toUTF8)+"SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off"); err != nil {
		return err
	}
	err := tx.QueryRow(ctx, convertedSQL).Scan(&head.Seq, &headAt, &step, &head.Generation, &place, &floor, &last, &encoding)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil // A new installation has no state yet.
	} else if err != nil {
		return err
	}
	head.At = headAt.UnixMicro()
	for began := time.Now(); time.Since(began) < time.Second; {
		entries, err := readOldEntries(ctx, tx, head, encoding)
		if err != nil || len(entries) == 0 {
			return err
		}
		// The last entry only tells whether its transaction goes on, unless it is the log's last.
		goesOn := gjson.GetBytes(place, "open_tx").Int()
		if len(entries) > 1 {
			entries, goesOn = entries[:len(entries)-1], entries[len(entries)-1].Tx
		}
		converted := segment.Begin(head)
		for _, entry := range entries {
			converted.Add(entry)
		}
		if converted.Last.OpenTx = 0; goesOn == entries[len(entries)-1].Tx {
			converted.Last.OpenTx = goesOn
		}
		step, head = step+1, converted.Last
		if err := insertSegment(ctx, tx, converted.Row(step, place)); err != nil {
			return err
		}
	}
	return schema.Unfinished{Done: head.Seq - floor, Total: last - floor}
}

func readOldEntries(ctx context.Context, tx pgx.Tx, after segment.Position, encoding segment.Encoding) ([]segment.Entry, error) {
	query := fmt.Sprintf(oldEntriesSQL, encoding.Key("key"), encoding.Value("data"), encoding.Value("old"), encoding.Value("context"))
	rows, _ := tx.Query(ctx, query, time.UnixMicro(after.At), after.Seq) // The rows have any error.
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (e segment.Entry, err error) {
		var (
			at, writtenAt time.Time
			op            string
			key           []byte
			notice        segment.Notice
		)
		err = row.Scan(&at, &e.Tx, &writtenAt, &e.Table, &op, &key, &e.Data, &e.Old, &e.Context, &notice.Reason, &notice.Generation, &notice.Columns)
		e.At, e.WrittenAt, e.Key = at.UnixMicro(), writtenAt.UnixMicro(), segment.AppendKey(nil, key)
		if e.Kind = segment.Kind(slices.Index([]string{"insert", "update", "delete", "reset", "schema"}, op)); e.Kind >= segment.Loss {
			e.Notice = &notice
		}
		return e, err
	})
}

func insertSegment(ctx context.Context, tx pgx.Tx, row segment.Row) error {
	header, _ := json.Marshal(row) // It has only plain values, and a place that Postgres made.
	_, err := tx.Exec(ctx, `
		INSERT INTO pgfeed.changes SELECT after_seq, after_at, last_seq, last_at, step, generation, open_tx, bytes, tables, losses, place, $2
		FROM jsonb_populate_record(NULL::pgfeed.changes, $1::text::jsonb)`, string(header), row.Entries)
	return err
}
