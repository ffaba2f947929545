package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const lastRelease = "adfacbe"

// buildLastRelease compiles it from the repository's history, which a shallow clone lacks.
func buildLastRelease(t *testing.T) (binary string) {
	folder := t.TempDir()
	archive := filepath.Join(folder, "source.tar")
	if output, err := exec.CommandContext(t.Context(), "git", "-C", pgtest.Root(), "archive", "-o", archive, lastRelease).CombinedOutput(); err != nil {
		t.Skipf("this checkout lacks the commit %s: %v %s", lastRelease, err, output)
	}
	for _, step := range [][]string{{"tar", "xf", archive}, {"go", "build", "-buildvcs=false", "-o", "pgfeed", "./cmd/pgfeed"}} {
		command := exec.CommandContext(t.Context(), step[0], step[1:]...)
		command.Dir = folder
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", step, err, output)
		}
	}
	return filepath.Join(folder, "pgfeed")
}

func TestRollingUpgradeFromTheLastRelease(t *testing.T) {
	t.Parallel()
	released, db := buildLastRelease(t), pgtest.New(t)
	db.Do(shop)
	must(t, background(t, commandOf(released, "track", "docs", "notes", "--database-url", db.URL)).Wait(pgtest.Context(t)))
	flags := append(withQueues, "--public")
	old := serveWith(t, released, "table", db.URL, flags...)
	old.manage(201, "PUT", "/early", "")
	generation, loyal := old.status().Generation, follow(old, dialWebSocket, "from=oldest").subscribed()

	var commits atomic.Int64
	stop := pgtest.Run(t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			const sql = "INSERT INTO docs VALUES (%d, 0); INSERT INTO notes VALUES (%[1]d %% 7, 0) ON CONFLICT (id) DO UPDATE SET revision = %[1]d; SELECT pg_sleep(0.005)"
			if _, err := db.Exec(t.Context(), fmt.Sprintf(sql, commits.Load())); err != nil {
				return err
			}
			commits.Add(1)
		}
		return nil
	})
	awaitMore := func(f *follower) {
		t.Helper()
		want := 2 * int(commits.Load()+20)
		f.await(func() error { return cmp.Or(f.failure, unless(len(f.ledger.Entries) >= want, "it has fallen behind")) })
	}

	awaitMore(loyal)
	mustRun(t, "migrate", "--source", "table", "--database-url", db.URL)
	// An old call that the migration has held up goes on with this, and only a missing table is fatal to its server.
	if _, err := db.Exec(t.Context(), "SELECT FROM pgfeed.tracked JOIN pgfeed.inspected USING (name)"); !pgcode.Is(err, pgcode.NoSuchColumn) {
		t.Errorf("the old audit fails with %v", err)
	}
	awaitMore(loyal)
	current := serve(t, "table", db.URL, flags...)
	roaming := &follower{t: t, dial: dialWebSocket, bases: []string{old.base(), current.base()}, request: query(t, "from=oldest"), dropChance: 0.05}
	awaitMore(roaming.start(1))

	// Alone, the old server must leave a queue that it cannot read for the new one.
	current.manage(201, "PUT", "/late?from=oldest&include=old", "")
	current.manage(201, "PUT", "/filtered?tables=notes&where.id=3", "")
	filtered := follow(current, dialWebSocket, "tables=notes&where.id=3").subscribed().held().Cursor
	must(t, current.End(syscall.SIGTERM))
	awaitMore(loyal)
	current.start()
	must(t, old.End(syscall.SIGTERM))
	awaitMore(roaming)
	stop()

	want := follow(current, dialWebSocket, "from=oldest").awaitLive().held().Entries
	if len(want) != 2*int(commits.Load()) || current.status().Generation != generation {
		t.Fatalf("%d commits made %d changes, or the generation has changed", commits.Load(), len(want))
	}
	roaming.holds(want)
	held := loyal.held()
	must(t, held.Differs(want[:len(held.Entries)]))
	current.awaitQueue("filtered", "has filled", func(q client.QueueStatus) bool { return q.Error == nil && q.Position == want[len(want)-1].Block })
	if missed := follow(current, dialWebSocket, "tables=notes&where.id=3&cursor="+filtered).awaitLive().held().Entries; len(missed) == 0 {
		t.Error("no change passed the filter")
	} else {
		current.awaitQueue("filtered", "has its items", func(q client.QueueStatus) bool { return q.Depth >= int64(len(missed)) })
	}
	for _, name := range []string{"early", "late"} {
		drained := current.drain(name, len(want))
		must(t, drained.Differs(want))
	}
}

