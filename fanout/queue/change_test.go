package queue_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// teams returns a list of the teams t0 to t(count-1).
func teams(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("t", i)
	}
	return "where.team=" + strings.Join(names, ",")
}

// countedSource counts the streams that have an end.
type countedSource struct {
	driver.Source
	opened atomic.Int64
}

func (s *countedSource) Open(query driver.Query) (driver.Reader, error) {
	if query.End != nil {
		s.opened.Add(1)
	}
	return s.Source.Open(query)
}

func TestFillerThatLagsAChangeOfFilterQueuesNoFork(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	db := pgtest.NewIn(t, primary)
	chain, err := sim.New(t.Context(), db.Pool)
	must(t, err)
	pay := func(to string) int64 {
		must(t, chain.Commit(t.Context(), sim.Block{sim.Transfer("alice", to, "1 WAX", "")}))
		return chain.Head
	}
	finalise := func(block int64) {
		for chain.Final() < block {
			pay("nobody")
		}
	}
	finalise(pay("nobody"))
	standby := db.On(pgtest.Standby(t, primary))
	source := &countedSource{Source: memento.New(standby.Pool, memento.Options{}).(driver.Source)}
	lagging := start(t, db, source)
	lagging.create("accounts=bob")
	// The standby stops while it has a deposit that is not final.
	orphan := pay("bob")
	db.AwaitReplay(standby)
	standby.Do("SELECT pg_wal_replay_pause()")
	must(t, chain.Fork(t.Context(), orphan))
	pay("nobody")
	deposit := pay("bob")
	finalise(deposit)

	lagging.await("is being filled", func(queue.Status) bool { return db.Count("SELECT count(filler) FROM pgfeed.queues") == 1 })
	opened := source.opened.Load()
	current := queue.New(db.Pool, fanout.New(db.Pool, memento.New(db.Pool, memento.Options{}), fanout.Options{}), queue.Options{})
	must(t, current.Change(t.Context(), "work", queue.Change{Set: request("accounts=carol")}))
	pgtest.Eventually(t, "the filler has subscribed with an end", func() bool { return source.opened.Load() > opened })
	standby.Do("SELECT pg_wal_replay_resume()")
	pay("bob")
	last := pay("carol")
	finalise(last)
	lagging.wantItems(fmt.Sprintf("trace %d, trace %d", deposit, last))
}

