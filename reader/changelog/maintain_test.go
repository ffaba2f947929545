package changelog_test

import (
	"context"
	"runtime/debug"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// deadlineChecker fails a test whose pool is used without a deadline.
type deadlineChecker struct{ t *testing.T }

func (d deadlineChecker) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	if _, has := ctx.Deadline(); !has {
		d.t.Errorf("this call has no deadline:\n%s", debug.Stack())
	}
	return ctx
}

func (deadlineChecker) TraceAcquireEnd(context.Context, *pgxpool.Pool, pgxpool.TraceAcquireEndData) {}

func (deadlineChecker) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (deadlineChecker) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// Every read waits while one call loads the catalog, so a call that waited for good on a dead link would stall the feed.
func TestWorkInTheBackgroundHasADeadline(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	s.write("INSERT INTO docs VALUES (1)")
	config := s.Config()
	config.ConnConfig.Tracer = deadlineChecker{t}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()

	source := changelog.New(pool, changelog.Options{Retain: time.Millisecond})
	defer pgtest.Run(t, func(ctx context.Context) error {
		source.(driver.Maintainer).Maintain(ctx)
		return nil
	})()
	pgtest.Eventually(t, "the log has been audited and pruned", func() bool { return s.Count("SELECT floor FROM pgfeed.log_state") == 1 })
}