func TestLastReleaseBreaksNeitherTheOrderNorTheFilterOfAQueue(t *testing.T) {
	t.Parallel()
	released, db := buildLastRelease(t), pgtest.New(t)
	db.Do("CREATE TABLE jobs (id int PRIMARY KEY, body text)")
	must(t, background(t, commandOf(released, "track", "jobs", "--database-url", db.URL)).Wait(pgtest.Context(t)))
	j, old := &jobs{t: t, db: db}, serveWith(t, released, "table", db.URL, append(withQueues, "--public")...)
	old.manage(201, "PUT", "/work", "")
	j.addTo("aaa")
	old.awaitDepth("work", 3)
	mustRun(t, "migrate", "--source", "table", "--database-url", db.URL)
	veteran := old.watch("work")
	held := veteran.pull(1).want("1/1")

	// The old server is the filler as the queue changes, and is then alone with it.
	current := j.serve()
	current.manage(200, "PATCH", "/work?group_by=body&where.body=a,b", "")
	j.addTo("cb")
	current.awaitDepth("work", 4)
	eventually(t, "the items have their groups", func() bool { return db.Count("SELECT count(group_key) FROM pgfeed.queue_items") == 4 })
	must(t, current.End(syscall.SIGTERM))
	j.addTo("ca")
	veteran.ack(held)
	veteran.pull(9).expect("unavailable")

	current.start()
	current.awaitDepth("work", 4)
	w := current.watch("work")
	for _, next := range []string{"2/1 4/1", "3/1", "5/1"} {
		w.ack(w.pull(9).want(next))
	}
	current.awaitDepth("work", 0)
}

func TestBusyPairIsUpgradedOneByOne(t *testing.T) {
	pgtest.Slow(t, "it builds the last release, and upgrades a pair of servers for each of its sources")
	t.Parallel()
	released := buildLastRelease(t)
	for _, source := range []string{"memento", "iota", "table"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) { upgradeBusyPair(t, released, source, random) })
		})
	}
}

// installReleased returns a world in which only the last release has installed anything.
func installReleased(t *testing.T, released, source string, db *pgtest.Database, random *rand.Rand) (w world) {
	runReleased := func(args ...string) {
		must(t, background(t, commandOf(released, append(args, "--database-url", db.URL)...)).Wait(pgtest.Context(t)))
	}
	if source == "table" {
		db.Do(shop)
		runReleased("track", "docs", "notes")
		return tableWorldIn(t, db, random)
	}
	w = worlds[source](t, db, random)
	mustRun(t, "migrate", "--down", "--source", source, "--database-url", db.URL)
	runReleased("migrate", "--source", source)
	return w
}

func upgradeBusyPair(t *testing.T, released, source string, random *rand.Rand) {
	db, flags := pgtest.New(t), append(withQueues, "--public")
	w := installReleased(t, released, source, db, rand.New(rand.NewPCG(random.Uint64(), 0)))
	pair := []*server{serveWith(t, released, source, db.URL, flags...), serveWith(t, released, source, db.URL, flags...)}
	generation := pair[0].status().Generation

	clients := newCrowd(t, source, w, random, pair[0].base(), pair[1].base())
	// The JavaScript client needs a new server.
	delete(clients.dialers, "javascript client")
	clients.dialers["graphql-transport-ws by hand"] = dialGraphQLFor("graphql-transport-ws", "subscribe", firstReleasesFields)
	clients.dialers["graphql-ws by hand"] = dialGraphQLFor("graphql-ws", "start", firstReleasesFields)
	clients.grow(0.02)
	tail := background(t, commandOf(released, "tail", pair[0].base()+"/stream?"+w.whole().request))
	work := newBacklog(w.whole(), pair...)

	// Each stage lasts until the workers have had new items in it.
	stopWriting := pgtest.Run(t, func(ctx context.Context) error {
		for pace := time.Tick(30 * time.Millisecond); ctx.Err() == nil; <-pace {
			w.step()
		}
		return nil
	})
	awaitMore := func() {
		t.Helper()
		want := work.count() + 60
		eventually(t, "the workers get on", func() bool { return work.count() >= want })
	}
	awaitMore()
	mustRun(t, "migrate", "--source", source, "--database-url", db.URL)
	current, err := buildBinary()
	must(t, err)
	for _, s := range pair {
		awaitMore()
		must(t, s.End(syscall.SIGTERM))
		awaitMore()
		s.binary = current
		s.start()
	}
	awaitMore()
	stopWriting()

	events, items := clients.verify(), work.verify(pair[0], false)
	eventually(t, "the last release's tail has it all", func() bool {
		var held ledger.Ledger
		for line := range strings.Lines(tail.Output()) {
			if message, err := ledger.Parse([]byte(line)); err == nil {
				must(t, held.Apply(message))
			}
		}
		return held.Differs(w.whole().events()) == nil
	})
	if now := pair[0].status().Generation; now != generation {
		t.Errorf("the generation has gone from %s to %s", generation, now)
	}
	t.Logf("events=%d items=%d", events, items)
}
