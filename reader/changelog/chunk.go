package changelog

import (
	"bytes"
	"encoding/json"
	"math/bits"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/lib/jsonscan"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// chunk gathers the events of one read: changes, rows of a snapshot, or one notice.
type chunk struct {
	stream            *stream
	view              view
	maxRows, maxBytes int

	// from is where the read began, and at is moved to each event before it is added.
	from, at position
	events   []*reader.Event
	// bytes is never less than SQL has counted, so a result that SQL has cut short is a full chunk.
	bytes int
}

// sizeSQL is the size of a JSON column. That of a value which is not compressed is known without reading it.
func sizeSQL(column string) string {
	return `coalesce(CASE WHEN pg_column_compression(` + column + `) IS NULL THEN pg_column_size(` + column + `) ELSE octet_length(` + column + `::text) END, 0)`
}

// rowBytesSQL is about what a row's message takes.
var rowBytesSQL = `300::bigint + octet_length(key::text) + ` + sizeSQL("data")

func (s *stream) newChunk(v view, at position, maxBytes int) *chunk {
	return &chunk{stream: s, view: v, from: at, at: at, maxBytes: maxBytes, maxRows: s.Rows.Limit(maxBytes, s.source.options.HistoryRows)}
}

func (c *chunk) full() bool { return len(c.events) == c.maxRows || c.bytes >= c.maxBytes }

// changes returns the query for the changes up to reach, with their size as "bytes", and the columns that [chunk.addChanges] takes.
func (c *chunk) changes(reach int64, arguments *filter.Arguments) (columns, query string) {
	s := c.stream
	size, old, context := rowBytesSQL, "NULL::bytea", "NULL::bytea"
	if s.isTail || s.included.has(includeOld) || s.rows != nil {
		size, old = size+" + "+sizeSQL("old"), s.encoding.value("old")
	}
	if s.isTail || s.included.has(includeContext) {
		size, context = size+" + coalesce(octet_length(context), 0)", s.encoding.value("context")
	}
	// A change of format 1 counts as a transaction by itself.
	columns = "local_seq, received_at, coalesce(tx, local_seq), coalesce(written_at, received_at), table_name, op, " +
		s.encoding.keyAndData() + ", " + old + ", " + context + ", bytes"
	return columns, `
		SELECT *, ` + size + ` AS bytes FROM pgfeed.changes
		WHERE local_seq > ` + arguments.Add(c.at.seq) + ` AND local_seq <= ` + arguments.Add(reach) + ` AND ` + s.changesSQL(arguments) + `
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
		if c.stream.rows != nil && change.lacksOld() {
			return lacksOldValues(change.LocalSeq)
		}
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
	e := &entry{change: change, data: data, malformed: !wellFormed, at: c.stream.own(c.at, position{}), head: c.view.head.seq}
	event := e.event(c.stream.included)
	// The message has a copy, so the row need not be kept twice.
	e.data = event.Data
	if c.stream.isTail {
		event.Keys = filter.Sorted([]string{tables.Key(change.Table), ops.Key(change.Op)})
		const entryBytes = 512
		extra, otherForms := len(change.Old)+len(change.Context), bits.OnesCount32(c.stream.source.formsInUse.Load()&^1)
		event.ValueBytes = entryBytes + extra + otherForms*(len(event.JSON)+extra)
	}
	c.events, c.bytes = append(c.events, event), c.bytes+max(len(event.JSON), countedBytes)
}

// addNotice moves the chunk over the view's notice.
func (c *chunk) addNotice() {
	n, head := c.view.notice, c.view.head.seq
	c.at.openTx = c.view.reachTx
	var event *reader.Event
	if n.reason != "" {
		c.at.mark, c.at.generation = n.mark, hashGeneration(n.generation)
		event = newMessage(typeReset, c.at.cursor(head), Loss{Table: n.table, Reason: n.reason, Generation: n.generation, tx: n.tx})
	} else {
		c.at.noticedAt = n.micros
		if m, applies := c.view.masks.of(n.table, n.micros); applies {
			n.columns = slices.DeleteFunc(slices.Clone(n.columns), func(column Column) bool { return m.hides(column.Name) })
		}
		event = newMessage(typeSchema, c.at.cursor(head), Schema{Table: n.table, Columns: n.columns, tx: n.tx})
		if rows := c.stream.rows; rows != nil && c.stream.concerns(n.table) {
			rows.isStale, c.stream.columnsAt = true, n.micros
		}
	}
	event.Keys = []string{noticeKey}
	c.events = append(c.events, event)
}

// moveToReach follows a read that has seen every change up to the view's reach.
func (c *chunk) moveToReach() {
	if c.view.reach.seq > c.at.seq {
		c.at.mark = c.view.reach
	}
	c.at.openTx = c.view.reachTx
}

// finish returns the batch. A tail's has every event, and a subscriber's has its own messages.
func (c *chunk) finish() reader.Batch {
	s, head := c.stream, c.view.head.seq
	if c.bytes > 0 {
		s.Rows.Observe(len(c.events), c.bytes)
	}
	state := s.stateAt(c.view, c.at)
	if !s.isTail {
		c.events, c.at = s.present(c.from, c.at, head, c.events)
	} else if ended := c.from.openTx; ended != 0 && ended != c.at.openTx {
		// A subscriber may wait for this commit although nothing else in the batch concerns it.
		commit := newMessage(typeCommit, c.at.cursor(head), Commit{Tx: ended})
		commit.Keys = []string{commitKey}
		c.events = append(c.events, commit)
	}
	batch := c.view.batch(c.at, state)
	batch.Events = c.events
	return batch
}

// batch returns a batch without events.
func (v view) batch(end position, state reader.State) reader.Batch {
	return reader.Batch{End: end.cursor(v.head.seq), State: state, Status: v.status(), FromLog: end.snapshot == nil}
}
