// Package driver is what a source gives the hub. A [Syntax] parses a request into a
// [Query], a [Source] opens a [Reader] for that, and a reader returns batches of events.
package driver

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
)

// Source is a [reader.Source] that a hub can serve. It may also have
// the abilities in abilities.go, and be a Prometheus collector.
type Source interface {
	reader.Source

	// Channels names the notification channels that the database's triggers
	// ring. It returns a [*reader.Error] with the remedy if there is no such trigger.
	Channels(ctx context.Context) ([]string, error)
	// CommitTable names the table that every commit of interest writes to.
	CommitTable() string

	// Syntax says which names its requests take.
	Syntax() Syntax
	// Open returns a reader for a query, without touching the database. It refuses what it could never serve.
	Open(query Query) (Reader, error)
	// Tail returns a reader of every event from now on, with [Event.Keys] set.
	// If that reader is an [io.Closer], it is closed when it is no longer needed.
	Tail(reversible bool) Tail
	// AppendIdentity adds the text that tells one of its events from all others, whoever reads it and when.
	// Receivers store ids that are made of it, so a change would double events at an upgrade.
	AppendIdentity(text []byte, event *Event) []byte
}

// Tail reads a stream, one call at a time. A call that fails may be repeated; [reader.Classify] says whether it should be.
type Tail interface {
	// Start returns a batch without events, whose End is where the stream begins.
	Start(ctx context.Context) (Batch, error)
	// Read returns what follows a cursor, stopping at the first event that
	// brings the batch to maxBytes.
	Read(ctx context.Context, after reader.Cursor, maxBytes int) (Batch, error)
}

// Reader reads one subscriber's stream. Its own methods need it to have started.
type Reader interface {
	Tail
	// Filter is the query's, with its names and values as the database spells them.
	Filter() filter.Filter
	// Matcher picks this stream's events out of those that a tail has read.
	Matcher() Matcher
}

// Reverser is a [Reader] of final events that can also read them newest first.
type Reverser interface {
	// ReadBack starts the stream, and returns its events before a place and up to that start.
	// It stops at the event that brings them to limit or to maxBytes. A later call has the same start.
	ReadBack(ctx context.Context, before reader.Place, limit, maxBytes int) (Past, error)
}

// Past is the result of one read backwards, from one snapshot of the database.
type Past struct {
	// Start is as [Tail.Start] returns it.
	Start Batch
	// Events fall by place. Of their cursors, only the places count.
	Events []*Event
	// Rest is the place before which the next read goes on. It lies before the last event if nothing between matches.
	Rest reader.Place
	// Oldest is the first position that is not pruned. Nothing is left once Rest lies before it.
	Oldest int64
}

// Batch is the result of one read, from one snapshot of the database.
type Batch struct {
	// Events rise by place. A fork that moves the stream back comes first.
	Events []*Event
	// End resumes after the batch. It lies past the last event when the
	// rest of what was read is empty or does not match.
	End    reader.Cursor
	State  State
	Status reader.Status
	// FromLog tells a read of the source's recent log from one of its history.
	FromLog bool
	// Forms is how many further messages subscribers may make of each of a tail's events, which its buffer then keeps too.
	Forms int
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
