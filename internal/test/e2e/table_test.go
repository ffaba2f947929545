package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const shop = `
	CREATE TABLE docs (id int PRIMARY KEY, revision int NOT NULL);
	CREATE TABLE notes (id int PRIMARY KEY, revision int NOT NULL) PARTITION BY HASH (id);
	CREATE TABLE notes_0 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE notes_1 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 1)`

// tableWorld has one writer, so its model knows every change and its number.
type tableWorld struct {
	t       *testing.T
	db      *pgtest.Database
	random  *rand.Rand
	rows    ledger.Rows
	changes []ledger.Entry
	// most is the size of the largest transaction.
	most int
	// tables is the filter for all that the model knows.
	tables string
	// start lies before the changes from kept on, as nextStart does before those from nextKept on.
	start, nextStart string
	kept, nextKept   int
}

func newTableWorld(t *testing.T, db *pgtest.Database, random *rand.Rand) world {
	db.Do(shop)
	mustRun(t, "track", "docs", "public.notes", "--database-url", db.URL)
	w := &tableWorld{t: t, db: db, random: random, rows: ledger.Rows{}, most: 3, start: "from=oldest", nextStart: "from=oldest"}
	w.step()
	return w
}

func (w *tableWorld) step() {
	var sql strings.Builder
	for range 1 + w.random.IntN(w.most) {
		sql.WriteString(w.change([]string{"public.docs", "public.notes"}[w.random.IntN(2)], w.random.IntN(25), w.random.IntN(3) == 0))
	}
	if w.random.IntN(10) == 0 {
		w.db.Do("BEGIN; DELETE FROM docs; ROLLBACK")
	}
	w.db.Do(sql.String())
}

// change adds a change to the model, and returns its SQL.
func (w *tableWorld) change(table string, id int, remove bool) (sql string) {
	row, seq := ledger.RowID(table, map[string]string{"id": fmt.Sprint(id)}), len(w.changes)+1
	op, data := "update", fmt.Sprintf(`{"id":%d,"revision":%d}`, id, seq)
	sql = fmt.Sprintf("INSERT INTO %s VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET revision = %[3]d;", table, id, seq)
	if w.rows[row] == "" {
		op = "insert"
	}
	w.rows[row] = data
	if remove && op == "update" {
		op, data, sql = "delete", "null", fmt.Sprintf("DELETE FROM %s WHERE id = %d;", table, id)
		delete(w.rows, row)
	}
	w.changes = append(w.changes, ledger.Entry{Block: int64(seq), ID: op + " " + row + " " + data})
	return sql
}

// Every client's stream ends in this transaction, so none can be done early.
func (w *tableWorld) settle() {
	w.db.Do(w.change("public.docs", -len(w.changes), false) + w.change("public.notes", -len(w.changes), false))
}

func (w *tableWorld) prune() { w.db.Do("SELECT pgfeed.prune_changes(1000000, '0')") }

func (w *tableWorld) wish(random *rand.Rand) *wish {
	if random.IntN(3) == 0 {
		return &wish{request: "from=snapshot" + w.tables, rows: w.rows}
	}
	filter := [][2]string{{w.tables, ""}, {"&tables=notes", " public.notes "}, {"&ops=insert&tables=docs", "insert public.docs "}}[random.IntN(3)]
	first := w.kept
	return &wish{request: w.start + filter[0], events: func() (want []ledger.Entry) {
		for _, change := range w.changes[first:] {
			if strings.Contains(change.ID, filter[1]) {
				want = append(want, change)
			}
		}
		return want
	}}
}

func (w *tableWorld) whole() *wish {
	return &wish{request: "from=oldest" + w.tables, events: func() []ledger.Entry { return w.changes }}
}

// The table visits is tracked beside the model's, and has its losses.
func (w *tableWorld) enlarge() {
	w.db.Do(bank)
	mustRun(w.t, "track", "visits", "--database-url", w.db.URL)
	w.most, w.tables = 2*largeStep, "&tables=docs,notes"
}

// The servers prune the log themselves, so this only moves the start of new clients.
func (w *tableWorld) trim() {
	w.start, w.kept, w.nextKept = w.nextStart, w.nextKept, len(w.changes)
	must(w.t, w.db.QueryRow(w.t.Context(),
		"SELECT format('after_seq=%s&generation=%s', (SELECT max(local_seq) FROM pgfeed.changes), generation) FROM pgfeed.log_state").Scan(&w.nextStart))
}

