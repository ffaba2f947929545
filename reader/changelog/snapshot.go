package changelog

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// readSnapshot reads the next rows of one table as they are now. They may be
// newer than the snapshot's position, and the changes after it then lead to the
// same end. So no chunk has to share a transaction with another.
func (s *subscriber) readSnapshot(ctx context.Context, db *pgtx.Tx, c *chunk) error {
	var (
		known  []tracked
		secret cursorSecret
	)
	if err := db.Fetch(ctx, queryTracked(&known, s.filter.Values(tables)), querySecret(&secret)); err != nil {
		return err
	}
	from := *c.at.snapshot
	for _, table := range known {
		// After a loss its key may be another. The client hears of the loss before it is live.
		if table.Name < from.table || table.IsFormer || table.LostAt > c.at.micros {
			continue
		}
		scan := tableScan{chunk: c, stream: s, table: table.Name}
		if table.Name == from.table {
			var err error
			if scan.after, err = secret.open(from.table, from.key); err != nil {
				return err
			}
		}
		err := scan.run(ctx, db)
		if scan.after != nil && pgcode.Is(err, pgcode.DataException) {
			return pgread.ErrDamagedCursor
		}
		if pgcode.Is(err, pgcode.Raised) {
			return pgread.Blocked("%s can have no snapshot now: %s", table.Name, pgcode.Message(err))
		}
		if scan.endsOnOthersRow {
			at := *c.at.snapshot
			at.key = secret.seal(at.table, at.key)
			c.at.snapshot = &at
		}
		if err != nil || c.full() || scan.hasPaused {
			return err
		}
	}
	c.at.snapshot = nil
	return nil
}

func querySecret(secret *cursorSecret) pgtx.Query {
	return pgtx.Query{SQL: "SELECT cursor_secret FROM pgfeed.log_state", Read: func(rows pgx.Rows) error {
		stored, err := pgx.CollectOneRow(rows, pgx.RowTo[[]byte])
		copy(secret[:], stored)
		return err
	}}
}

// The function takes its snapshot after the table's lock, which no stricter level allows.
var tableReads = pgtx.NewKind("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", pgread.LockTimeout, pgtx.Set("jit", "off"))

var rowsSQL = `
	SELECT *, ` + rowBytesSQL + ` AS bytes
	FROM pgfeed.snapshot($1, json_build_array(convert_from($2, getdatabaseencoding())::json, $5::text::json, $6::bigint), $3) WITH ORDINALITY`

// tableScan is one chunk's read of one table.
type tableScan struct {
	*chunk
	stream *subscriber
	table  string
	after  []byte
	// hasPaused says that it has looked through as many rows as one read may, and
	// endsOnOthersRow that the chunk's position is a row that the stream does not get.
	hasPaused, endsOnOthersRow bool
}

// maxScan is the most rows that one read of a filtered snapshot looks through.
const maxScan = 50_000

func (t *tableScan) run(ctx context.Context, db *pgtx.Tx) error {
	s, where := t.stream, map[string][]string{}
	if s.rows != nil {
		own, isKnown := s.rows.In(t.table)
		if !isKnown {
			// It was tracked after the stream began, and may lack the columns.
			return nil
		}
		for _, w := range own.Where() {
			where[w.Path] = w.Values
		}
	}
	db, err := db.Then(ctx, tableReads)
	if err != nil {
		return err
	}
	wanted, _ := json.Marshal(where) // Strings always marshal.
	span, began := min(max(s.Span.Width(), int64(t.maxRows)), maxScan), time.Now()
	err = db.Fetch(ctx, pgtx.Query{
		SQL:       pgtx.WithinBytes(s.encoding.stored("key")+", "+s.encoding.keyAndData()+", bytes", rowsSQL, "ordinality", "$4"),
		Arguments: []any{t.table, t.after, t.maxRows - len(t.events), t.maxBytes - t.bytes, string(wanted), span},
		Read:      t.addRows,
	})
	if t.hasPaused {
		s.Span.Exhausted(time.Since(began))
	}
	return err
}

func (t *tableScan) addRows(rows pgx.Rows) error {
	var (
		storedKey, key, data []byte
		bytes                int
	)
	_, err := pgx.ForEachRow(rows, []any{&storedKey, &key, &data, &bytes}, func() error {
		if t.full() {
			return nil
		}
		t.at.snapshot = &snapshotPosition{rows: t.at.snapshot.rows + 1, table: t.table, key: string(storedKey)}
		t.hasPaused, t.endsOnOthersRow = data == nil, true
		if data != nil {
			t.add(Change{Table: t.table, Op: opSnapshot}, key, data, bytes)
			t.endsOnOthersRow = t.stream.see(t.events[len(t.events)-1].Value.(*Change).entry) == nil
		}
		return nil
	})
	return err
}
