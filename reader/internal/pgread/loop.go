package pgread

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Steps are what one source does within a [Loop]. P is its position, which is a
// cursor spelled out, and V is its view: what one snapshot says about the
// database and about that position.
type Steps[P, V any] interface {
	// Decode spells a cursor out. Anybody can forge one, so what is out of range gets a [params.BadRequest].
	Decode(reader.Cursor) (P, error)
	// Look makes the snapshot's first query. The position is nil for a start without a cursor.
	Look(ctx context.Context, db *pgtx.Tx, at *P) (V, error)
	// Locate returns a batch without events that ends where a request without a cursor starts.
	Locate(ctx context.Context, db *pgtx.Tx, v V) (driver.Batch, error)
	// Verify checks that a position lies in this database's history, with nothing
	// lost after it. It always returns a batch with a State and a Status, since a start ends there.
	// If readOn is false, that is the whole result of a read too: empty, or with a fork that moves the stream
	// back. An End that is left zero stands for the position itself.
	Verify(ctx context.Context, db *pgtx.Tx, v V, at P) (batch driver.Batch, readOn bool, err error)
	// Chunk reads what follows a position that has been verified. Its last query, for the rows, must be a Fetch.
	Chunk(ctx context.Context, db *pgtx.Tx, v V, at P, maxBytes int) (driver.Batch, error)
}

// ErrDamagedCursor is for a cursor that its source cannot have made.
var ErrDamagedCursor = params.BadRequest("cursor", "it is damaged; pass it exactly as it was received")

// A source's steps may also have any of these.
type (
	// Preparer does what must come before the snapshot.
	Preparer interface {
		Prepare(ctx context.Context, starting bool) error
	}
	// Shortcut tries a whole read, with its verification, in one round trip.
	Shortcut[P any] interface {
		Shortcut(ctx context.Context, at P, maxBytes int) (batch driver.Batch, done bool, err error)
	}
	// Finisher does what must come after the snapshot, and returns the read's error or a better one.
	Finisher interface {
		Finish(ctx context.Context, batch driver.Batch, err error) error
	}
)

// Loop is the Start and Read of a [driver.Reader], which are the same for every
// source. It sees to it that a cursor is verified in the very snapshot whose
// rows follow it, so that nothing can change in between.
type Loop[P, V any] struct {
	Pool     *pgxpool.Pool
	Steps    Steps[P, V]
	Remedies *Remedies
	// Kind, unless it is zero, replaces the usual settings of a read.
	Kind pgtx.Kind
	// Rows and Span size the reads. The loop shrinks them after a failure.
	Rows RowSizer
	Span Span

	resumed *reader.Cursor
}

// Resume makes the loop start at a cursor, if the start is one.
func (l *Loop[P, V]) Resume(start driver.Start) error {
	if !start.Resumes() {
		return nil
	}
	// The seal is for the hub to check and to add.
	cursor := start.Cursor
	cursor.Seal, l.resumed = "", &cursor
	_, err := l.Steps.Decode(cursor)
	return err
}

// Start implements [driver.Reader].
func (l *Loop[P, V]) Start(ctx context.Context) (driver.Batch, error) {
	return l.run(ctx, true, func() (driver.Batch, error) { return l.startThen(ctx, nil) })
}

// startThen finds the start, and goes on in the same snapshot unless next is nil.
func (l *Loop[P, V]) startThen(ctx context.Context, next func(*pgtx.Tx, V, driver.Batch) error) (driver.Batch, error) {
	var at *P
	if l.resumed != nil {
		decoded, _ := l.Steps.Decode(*l.resumed) // Resume has checked it.
		at = &decoded
	}
	return l.inView(ctx, at, func(db *pgtx.Tx, v V) (batch driver.Batch, err error) {
		if at == nil {
			batch, err = l.Steps.Locate(ctx, db, v)
		} else {
			batch, err = l.verifyResumed(ctx, db, v, *at)
		}
		if err != nil || next == nil {
			return batch, err
		}
		return batch, next(db, v, batch)
	})
}

func (l *Loop[P, V]) verifyResumed(ctx context.Context, db *pgtx.Tx, v V, at P) (driver.Batch, error) {
	batch, _, err := l.Steps.Verify(ctx, db, v, at)
	batch.End = cmp.Or(batch.End, *l.resumed)
	batch.End.Floor = l.resumed.Floor
	if len(batch.Events) > 0 {
		// A fork is left to the first read, so that it comes after "subscribed".
		batch.Events, batch.End, batch.State = nil, *l.resumed, driver.More
	}
	return batch, err
}

// Read implements [driver.Reader].
func (l *Loop[P, V]) Read(ctx context.Context, after reader.Cursor, maxBytes int) (driver.Batch, error) {
	at, err := l.Steps.Decode(after)
	if err != nil {
		return driver.Batch{}, err
	}
	return l.run(ctx, false, func() (driver.Batch, error) {
		if steps, ok := l.Steps.(Shortcut[P]); ok {
			batch, done, err := steps.Shortcut(ctx, at, maxBytes)
			if done || err != nil {
				return batch, err
			}
		}
		return l.inView(ctx, &at, func(db *pgtx.Tx, v V) (driver.Batch, error) {
			batch, readOn, err := l.Steps.Verify(ctx, db, v, at)
			if err != nil || !readOn {
				batch.End = cmp.Or(batch.End, after)
				return batch, err
			}
			return l.Steps.Chunk(ctx, db, v, at, maxBytes)
		})
	})
}

func (l *Loop[P, V]) inView(ctx context.Context, at *P, use func(*pgtx.Tx, V) (driver.Batch, error)) (driver.Batch, error) {
	return SnapshotOf(ctx, cmp.Or(l.Kind, reads), l.Pool, func(db *pgtx.Tx) (driver.Batch, error) {
		v, err := l.Steps.Look(ctx, db, at)
		if err != nil {
			return driver.Batch{}, err
		}
		return use(db, v)
	})
}

func (l *Loop[P, V]) run(ctx context.Context, starting bool, read func() (driver.Batch, error)) (batch driver.Batch, err error) {
	if steps, ok := l.Steps.(Preparer); ok {
		err = steps.Prepare(ctx, starting)
	}
	if err == nil {
		batch, err = read()
	}
	if steps, ok := l.Steps.(Finisher); ok {
		err = steps.Finish(ctx, batch, err)
	}
	if err != nil {
		l.Span.Failed()
		l.Rows.Failed(err)
		return driver.Batch{}, l.Remedies.Explain(err)
	}
	return batch, nil
}