func (*tableWorld) maintenance(round int) []string {
	return slices.Concat(rewrites("docs", "revision"), rewrites("notes", "revision"), upkeep(round))
}

// scribble runs 16 writers that fight over few rows, and returns a function that stops them.
func scribble(t *testing.T, db *pgtest.Database, commits *atomic.Int64) (stop func()) {
	return pgtest.Run(t, func(ctx context.Context) error {
		var writers errgroup.Group
		for seed := range uint64(16) {
			pool, random := pgtest.Open(t, db.URL+"&deadlock_timeout=20ms"), rand.New(rand.NewPCG(seed, 5))
			writers.Go(func() error {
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
					_, err := pool.Exec(context.Background(), sql.String()+[]string{"ROLLBACK", "COMMIT"}[min(1, random.IntN(6))])
					commits.Add(1)
					if err != nil && !pgcode.Is(err, "23505", pgcode.Deadlock) {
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
	db.Do(shop)
	mustRun(t, "track", "docs", "--database-url", db.URL)
	first, second := serve(t, "table", db.URL, cramped...), serve(t, "table", db.URL, "--public")
	bases := []string{first.base(), second.base()}
	roam := func(request string) *follower {
		return (&follower{t: t, dial: dialWebSocket, bases: bases, request: query(t, request), dropChance: 0.01}).start(1).subscribed()
	}
	var commits atomic.Int64
	write := func(more int64) {
		until := commits.Load() + more
		eventually(t, "the writers get on", func() bool { return commits.Load() >= until })
	}
	exact := func(f *follower) {
		db.Do("INSERT INTO docs VALUES ($1, 0)", -commits.Load())
		want := db.Rows("public.docs", "id")
		f.await(func() error { return cmp.Or(f.failure, f.ledger.Rows.Differs(want)) })
	}

	streamed := roam("from=oldest")
	stop := scribble(t, db, &commits)
	write(700)
	_ = second.End(syscall.SIGKILL)
	write(700)
	stop()
	exact(streamed)
	for i, entry := range streamed.held().Entries {
		if entry.Block != int64(i+1) {
			t.Fatalf("change %d has local_seq %d", i+1, entry.Block)
		}
	}
	streamed.stop()

	pruner := serve(t, "table", db.URL, "--public", "--retain", "1ms")
	pruner.awaitMetric(0, "pgfeed_log_changes")
	must(t, pruner.End(syscall.SIGTERM))
	follow(first, dialWebSocket, "after_seq=1&generation="+first.status().Generation).refused("history_unavailable")

	second.start()
	stop = scribble(t, db, &commits)
	rebuilt := roam("from=snapshot")
	write(400)
	_ = first.End(syscall.SIGKILL)
	write(400)
	stop()
	exact(rebuilt.awaitLive())
	if second.metric("pgfeed_log_bytes") == 0 {
		t.Error("the log has no size")
	}
}

func TestTableCommandsReachLiveClients(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(shop + "; ALTER TABLE docs ADD secret text DEFAULT 'hush'")
	command := func(args ...string) []string { return append(args, "--database-url", db.URL) }
	mustFail(t, "pgfeed track", command("reset")...)
	mustRun(t, command("migrate", "--source", "table", "--wake", "wal")...)
	mustFail(t, "does not exist", command("track", "nothing", "docs", "--columns", "ID, revision,")...)
	if db.Count("SELECT count(*) FROM pg_trigger WHERE tgname = 'pgfeed_notify'") != 0 {
		t.Error("track has brought NOTIFY back")
	}
	s := serve(t, "table", db.URL, "--public", "--poll-interval", "20ms")

	for _, forget := range [][]string{{"reset"}, {"untrack", "docs"}} {
		client := s.socket("/stream?tables=docs")
		client.expect("subscribed")
		db.Do("INSERT INTO docs VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET secret = 'new'")
		if change := client.expect("change"); string(change.Data) != `{"id":1,"revision":1}` || change.Generation != s.status().Generation {
			t.Errorf("the change is %+v", change)
		}
		mustRun(t, command(forget...)...)
		if refusal := client.expect("error"); refusal.Code != "generation_changed" {
			t.Errorf("after %s, got %+v", forget, refusal)
		}
	}
	mustFail(t, "not tracked", command("untrack", "notes")...)
}