func TestChangeAndStartLieAfterAllThatWaitsToBeNumbered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Do("CREATE TABLE bulk (id int PRIMARY KEY)")
	track(t, r.Database, "bulk")
	r.create("tables=jobs&where.team=a")
	// Numbering the bulk then takes longer than a subscription waits for it.
	r.Do(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.4); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON pgfeed.changes EXECUTE FUNCTION slow()`)
	r.Do("INSERT INTO bulk SELECT generate_series(1, 24000)")
	r.Do("INSERT INTO jobs VALUES (1, 'a'), (2, 'b')")
	var calls errgroup.Group
	calls.Go(func() error { return r.store.Change(t.Context(), "work", queue.Change{Set: request("where.team=b")}) })
	calls.Go(func() error {
		_, err := r.store.Create(t.Context(), "new", request("tables=jobs"))
		return err
	})
	must(t, calls.Wait())
	r.Do("INSERT INTO jobs VALUES (3, 'a'), (4, 'b')")
	r.wantItems("insert 1, insert 4")
	pgtest.Eventually(t, "the new queue has only the later rows", func() bool {
		items, err := r.store.Peek(t.Context(), "new", 9)
		return err == nil && fmt.Sprint(labels(items)) == "[insert 3 insert 4]"
	})
}

func TestConcurrentAdditionsAreAllKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create("where.team=t0,gone")
	const callers = 20
	var calls errgroup.Group
	for i := range callers {
		calls.Go(func() error { return r.edit(fmt.Sprint("where.team=t", i), "where.team=gone") })
	}
	must(t, calls.Wait())
	if got := (*r.status().Filter)["where.team"]; len(got) != callers || r.Count("SELECT filter_values FROM pgfeed.queues") != callers {
		t.Errorf("the list is %v", got)
	}
}

func TestEditOfAListIsCheckedAndWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create("tables=jobs&where.id=1,2,3&where.team=a")
	for name, test := range map[string]struct{ add, remove, mentions string }{
		"emptying a list":       {"where.id=4", "where.team=a,b", "where.team: the list would be empty"},
		"a list that it lacks":  {"ops=insert", "", "no such list"},
		"an empty list":         {"where.id=", "", "the list is empty"},
		"a value of a bad type": {"where.id=x", "where.id=1", "not of the column's type"},
		"both at once":          {"where.id=07", "where.id=7", "both added and removed"},
		"too many values":       {teams(99_997), "", "at most 100000"},
	} {
		t.Run(name, func(t *testing.T) {
			readertest.WantError(t, r.edit(test.add, test.remove), reader.CodeBadRequest, test.mentions)
		})
	}
	must(t, r.store.Change(t.Context(), "work", queue.Change{
		Set: request("max_attempts=3"), Add: request(`where.ID=004,1&where.team="b, c"`), Remove: request("where.id=02,9&where.team=a"),
	}))
	if q := r.status(); fmt.Sprint(*q.Filter, q.MaxAttempts) != `map[tables:[public.jobs] where.id:[1 3 4] where.team:["b, c"]] 3` {
		t.Errorf("the queue has %v and %d attempts", *q.Filter, q.MaxAttempts)
	}
}

func TestEditCostsTheSameWhateverTheList(t *testing.T) {
	t.Parallel()
	r := newRigIn(t, pgtest.Metered(t))
	// Without a filler, only the request is counted.
	r.stop()
	pagesFor := func(length int) int64 {
		_ = r.store.Delete(t.Context(), "work")
		r.create(teams(length))
		// The hub's audit may fall into one of these, and read pages of its own.
		var counts []int64
		for i := range 3 {
			counts = append(counts, r.PagesRead(func() {
				must(t, r.edit(fmt.Sprint("where.team=new", i), fmt.Sprint("where.team=t", i+1)))
				_, err := r.store.List(t.Context(), "work")
				must(t, err)
			}))
		}
		return slices.Min(counts)
	}
	pagesFor(5000)
	if short, long := pagesFor(5000), pagesFor(95_000); long > short*3/2 {
		t.Errorf("an edit reads %d pages beside 5,000 values, and %d beside 95,000", short, long)
	}
}

// The list is long enough for the filler to look ahead, and the small queue keeps it many changes behind.
func TestEveryEditHasAnExactPlace(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"max_depth=3", "max_depth=1000"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
				r := newRig(t)
				r.create(teams(1100) + "&" + settings)
				var want []string
				listed, teamOf := map[string]bool{"t0": true, "t1": true}, map[int]string{}
				for range 150 {
					team, id := []string{"t0", "t1", "a", "b", "c", "d"}[random.IntN(6)], random.IntN(12)
					if value := "where.team=" + team; random.IntN(2) == 0 {
						add, remove := value, ""
						if listed[team] = !listed[team]; !listed[team] {
							add, remove = remove, add
						}
						must(t, r.edit(add, remove))
						continue
					}
					r.Do("INSERT INTO jobs VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET team = $2", id, team)
					ops := map[[2]bool]string{{false, true}: "insert", {true, true}: "update", {true, false}: "delete"}
					if op := ops[[2]bool{listed[teamOf[id]], listed[team]}]; op != "" {
						want = append(want, fmt.Sprint(op, " ", id))
					}
					teamOf[id] = team
				}
				r.Do("INSERT INTO jobs VALUES (99, 't2')")
				r.wantItems(strings.Join(append(want, "insert 99"), ", "))
			})
		})
	}
}

func TestUnsetSettingGetsTheDefaultOfItsKindOfQueue(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, want := range map[string]string{"": "1h0m0s", "named": "0s"} {
		id, err := r.store.Create(t.Context(), name, request("idle_ttl=5m"))
		must(t, err)
		must(t, r.store.Change(t.Context(), id, queue.Change{Set: reader.Request{"idle_ttl": nil}}))
		if status, err := r.store.Status(t.Context(), id); err != nil || status.IdleTTL != want {
			t.Errorf("the queue %q has %s and %v, want %s", name, status.IdleTTL, err, want)
		}
	}
}
