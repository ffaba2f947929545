package changelog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// The fixed width makes these times sort as text too.
const timeLayout = "2006-01-02T15:04:05.000000Z"

// chunk gathers the events of one read.
type chunk struct {
	stream            *stream
	maxRows, maxBytes int

	// at is moved to each event before it is added.
	at     position
	events []*reader.Event
	bytes  int
}

func (s *stream) newChunk(at position, maxBytes int) *chunk {
	return &chunk{stream: s, at: at, maxBytes: maxBytes, maxRows: s.sizer.Limit(maxBytes, s.source.options.HistoryRows)}
}

func (c *chunk) full() bool { return len(c.events) == c.maxRows || c.bytes >= c.maxBytes }

func (c *chunk) add(v view, table, op string, storedKey, storedData []byte) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, bytes.ToValidUTF8(storedKey, []byte("\uFFFD"))) // Postgres made it, of strings.
	key := compact.Bytes()
	change := &Change{
		Table: table, Op: op, Key: key, Generation: v.generation,
		LocalSeq: c.at.seq, ReceivedAt: time.UnixMicro(c.at.micros).UTC(),
	}
	quotedTable, _ := json.Marshal(table) // A string always marshals.
	fields := fmt.Appendf(make([]byte, 0, 256), `,"table":%s,"op":%q,"key":%s,"generation":%q,"local_seq":%d,"received_at":"%s"`,
		quotedTable, op, key, v.generation, change.LocalSeq, change.ReceivedAt.Format(timeLayout))

	data, wellFormed := []byte("null"), true
	if storedData != nil {
		data, wellFormed = pgread.CleanJSON(storedData)
	}
	if !wellFormed {
		fields = append(fields, `,"malformed":true`...)
	}
	event := reader.NewEvent("change", c.at.cursor(v.head.seq), change, fields, data)
	if c.stream.isTail {
		event.Keys = []string{table}
	}
	c.events, c.bytes = append(c.events, event), c.bytes+len(event.JSON)
}

func (c *chunk) finish(v view) reader.Batch {
	c.stream.sizer.Observe(len(c.events), c.bytes)
	batch := v.batch(c.at)
	batch.Events = c.events
	return batch
}
