package memento

import (
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/driver"
)

// chunk turns the rows of one read into a batch.
type chunk struct {
	stream *stream
	view   view
	// at is the position after the last event so far.
	at position
	// reach is the last block that the chunk may pass.
	reach             int64
	maxRows, maxBytes int

	// forks lie above the position, so they undo nothing of this stream's.
	// They go out all the same, each in its place.
	forks []int64

	events      []*driver.Event
	rows, bytes int
	// lacksTrace says that a row came without its trace.
	lacksTrace bool
}

func (s *stream) newChunk(v view, at position, maxRows, maxBytes int) *chunk {
	c := &chunk{stream: s, view: v, at: v.adopt(at), reach: s.reach(v, at), maxRows: maxRows, maxBytes: maxBytes}
	// A filtered read skips the trace that such a fork's cursor would have to name.
	if !at.forkAnnounced && s.filter.PassesAll() {
		c.forks = slices.DeleteFunc(slices.Clone(v.forks), func(block int64) bool { return block <= c.at.final })
		slices.Sort(c.forks)
		c.forks = slices.Compact(c.forks)
	}
	return c
}

// full is also true after a result that SQL has cut short, since both count alike.
func (c *chunk) full() bool { return c.rows == c.maxRows || c.bytes >= c.maxBytes }

// The cursor and the other fields add about this much to a trace.
// The two figures must be the same, or a result that SQL has cut short could pass for whole.
const (
	envelopeBytes = 200
	traceBytesSQL = `octet_length(trace)::bigint + 200`
)

// collect takes rows of traceColumns, in the order of their events, and skips any further columns.
func (c *chunk) collect(rows pgx.Rows) error {
	defer rows.Close()
	var (
		seq, block    int64
		blockTime     pgtype.Timestamp
		trxID, stored pgtype.DriverBytes
	)
	columns := make([]any, max(5, len(rows.FieldDescriptions())))
	copy(columns, []any{&seq, &block, &blockTime, &trxID, &stored})
	keys := c.stream.keyMaker()
	for !c.full() && rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if block > c.reach {
			break
		}
		c.lacksTrace = c.lacksTrace || stored == nil
		c.announceForks(block)
		c.at = c.at.onto(identify(block, seq, blockTime.Time.UnixMicro(), trxID))
		event := newTraceEvent(c.at, stored, keys)
		c.events = append(c.events, event)
		c.rows, c.bytes = c.rows+1, c.bytes+len(stored)+envelopeBytes
	}
	c.stream.Rows.Observe(c.rows, c.bytes)
	rows.Close()
	return rows.Err()
}

// announceForks adds the forks at or below a block that is about to be passed.
func (c *chunk) announceForks(block int64) {
	for len(c.forks) > 0 && c.forks[0] <= block {
		c.at = c.at.through(c.forks[0] - 1)
		c.events = append(c.events, driver.NewFork(c.at.cursor(), true))
		c.forks = c.forks[1:]
	}
}

// finish ends the batch after its last event if it is full, and else at the
// end of the last block read, whose last trace is anchor.
func (c *chunk) finish(block int64, anchor traceID) driver.Batch {
	state := driver.More
	if !c.full() {
		c.announceForks(block)
		c.at = c.at.through(block)
		c.at.anchor = anchor
		if !c.stream.reversible && block == c.view.confirmed {
			c.at.emptyThrough = min(c.view.firstUnconfirmed-1, c.view.head)
		}
		state = c.stream.stateAt(c.view, c.at)
	}
	batch := c.view.batch(c.at, state)
	batch.Events = c.stream.finishMatching(c.events)
	return batch
}
