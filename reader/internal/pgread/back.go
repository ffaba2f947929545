package pgread

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Backward is the step of a source whose final events can be read newest first.
type Backward[V any] interface {
	// ChunkBack reads what precedes a place in a final block, and leaves the result's Start to
	// the loop. The place may lie in pruned history. Its last query, for the rows, must be a Fetch.
	ChunkBack(ctx context.Context, db *pgtx.Tx, v V, before reader.Place, limit, maxBytes int) (driver.Past, error)
}

// ReadBack implements [driver.Reverser].
func (l *Loop[P, V]) ReadBack(ctx context.Context, before reader.Place, limit, maxBytes int) (past driver.Past, err error) {
	steps, canGoBack := l.Steps.(Backward[V])
	if !canGoBack {
		return past, params.BadRequest("order", "only a chain's events can be read newest first; leave it out")
	}
	start, err := l.run(ctx, true, func() (driver.Batch, error) {
		return l.startThen(ctx, func(db *pgtx.Tx, v V, start driver.Batch) (err error) {
			if start.State == driver.Ahead || start.State == driver.Held {
				return nil
			}
			if last := reader.EndOf(min(start.End.Final, start.End.WholeBlock())); last.Compare(before) < 0 {
				before = last
			}
			past, err = steps.ChunkBack(ctx, db, v, before, limit, maxBytes)
			return err
		})
	})
	if err != nil {
		return driver.Past{}, err
	}
	if past.Start = start; l.resumed == nil {
		l.resumed = &start.End
	}
	return past, nil
}
