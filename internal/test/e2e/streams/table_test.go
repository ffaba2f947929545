package streams_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// startWriters runs 16 writers that fight over few rows, and returns a function that stops them.
func startWriters(t *testing.T, db *pgtest.Database, commits *atomic.Int64) (stop func()) {
	return pgtest.Run(t, func(ctx context.Context) error {
		var writers errgroup.Group
		for seed := range uint64(16) {
			pool, random := pgtest.Open(t, db.URL+"&deadlock_timeout=20ms"), rand.New(rand.NewPCG(seed, 5))
			writers.Go(func() error {
				conn, err := pool.Acquire(context.Background())
				if err != nil {
					return err
				}
				defer conn.Release()
				for ctx.Err() == nil {
					var sql strings.Builder
					sql.WriteString("BEGIN;")
					for range 1 + random.IntN(3) {
						fmt.Fprintf(&sql, []string{
							"INSERT INTO docs VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET revision = docs.revision + 1;",
							"UPDATE docs SET revision = revision + %[2]d WHERE id = %[1]d;",
							"UPDATE docs SET id = %[2]d WHERE id = %[1]d;",
							"DELETE FROM docs WHERE id = %d AND revision <> %d; SELECT pg_sleep(random() / 100);",
						}[random.IntN(4)], random.IntN(150), random.IntN(150))
					}
					_, err := conn.Exec(context.Background(), sql.String()+[]string{"ROLLBACK", "COMMIT"}[min(1, random.IntN(6))])
					commits.Add(1)
					if pgcode.Is(err, "23505", pgcode.Deadlock) {
						_, err = conn.Exec(context.Background(), "ROLLBACK")
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
		return writers.Wait()
	})
}

func TestTableIsRebuiltExactlyUnderManyWriters(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(harness.ShopSQL)
	harness.MustRun(t, "track", "docs", "--database-url", db.URL)
	harness.ChooseCapture(t, db)
	first, second := harness.Serve(t, "table", db.URL, harness.SmallLimits...), harness.Serve(t, "table", db.URL, "--public")
	bases := []string{first.Base(), second.Base()}
	followBoth := func(request string) *harness.Follower {
		return (&harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: bases, Request: harness.ParseQuery(t, request), DropChance: 0.01}).Start(1).AwaitSubscribed()
	}
	var commits atomic.Int64
	write := func(more int64) {
		until := commits.Load() + more
		eventually(t, "the writers get on", func() bool { return commits.Load() >= until })
	}
	exact := func(f *harness.Follower) {
		db.Do("INSERT INTO docs VALUES ($1, 0)", -commits.Load())
		want := db.Rows("public.docs", "id")
		f.Await(func() error { return cmp.Or(f.Failure, f.Ledger.Rows.Differs(want)) })
	}

	streamed := followBoth("from=oldest")
	stop := startWriters(t, db, &commits)
	write(700)
	_ = second.End(syscall.SIGKILL)
	write(700)
	stop()
	exact(streamed)
	for i, entry := range streamed.Held().Entries {
		if entry.Block != int64(i+1) {
			t.Fatalf("change %d has local_seq %d", i+1, entry.Block)
		}
	}
	streamed.Stop()

	pruner := harness.Serve(t, "table", db.URL, "--public", "--retain", "1ms")
	pruner.AwaitMetric(0, "pgfeed_log_changes")
	must(t, pruner.End(syscall.SIGTERM))
	harness.Follow(first, harness.DialWebSocket, "after_seq=1&generation="+first.Status().Generation).AwaitRefusal("history_unavailable")

	second.RestartWith(db.URL, "--public", "--retain", "1h")
	eventually(t, "the retention is stored", func() bool { return db.Count("SELECT count(*) FROM pgfeed.log_state WHERE retain = '1h'") == 1 })
	stop = startWriters(t, db, &commits)
	rebuilt := followBoth("from=snapshot")
	write(400)
	_ = first.End(syscall.SIGKILL)
	write(400)
	stop()
	exact(rebuilt.AwaitLive())
	if second.Metric("pgfeed_log_bytes") == 0 {
		t.Error("the log has no size")
	}
}
