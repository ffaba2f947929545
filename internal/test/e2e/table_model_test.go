package e2e

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const bank = `
	CREATE TYPE mood AS ENUM ('mood 0');
	CREATE TABLE outbox (id bigint PRIMARY KEY);
	CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
	CREATE TABLE visits (id int PRIMARY KEY, count int, mood mood DEFAULT 'mood 0') PARTITION BY RANGE (id);
	CREATE TABLE visits_first PARTITION OF visits FOR VALUES FROM (0) TO (1000)`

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

// upkeep returns the statements of each round of maintenance on the table visits.
func upkeep(round int) []string {
	return strings.Split(fmt.Sprintf(`CREATE TABLE visits_%[1]d PARTITION OF visits FOR VALUES FROM (%[1]d000) TO (%[2]d000)
		ALTER TABLE visits ADD extra_%[1]d int DEFAULT %[1]d
		ALTER TYPE mood ADD VALUE 'added %[1]d'
		ALTER TYPE mood RENAME VALUE 'mood %[3]d' TO 'mood %[1]d'
		TRUNCATE visits_first
		ALTER TABLE visits RENAME extra_%[1]d TO renamed_%[1]d
		ALTER TABLE visits ALTER renamed_%[1]d TYPE text
		DROP TABLE IF EXISTS visits_%[3]d`, round, round+1, round-1), "\n")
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
			return unless(sum == 0, "the balances add up to %d", sum)
		case m.Type != "subscribed" && (m.Type != "progress" || m.Live && open != 0):
			return fmt.Errorf("%+v came after %d changes of transaction %d", m, changes, open)
		}
		return nil
	}
}

func rebuildWhenTold(_ *ledger.Ledger, m ledger.Message) error {
	if m.Type == "reset" || m.Type == "schema" {
		return errRebuild
	}
	return nil
}

func TestOutboxAndMirrorsOutlastMaintenance(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		db := pgtest.New(t)
		db.Do(bank)
		mustRun(t, "track", "--schema", "public", "--database-url", db.URL)
		servers := []*server{
			serve(t, "table", db.URL, append(withQueues, cramped...)...), serve(t, "table", db.URL, append(withQueues, "--public")...),
		}
		servers[0].manage(201, "PUT", "/events?tables=outbox", "")
		roam := func(request string, check func(*ledger.Ledger, ledger.Message) error) *follower {
			f := &follower{t: t, dial: dialWebSocket, bases: []string{servers[0].base(), servers[1].base()}, request: query(t, request), dropChance: 0.01, check: check}
			return f.start(random.Uint64()).subscribed()
		}
		events := roam("tables=outbox", nil)
		books := roam("tables=accounts&include=commits,old", wholeTransfers())
		mirror := roam("tables=visits,accounts&from=snapshot&include=resets,schema,commits", rebuildWhenTold)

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
			statements := upkeep(round)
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
					servers[random.IntN(2)].restart(syscall.SIGKILL)
				}
			}
		}
		stop()

		outbox, accounts, both := db.Rows("public.outbox", "id"), db.Rows("public.accounts", "id"), db.Rows("public.visits", "id")
		maps.Copy(both, accounts)
		for f, want := range map[*follower]ledger.Rows{events: outbox, books: accounts, mirror: both} {
			f.await(func() error { return cmp.Or(f.failure, f.ledger.Rows.Differs(want)) })
		}
		queued := servers[0].drain("events", len(outbox))
		must(t, cmp.Or(queued.Rows.Differs(outbox), queued.Differs(events.held().Entries)))
	})
}

func TestTrackTakesASchemaAndListsItsTables(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(shop + "; CREATE TABLE heap (id int); CREATE TABLE users (id int PRIMARY KEY, name text, secret text)")
	command := func(args ...string) []string { return append(args, "--database-url", db.URL) }
	mustRun(t, command("track", "users", "--columns", "name")...)
	wantLines(t, mustRun(t, command("track", "--schema", "PUBLIC")...),
		"Tracking public.docs", "Tracking public.notes", "Skipped public.heap: it has no primary key", "public.users is tracked already")
	mustFail(t, "does not exist", command("track", "--schema", "nothing")...)
	mustFail(t, "--schema or --list", command("track")...)

	s := serve(t, "table", db.URL, append(withQueues, "--public")...)
	s.manage(400, "PUT", "/whole?include=commits", "")
	s.manage(201, "PUT", "/told?include=resets", "")
	docs, notes := s.socket("/stream?tables=docs"), s.socket("/stream?tables=notes")
	docs.expect("subscribed")
	notes.expect("subscribed")
	mustRun(t, command("reset", "docs")...)
	db.Do("INSERT INTO notes VALUES (1, 1); ALTER TABLE users DISABLE TRIGGER USER")
	if lost := docs.expect("error"); lost.Table != "public.docs" || notes.expect("change").Table != "public.notes" {
		t.Errorf("the error is %+v", lost)
	}
	wantLines(t, mustRun(t, command("track", "--list")...),
		"public.docs +all +logged +20.*pgfeed reset", "public.notes +all +logged +none", "public.users +id,name +not logged, because its trigger")
	s.awaitDepth("told", 3)
	s.awaitMetric(0, "pgfeed_table_logged", `table="public.users"`)
}
