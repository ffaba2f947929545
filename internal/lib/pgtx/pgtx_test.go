package pgtx_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var reads = pgtx.NewKind("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", 100*time.Millisecond)

// overEachSocket runs a test with a pool that reaches the database over TCP, and with one over a Unix socket.
func overEachSocket(t *testing.T, test func(t *testing.T, db *pgtest.Database, pool *pgxpool.Pool, isUnix bool)) {
	t.Parallel()
	for name, isUnix := range map[string]bool{"tcp": false, "unix": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, socketURL := pgtest.OverUnixSocket(t)
			pool := db.Pool
			if isUnix {
				pool = pgtest.Open(t, socketURL).Pool
			}
			test(t, db, pool, isUnix)
		})
	}
}

func TestClientThatStopsReadingHoldsUpNobody(t *testing.T) {
	overEachSocket(t, func(t *testing.T, db *pgtest.Database, pool *pgxpool.Pool, isUnix bool) {
		db.Do("CREATE TABLE wide AS SELECT n, repeat('x', 500000) AS body FROM generate_series(1, 60) n")
		var count int
		err := reads.Fetch(t.Context(), pool, pgtx.Query{SQL: "SELECT body FROM wide", Read: func(rows pgx.Rows) error {
			pgtest.Eventually(t, "the backend is blocked sending", func() bool {
				return db.Count("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'") == 1
			})
			for _, ddl := range []string{"ALTER TABLE wide ADD later int", "CREATE INDEX CONCURRENTLY ON wide (n)"} {
				_, err := db.Exec(pgtest.Context(t), ddl)
				pgtest.Must(t, err)
			}
			for rows.Next() {
				count++
			}
			return nil
		}})
		// Over TCP the backend is ended, and that must never pass for the end of the rows.
		if isUnix && (err != nil || count != 60) || !isUnix && err == nil {
			t.Errorf("%d rows of 60 came, with %v", count, err)
		}
	})
}

func TestClientThatStopsSendingLosesItsLocks(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do("CREATE TABLE docs (id int)")
	err := reads.Run(t.Context(), db.Pool, func(tx *pgtx.Tx) error {
		pgtest.Must(t, tx.QueryRow(t.Context(), "SELECT count(*) FROM docs").Scan(nil))
		_, err := db.Exec(pgtest.Context(t), "ALTER TABLE docs ADD later int")
		pgtest.Must(t, err)
		return nil
	})
	if err == nil {
		t.Error("the transaction outlived its silence")
	}
}

func TestServerEndsStatementsAndLockWaits(t *testing.T) { overEachSocket(t, testServerEndsStatements) }

func testServerEndsStatements(t *testing.T, db *pgtest.Database, pool *pgxpool.Pool, _ bool) {
	db.Do("CREATE TABLE docs (id int)")
	db.Hold("LOCK docs")
	ways := map[string]func(context.Context, string) error{
		"Send": func(ctx context.Context, sql string) error {
			return reads.Send(ctx, pool, func(tx *pgx.Batch) { tx.Queue(sql) })
		},
		"Fetch": func(ctx context.Context, sql string) error { return reads.Fetch(ctx, pool, pgtx.Query{SQL: sql}) },
		"Run": func(ctx context.Context, sql string) error {
			return reads.Run(ctx, pool, func(tx *pgtx.Tx) error { return tx.Fetch(ctx, pgtx.Query{SQL: sql}) })
		},
	}
	for name, run := range ways {
		// A deadline that never cancels shows that it is the server which gives up.
		if err := run(deadlineOnly{t.Context()}, "SELECT pg_sleep(600)::text"); !pgcode.Is(err, pgcode.Cancelled) {
			t.Errorf("%s of a long statement got %v", name, err)
		}
		if err := run(pgtest.Context(t), "SELECT FROM docs"); !pgcode.Is(err, pgcode.LockNotAvailable) {
			t.Errorf("%s of a locked table got %v", name, err)
		}
	}
}

type deadlineOnly struct{ context.Context }

func (deadlineOnly) Deadline() (time.Time, bool) { return time.Now().Add(300 * time.Millisecond), true }

func TestReaderIsNotGivenTheRowsOfAFailedQuery(t *testing.T) {
	t.Parallel()
	db, kind := pgtest.New(t), pgtx.NewKind("BEGIN", time.Second)
	db.Do("CREATE TABLE gone (id int)")
	query := pgtx.Query{SQL: "SELECT id FROM gone", Read: func(rows pgx.Rows) error {
		if len(rows.FieldDescriptions()) != 1 {
			t.Error("the rows have no columns")
		}
		return nil
	}}
	err := kind.Run(t.Context(), db.Pool, func(tx *pgtx.Tx) error {
		// The statement is prepared by now, so it fails only when it runs.
		pgtest.Must(t, tx.Fetch(t.Context(), query))
		db.Do("DROP TABLE gone")
		next, err := tx.Then(t.Context(), kind)
		pgtest.Must(t, err)
		return next.Fetch(t.Context(), query)
	})
	if !pgcode.Is(err, pgcode.NoSuchTable) {
		t.Errorf("got %v", err)
	}
}

// It is not parallel, since it changes the package's timeout.
func TestDeadLinkEndsATransactionThatHasNoDeadline(t *testing.T) {
	defer func(usual time.Duration) { *pgtx.DefaultTimeout = usual }(*pgtx.DefaultTimeout)
	*pgtx.DefaultTimeout = time.Second
	address, link := pgtest.New(t).Via()
	pool := pgtest.Open(t, address).Pool
	failure := make(chan error, 1)
	go func() {
		failure <- reads.Run(t.Context(), pool, func(tx *pgtx.Tx) error {
			link.Sever()
			return tx.QueryRow(t.Context(), "SELECT 1").Scan(nil)
		})
	}()
	pgtest.Eventually(t, "the transaction has ended", func() bool { return len(failure) > 0 })
	if err := <-failure; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("it has ended with %v", err)
	}
}
