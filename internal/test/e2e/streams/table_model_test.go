package streams_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// bankWriters move money between accounts, count visits, and put an event in the outbox for each transaction.
type bankWriters struct {
	db               *pgtest.Database
	events, commits  atomic.Int64
	newestVisitRange atomic.Int64
}

func (w *bankWriters) run(ctx context.Context, random *rand.Rand) error {
	for ctx.Err() == nil {
		from, amount := random.IntN(9), 1+random.IntN(50)
		_, err := w.db.Exec(context.Background(), fmt.Sprintf(`
			INSERT INTO accounts VALUES (%[1]d, -%[3]d) ON CONFLICT (id) DO UPDATE SET balance = accounts.balance - %[3]d;
			INSERT INTO visits (id, count) VALUES (%[4]d, 1) ON CONFLICT (id) DO UPDATE SET count = visits.count + 1;
			SELECT pg_sleep(random() / 100);
			INSERT INTO outbox VALUES (%[5]d);
			INSERT INTO accounts VALUES (%[2]d, %[3]d) ON CONFLICT (id) DO UPDATE SET balance = accounts.balance + %[3]d`,
			from, from+1+random.IntN(9-from), amount, int(w.newestVisitRange.Load())*random.IntN(2)*1000+random.IntN(30), w.events.Add(1)))
		const noPartition = "23514"
		if err != nil && !pgcode.Is(err, pgcode.Deadlock, noPartition) {
			return err
		}
		w.commits.Add(1)
	}
	return nil
}

// wholeTransfers fails unless each transaction's two changes come together, and the books balance at its commit.
func wholeTransfers() func(*ledger.Ledger, ledger.Message) error {
	var open, changes int64
	return func(held *ledger.Ledger, m ledger.Message) error {
		switch {
		case m.Type == "change" && (open == 0 || open == m.Tx):
			open, changes = m.Tx, changes+1
		case m.Type == "commit" && open == m.Tx && changes == 2:
			var sum int64
			for _, row := range held.Rows {
				sum += gjson.Get(row, "balance").Int()
			}
			open, changes = 0, 0
			return harness.ErrorUnless(sum == 0, "the balances add up to %d", sum)
		case m.Type != "subscribed" && (m.Type != "progress" || m.Live && open != 0):
			return fmt.Errorf("%+v came after %d changes of transaction %d", m, changes, open)
		}
		return nil
	}
}

func rebuildWhenTold(_ *ledger.Ledger, m ledger.Message) error {
	if m.Type == "reset" || m.Type == "schema" {
		return harness.ErrRebuild
	}
	return nil
}

func TestOutboxAndMirrorsOutlastMaintenance(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		db := pgtest.New(t)
		db.Do(harness.BankSQL)
		harness.MustRun(t, "track", "--schema", "public", "--database-url", db.URL)
		harness.ChooseCapture(t, db)
		servers := []*harness.Server{
			harness.Serve(t, "table", db.URL, append(harness.WithQueues, harness.SmallLimits...)...), harness.Serve(t, "table", db.URL, append(harness.WithQueues, "--public")...),
		}
		servers[0].Manage(201, "PUT", "/events?tables=outbox", "")
		followBoth := func(request string, check func(*ledger.Ledger, ledger.Message) error) *harness.Follower {
			f := &harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{servers[0].Base(), servers[1].Base()}, Request: harness.ParseQuery(t, request), DropChance: 0.01, Check: check}
			return f.Start(random.Uint64()).AwaitSubscribed()
		}
		events := followBoth("tables=outbox", nil)
		balances := followBoth("tables=accounts&include=commits,old", wholeTransfers())
		mirror := followBoth("tables=visits,accounts&from=snapshot&include=resets,schema,commits", rebuildWhenTold)

		w := &bankWriters{db: pgtest.Open(t, db.URL+"&deadlock_timeout=50ms")}
		seeds := []uint64{random.Uint64(), random.Uint64(), random.Uint64()}
		stop := pgtest.Run(t, func(ctx context.Context) error {
			var writers errgroup.Group
			for _, seed := range seeds {
				writers.Go(func() error { return w.run(ctx, rand.New(rand.NewPCG(seed, 0))) })
			}
			return writers.Wait()
		})
		for round := 1; round <= 2; round++ {
			statements := harness.MaintenanceOfVisits(round)
			restartAt := random.IntN(len(statements))
			for i, statement := range statements {
				until := w.commits.Load() + random.Int64N(40)
				eventually(t, "the writers get on", func() bool { return w.commits.Load() >= until })
				eventually(t, "it gets its locks", func() bool {
					_, err := db.Exec(t.Context(), statement)
					if !pgcode.Is(err, pgcode.Deadlock) {
						must(t, err)
					}
					return err == nil
				})
				w.newestVisitRange.Store(int64(round))
				if i == restartAt {
					servers[random.IntN(2)].Restart(syscall.SIGKILL)
				}
			}
		}
		stop()

		outbox, accounts, both := db.Rows("public.outbox", "id"), db.Rows("public.accounts", "id"), db.Rows("public.visits", "id")
		maps.Copy(both, accounts)
		for f, want := range map[*harness.Follower]ledger.Rows{events: outbox, balances: accounts, mirror: both} {
			f.Await(func() error { return cmp.Or(f.Failure, f.Ledger.Rows.Differs(want)) })
		}
		queued := servers[0].Drain("events", len(outbox))
		must(t, cmp.Or(queued.Rows.Differs(outbox), queued.Differs(events.Held().Entries)))
	})
}
