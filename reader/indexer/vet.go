package indexer

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/reader"
)

// vetter returns a [*reader.Error] with the remedy for a set-up that cannot be served.
type vetter func(context.Context, *pgxpool.Pool, *catalog) error

// vet repeats the preset's check unless it has passed within maxAge.
func (d *database) vet(ctx context.Context, c *catalog, maxAge time.Duration) error {
	if passed := d.vettedAt.Load(); d.file.vet == nil || passed != nil && time.Since(*passed) < maxAge {
		return nil
	}
	began := time.Now()
	if err := d.file.vet(ctx, d.pool, c); err != nil {
		d.vettedAt.Store(nil)
		return err
	}
	d.vettedAt.Store(&began)
	return nil
}

// notYet is the error for an indexer that has not begun, which needs nobody's help.
func notYet(format string, args ...any) error {
	return &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: fmt.Sprintf(format, args...)}
}
