// Package reader defines what a source of events is. Each subpackage is one
// source and owns its SQL, filters, keys and JSON.
package reader

import (
	"context"
	"time"
)

// Source is a database whose commits can be read as an ordered stream.
// It is safe for concurrent use. It may also be a [Sequencer], a [Settler], a [Maintainer],
// a [Resolver], a [Narrower], a [Sealer], a [Grouper], a [Describer], an [Examiner] or a Prometheus collector.
type Source interface {
	// Kind names the sort of source, as in "memento".
	Kind() string
	// Status reports where the database stands.
	Status(ctx context.Context) (Status, error)
	// Channels names the notification channels that the database's triggers
	// ring. It returns an [*Error] with the remedy if there is no such trigger.
	Channels(ctx context.Context) ([]string, error)
	// CommitTable names the table that every commit of interest writes to.
	CommitTable() string
	// Open checks a request, without touching the database.
	Open(request Request) (Reader, error)
	// Tail returns a reader of every event from now on, with [Event.Keys] set.
	// If that reader is an [io.Closer], it is closed when it is no longer needed.
	Tail(reversible bool) Reader
}

// Reader reads one stream, one call at a time. A call that fails may be
// repeated; [Classify] says whether it should be.
type Reader interface {
	// Filter picks this stream's events out of those that a tail has read.
	Filter() Filter
	// Start returns a batch without events, whose End is where the stream begins.
	Start(ctx context.Context) (Batch, error)
	// Read returns what follows a cursor, stopping at the first event that
	// brings the batch to maxBytes.
	Read(ctx context.Context, after Cursor, maxBytes int) (Batch, error)
}

// Reverser is a [Reader] of final events that can also read them newest first.
type Reverser interface {
	// ReadBack starts the stream, and returns its events before a place and up to that start.
	// It stops at the event that brings them to limit or to maxBytes. A later call has the same start.
	ReadBack(ctx context.Context, before Place, limit, maxBytes int) (Past, error)
}

// Past is the result of one read backwards, from one snapshot of the database.
type Past struct {
	// Start is as [Reader.Start] returns it.
	Start Batch
	// Events fall by place. Of their cursors, only the places count.
	Events []*Event
	// Rest is the place before which the next read goes on. It lies before the last event if nothing between matches.
	Rest Place
	// Oldest is the first position that is not pruned. Nothing is left once Rest lies before it.
	Oldest int64
}

// Filter selects events in memory. Forks pass every filter.
type Filter struct {
	// Reversible says that the stream runs above the final block, with forks.
	// A source that has such streams takes the switch "irreversible" to do without.
	Reversible bool
	// Confirmations is how many blocks must be on top of one before the stream gets it. It needs a [Confirmer].
	Confirmations int64
	// Keys, unless nil, limits the stream to events that have one of them.
	Keys map[string]struct{}
	// Match, unless nil, decides among the events that Keys lets through.
	Match func(*Event) bool
	// Index, unless nil, finds the stream's events among fewer others than Keys does.
	Index *Index
	// Selection is the value that Keys and Match come from, once the reader has started.
	Selection Selection
	// Present, unless nil, makes the stream's own messages and cursor of what has been
	// picked from a tail between two cursors. The first is the stream's own, and the
	// second the tail's. If ok is false, the stream must read on from the first by itself.
	Present func(from, to Cursor, picked []*Event) (messages []*Event, end Cursor, ok bool)
}

// Index finds events by keys that a tail makes only while some stream wants them, such
// as the values of one column. The hub may do without it, so it must only spare
// the stream events that it would not get anyway.
type Index struct {
	// Name is the same for indexes that give every event the same keys.
	Name string
	// AppendKeys adds the keys of one of the tail's events. It may outlive the stream.
	AppendKeys func(keys []string, event *Event) []string
	// Keys are those of the stream's events.
	Keys map[string]struct{}
}

// Batch is the result of one read, from one snapshot of the database.
type Batch struct {
	// Events rise by place. A fork that moves the stream back comes first.
	Events []*Event
	// End resumes after the batch. It lies past the last event when the
	// rest of what was read is empty or does not match.
	End    Cursor
	State  State
	Status Status
	// FromLog tells a read of the source's recent log from one of its history.
	FromLog bool
	// IsBlank says of a cursor that has been verified that it stands on no event, so that another chain would have passed too.
	IsBlank bool
	// IsEarly says of a start at the present that some of what had been committed before it still lies after it.
	IsEarly bool
}

// State says what a reader would find after a batch.
type State uint8

const (
	// More means that the next read will find more at once.
	More State = iota
	// AtTip means that the reader has all there is.
	AtTip
	// Held means that the stream must wait for the writer.
	Held
	// Ahead means that the cursor lies beyond what this database has.
	Ahead
	// Pending means that more has been committed, and will be readable after the [Sequencer]'s next steps.
	Pending
)

// Status is where a source stands. Positions count blocks, checkpoints or
// whatever else the source commits as a whole.
type Status struct {
	Head  int64
	Final int64
	// Oldest is the first position that can be read. Only [Source.Status] sets it.
	Oldest int64
	// HeadTime is when the head was produced, or zero before the first commit.
	HeadTime time.Time
	// Generation changes when positions lose their meaning.
	Generation string
}
