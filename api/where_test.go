package api_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func oneOf(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// randomWhere returns a filter on orders as a query string, and as a condition for Postgres to judge.
func randomWhere(random *rand.Rand) (query, condition string) {
	query, condition = "tables=orders", "true"
	columns := [][]string{{"tenant", "1", "010", "2"}, {"price", "1.50", "15", "0"}, {"state", "new", "paid"}, {"note", "a", "A"}}
	for _, i := range random.Perm(len(columns))[:1+random.IntN(2)] {
		values := []string{oneOf(random, columns[i][1:]...), oneOf(random, columns[i][1:]...)}
		query += fmt.Sprintf("&where.%s=%s", columns[i][0], strings.Join(values, ","))
		condition += fmt.Sprintf(" AND %s IN ('%s')", columns[i][0], strings.Join(values, "', '"))
	}
	return query, condition
}

func writeOrders(db *pgtest.Database, random *rand.Rand) {
	var sql strings.Builder
	for range 1 + random.IntN(4) {
		values := strings.Join([]string{
			oneOf(random, "1", "10", "2", "NULL"), oneOf(random, "1.5", "1.500", "15", "0.0"), oneOf(random, "'new'", "'paid'"), oneOf(random, "'a'", "'A'", "NULL"),
		}, ", ")
		fmt.Fprintf(&sql, oneOf(random,
			"INSERT INTO orders VALUES (%d, %s) ON CONFLICT (id) DO UPDATE SET (tenant, price, state, note) = (%[2]s);",
			"INSERT INTO orders VALUES (%d, %s) ON CONFLICT (id) DO UPDATE SET tenant = excluded.tenant;",
			"UPDATE orders SET (id, tenant, price, state, note) = ((SELECT max(id) + 1 FROM orders), %[2]s) WHERE id = %[1]d;",
			"DELETE FROM orders WHERE id = %d /* %s */; INSERT INTO payroll VALUES (%[1]d, 1) ON CONFLICT DO NOTHING;",
		), random.IntN(15), values)
	}
	db.Do(sql.String())
}

func TestLiveHistorySnapshotAndQueueAgreeOnWhere(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 2, func(t *testing.T, random *rand.Rand) {
		db := harness.NewTenants(t)
		s := harness.ServeInProcess(t, "table", db, harness.Options{Queues: true, HistoryRows: 3})
		type trial struct {
			query, condition string
			live, mirror     *harness.Follower
		}
		var trials []*trial
		for _, transport := range harness.Transports {
			if transport.OnlyMemento {
				continue
			}
			tr := &trial{}
			tr.query, tr.condition = randomWhere(random)
			tr.live = (&harness.Follower{T: t, Name: transport.Name, Dial: transport.Prepare(t), Bases: []string{s.Base()}, Request: harness.ParseQuery(t, tr.query)}).Start(0).AwaitSubscribed()
			s.Manage(201, "PUT", fmt.Sprintf("/q%d?%s", len(trials), tr.query), "")
			trials = append(trials, tr)
		}
		for step := range 150 {
			writeOrders(db, random)
			if i := step/10 - 3; step%10 == 0 && i >= 0 && i < len(trials) {
				mirror := &harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{s.Base()}, Request: harness.ParseQuery(t, trials[i].query+"&from=snapshot"), DropChance: 0.3}
				trials[i].mirror = mirror.Start(random.Uint64())
			}
		}

		for i, tr := range trials {
			rows := db.RowsWhere(tr.condition, "public.orders", "id")
			history := harness.Follow(s, harness.DialWebSocket, tr.query+"&from=oldest").AwaitLive().Held()
			if len(history.Entries) == 0 {
				t.Fatalf("nothing passes %s", tr.query)
			}
			must(t, history.Rows.Differs(rows))
			tr.live.AwaitEntries(history.Entries)
			tr.mirror.Await(func() error { return cmp.Or(tr.mirror.Failure, tr.mirror.Ledger.Rows.Differs(rows)) })
			drained := s.Drain(fmt.Sprint("q", i), len(history.Entries))
			must(t, drained.Differs(history.Entries))
		}
	})
}

func TestWhereOnAChainWithForks(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	w := harness.NewMementoWorld(t, pgtest.New(t), random).(harness.MementoWorld)
	s, start := w.ServeInProcess(harness.Options{}), w.Head+1
	const request = "accounts=alice,bob,carol&where.to=bob,exchange&start_block=%d"
	var followers []*harness.Follower
	for _, transport := range harness.Transports {
		f := &harness.Follower{T: t, Name: transport.Name, Dial: transport.Prepare(t), Bases: []string{s.Base()}, Request: harness.ParseQuery(t, fmt.Sprintf(request, start))}
		followers = append(followers, f.Start(0).AwaitSubscribed())
	}
	for step := range 60 {
		must(t, w.Commit(t.Context(), sim.RandomBlock(random, 4)))
		if step%10 == 9 {
			w.ForkAt(w.Head)
		}
	}
	w.Pay(1)

	matching := slices.DeleteFunc(slices.Clone(w.Chain), func(trace sim.Trace) bool {
		return !slices.ContainsFunc(trace.Actions, func(a sim.Action) bool {
			return slices.Contains([]string{"alice", "bob", "carol"}, a.Receiver) && slices.Contains([]string{"bob", "exchange"}, gjson.Get(a.Data, "to").Str)
		})
	})
	for _, f := range append(followers, harness.Follow(s, harness.DialWebSocket, fmt.Sprintf(request, start))) {
		f.AwaitEntries(sim.Select(matching, sim.Selection{From: start, Through: w.Head}))
	}
}

func TestMoreFiltersThanTheHubIndexesAreAllServed(t *testing.T) {
	t.Parallel()
	db, columns := pgtest.New(t), make([]string, 40)
	for i := range columns {
		columns[i] = fmt.Sprintf("c%d int DEFAULT 0", i)
	}
	db.Do("CREATE TABLE wide (id int PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
	harness.Track(t, db, "wide")
	s := harness.ServeInProcess(t, "table", db, harness.Options{})
	var followers []*harness.Follower
	for i := range columns {
		followers = append(followers, harness.Follow(s, harness.DialWebSocket, fmt.Sprintf("where.c%d=1", i)).AwaitLive())
	}
	for i := range columns {
		db.Do(fmt.Sprintf("INSERT INTO wide (id, c%d) VALUES (%[1]d, 1)", i))
	}
	for i, f := range followers {
		rows := db.RowsWhere(fmt.Sprint("id = ", i), "public.wide", "id")
		f.Await(func() error { return f.Ledger.Rows.Differs(rows) })
	}

	db.Do("ALTER TABLE wide DROP c0")
	followers[0].AwaitRefusal("bad_request")
	db.Do("DELETE FROM wide")
	followers[1].Await(func() error { return followers[1].Ledger.Rows.Differs(ledger.Rows{}) })
}
