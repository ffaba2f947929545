package changelog

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/jsonscan"
)

// chunk gathers the events of one read: changes, rows of a snapshot, or one notice.
type chunk struct {
	scan
	reader            *logReader
	view              view
	maxRows, maxBytes int

	// from is where the read began, and at is moved to each event before it is added.
	from, at position
	events   []*driver.Event
	// bytes is never less than SQL has counted, so a result that SQL has cut short is a full chunk.
	bytes int
}

// sizeSQL is the size of a JSON column. That of a value which is not compressed is known without reading it.
func sizeSQL(column string) string {
	return `coalesce(CASE WHEN pg_column_compression(` + column + `) IS NULL THEN pg_column_size(` + column + `) ELSE octet_length(` + column + `::text) END, 0)`
}

// rowBytesSQL is about what a row's message takes.
var rowBytesSQL = `300::bigint + octet_length(key::text) + ` + sizeSQL("data")

func (r *logReader) newChunk(v view, at position, wanted scan, maxBytes int) *chunk {
	return &chunk{scan: wanted, reader: r, view: v, from: at, at: at, maxBytes: maxBytes, maxRows: r.Rows.Limit(maxBytes, r.source.options.HistoryRows)}
}

func (c *chunk) full() bool { return len(c.events) == c.maxRows || c.bytes >= c.maxBytes }

// changes returns the query for the changes up to reach, with their size as "bytes", and the columns that [chunk.addChanges] takes.
func (c *chunk) changes(reach int64, arguments *filter.Arguments) (columns, query string) {
	size, old, context := rowBytesSQL, "NULL::bytea", "NULL::bytea"
	if c.columns.Has(driver.IncludeOld) {
		size, old = size+" + "+sizeSQL("old"), c.reader.encoding.value("old")
	}
	if c.columns.Has(driver.IncludeContext) {
		size, context = size+" + coalesce(octet_length(context), 0)", c.reader.encoding.value("context")
	}
	// A change of format 1 counts as a transaction by itself.
	columns = "local_seq, received_at, coalesce(tx, local_seq), coalesce(written_at, received_at), table_name, op, " +
		c.reader.encoding.keyAndData() + ", " + old + ", " + context + ", bytes"
	return columns, `
		SELECT *, ` + size + ` AS bytes FROM pgfeed.changes
		WHERE local_seq > ` + arguments.Add(c.at.seq) + ` AND local_seq <= ` + arguments.Add(reach) + ` AND ` + c.condition(arguments) + `
		ORDER BY local_seq LIMIT ` + arguments.Add(c.maxRows)
}

func (c *chunk) addChanges(rows pgx.Rows) error {
	var (
		change                  Change
		key, data, old, context []byte
		writtenAt               pgtype.Timestamptz
		bytes                   int
	)
	columns := []any{&change.LocalSeq, &change.ReceivedAt, &change.Tx, &writtenAt, &change.Table, &change.Op, &key, &data, &old, &context, &bytes}
	_, err := pgx.ForEachRow(rows, columns, func() error {
		if c.full() || change.LocalSeq > c.view.reach.seq {
			return nil
		}
		c.at.mark, c.at.openTx = mark{change.LocalSeq, change.ReceivedAt.UnixMicro()}, change.Tx
		change.WrittenAt = writtenAt.Time.UTC()
		if m, applies := c.view.masks.of(change.Table, change.WrittenAt.UnixMicro()); applies {
			data, old = m.apply(data), m.apply(old)
		}
		change.Old, _ = clean(old)
		change.Context, _ = clean(context)
		c.add(change, key, data, bytes)
		return nil
	})
	return err
}

func clean(stored []byte) (value []byte, wellFormed bool) {
	if stored == nil {
		return nil, true
	}
	return jsonscan.Clean(stored)
}

// add completes a change at the chunk's position.
func (c *chunk) add(change Change, storedKey, storedData []byte, countedBytes int) {
	var key bytes.Buffer
	_ = json.Compact(&key, escapeInvalid(storedKey)) // Postgres made it, of strings.
	change.Key, change.Generation = key.Bytes(), c.view.ownGeneration
	change.LocalSeq, change.ReceivedAt = c.at.seq, time.UnixMicro(c.at.micros).UTC()

	data, wellFormed := clean(storedData)
	e := &entry{change: change, data: data, malformed: !wellFormed, at: c.at.withNotices(c.stopsAtSchema), head: c.view.head.seq}
	e.at.openTx = 0
	event := e.event(c.form)
	// The message has a copy, so the row need not be kept twice.
	e.data = event.Data
	c.events, c.bytes = append(c.events, event), c.bytes+max(len(event.JSON), countedBytes)
}

// addNotice moves the chunk over the view's notice.
func (c *chunk) addNotice() {
	n, head := c.view.notice, c.view.head.seq
	c.at.openTx = c.view.reachTx
	var event *driver.Event
	if n.reason != "" {
		c.at.mark, c.at.generation = n.mark, hashGeneration(n.generation)
		event = newMessage(typeReset, c.at.cursor(head), Loss{Table: n.table, Reason: n.reason, Generation: n.generation, tx: n.tx})
	} else {
		c.at.noticedAt = n.micros
		if m, applies := c.view.masks.of(n.table, n.micros); applies {
			n.columns = slices.DeleteFunc(slices.Clone(n.columns), func(column Column) bool { return m.hides(column.Name) })
		}
		event = newMessage(typeSchema, c.at.cursor(head), Schema{Table: n.table, Columns: n.columns, tx: n.tx})
	}
	c.events = append(c.events, event)
}

// moveToReach follows a read that has seen every change up to the view's reach.
func (c *chunk) moveToReach() {
	if c.view.reach.seq > c.at.seq {
		c.at.mark = c.view.reach
	}
	c.at.openTx = c.view.reachTx
}

// batch takes what has been made of the chunk's events, and the position after that.
func (c *chunk) batch(events []*driver.Event, end position) driver.Batch {
	if c.bytes > 0 {
		c.reader.Rows.Observe(len(c.events), c.bytes)
	}
	batch := c.view.batch(end, c.reader.stateAt(c.view, c.at))
	batch.Events = events
	return batch
}

// batch returns a batch without events.
func (v view) batch(end position, state driver.State) driver.Batch {
	return driver.Batch{End: end.cursor(v.head.seq), State: state, Status: v.status(), FromLog: end.snapshot == nil}
}
