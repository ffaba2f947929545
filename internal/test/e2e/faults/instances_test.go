package faults_test

import (
	"context"
	"slices"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// freezeWhileSent stops a process at a moment when Postgres is blocked sending to it.
func freezeWhileSent(t *testing.T, db *pgtest.Database, process *launch.Process) (thaw func()) {
	t.Helper()
	thaw = func() { _ = process.Signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	count := func(condition string) int64 {
		return db.Count("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'frozen' AND " + condition)
	}
	eventually(t, "a backend is blocked sending", func() bool {
		thaw()
		eventually(t, "a backend is at work", func() bool { return count("state = 'active'") > 0 })
		must(t, process.Signal(syscall.SIGSTOP))
		eventually(t, "the backends have done what they can", func() bool { return count("state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'") == 0 })
		return count("wait_event = 'ClientWrite'") > 0
	})
	return thaw
}

func mustNotWait(t *testing.T, db *pgtest.Database, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		_, err := db.Exec(pgtest.Context(t), sql)
		must(t, err)
	}
}

func TestInstanceFrozenInAReadHoldsUpNoWriter(t *testing.T) {
	t.Parallel()
	const rows, width = 6, 400_000
	for name, tc := range map[string]struct {
		source, request, table string
		fill                   func(*testing.T, *pgtest.Database)
	}{
		"snapshot": {"table", "from=snapshot", "jobs", func(t *testing.T, db *pgtest.Database) {
			harness.NewJobsIn(t, db).DB.Do("INSERT INTO jobs SELECT generate_series(1, $1::int), repeat('w', $2)", rows, width)
		}},
		"log": {"table", "from=oldest", "pgfeed.changes", func(t *testing.T, db *pgtest.Database) {
			// The log is compressed, so only random text fills a socket.
			harness.NewJobsIn(t, db).DB.Do(`INSERT INTO jobs SELECT id, (SELECT string_agg(md5(concat(id, ' ', n)), '') FROM generate_series(1, $2::int / 16) n)
				FROM generate_series(1, $1::int) id`, rows, width)
		}},
		"memento": {"memento", "from=oldest&accounts=bob", "transactions", func(t *testing.T, db *pgtest.Database) {
			harness.NewChainIn(t, db).PayWithMemo(rows, width/3)
		}},
		"iota": {"iota", "from=oldest", "transactions", func(t *testing.T, db *pgtest.Database) {
			large := iotasim.Pay(iotasim.Users[0], iotasim.Users[1])
			large.BCS = make([]byte, width)
			harness.NewIOTAChain(t, db, iotasim.Of2026).AddCheckpoints(slices.Repeat(iotasim.Checkpoint{large}, rows))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, socketURL := pgtest.OverUnixSocket(t)
			tc.fill(t, db)
			s := harness.Serve(t, tc.source, socketURL+" application_name=frozen", "--public")
			want := rows
			stop := pgtest.Run(t, func(ctx context.Context) error {
				for ctx.Err() == nil {
					// A server keeps what it has read of the log, so only a new row makes it read again.
					if name == "log" {
						want++
						db.Do("INSERT INTO jobs SELECT $1, body FROM jobs WHERE id = 1", want)
					}
					_, _, _ = launch.Get(ctx, "http://"+s.Base()+"/events?"+tc.request)
				}
				return nil
			})
			thaw := freezeWhileSent(t, db, s.Process)
			mustNotWait(t, db, "ALTER TABLE "+tc.table+" ADD later int", "CREATE TABLE other (id int)", "CREATE INDEX CONCURRENTLY ON other (id)")
			stop()
			thaw()
			if got := len(harness.Follow(s, harness.DialWebSocket, tc.request).AwaitLive().Held().Entries); got != want {
				t.Errorf("afterwards %d events of %d came", got, want)
			}
		})
	}
}

func TestInstanceFrozenInAPullHoldsUpNobody(t *testing.T) {
	t.Parallel()
	db, socketURL := pgtest.OverUnixSocket(t)
	j := harness.NewJobsIn(t, db)
	frozen := harness.Serve(t, "table", socketURL+" application_name=frozen", append(harness.WithQueues, "--public")...)
	frozen.Manage(201, "PUT", "/work?ack_timeout=1s", "")
	j.DB.Do("INSERT INTO jobs SELECT generate_series(1, 4), repeat('w', 500000)")
	j.Last = 4
	frozen.AwaitDepth("work", 4)
	other := j.Serve()
	stop := pgtest.Run(t, func(ctx context.Context) error {
		for range client.Watch(ctx, frozen.Base()+"/_queue/work", 4, harness.QueueClient) { //nolint:revive // Each batch is nacked.
		}
		return nil
	})
	thaw := freezeWhileSent(t, db, frozen.Process)

	mustNotWait(t, db, "CREATE INDEX CONCURRENTLY ON jobs (id)")
	j.Add(1)
	other.AwaitDepth("work", 5)
	for w, acked := other.Watch("work"), 0; acked < 5; {
		batch := w.Pull(1).Expect("items")
		if w.Tell("ack", batch.Batch).Next().Type == "acked" {
			acked++
		}
	}
	other.AwaitDepth("work", 0)
	stop()
	thaw()
}

func TestTrackThatIsCutOffHoldsUpNobody(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	j.DB.Do("CREATE TABLE later (id int PRIMARY KEY)")
	s := j.Serve()
	stream := harness.Follow(s, harness.DialWebSocket, "tables=jobs").AwaitLive()
	// The command gets the log's lock and the table's, and then its link dies in the midst of its statement.
	j.DB.Do(`CREATE FUNCTION slow() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.3); END $$;
		CREATE EVENT TRIGGER slow ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER') EXECUTE FUNCTION slow()`)
	via, link := j.DB.Via()
	tracking := harness.Background(t, harness.Pgfeed(t, "track", "later", "--database-url", via))
	eventually(t, "the command has its locks", func() bool {
		return j.DB.Count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") > 0
	})
	link.Sever()

	mustNotWait(t, j.DB, "INSERT INTO later VALUES (1)")
	j.Add(1)
	stream.Await(func() error { return harness.ErrorUnless(len(stream.Ledger.Entries) == 1, "nothing is numbered") })
	_ = tracking.End(syscall.SIGKILL)
}

// sharedQueues is a chain whose queues are kept in another database.
type sharedQueues struct {
	*harness.MementoChain
	state *pgtest.Database
}

func newSharedQueues(t *testing.T, db *pgtest.Database) sharedQueues {
	q := sharedQueues{MementoChain: harness.NewChainIn(t, db), state: pgtest.New(t)}
	q.Pay(1)
	q.Finalise()
	harness.MustRun(t, "migrate", "--source", "memento", "--queues-only", "--state-url", q.state.URL)
	return q
}

func (q sharedQueues) serveFrom(sourceURL string) *harness.Server {
	return harness.Serve(q.T, "memento", sourceURL, append(harness.WithQueues, "--state-url", q.state.URL)...)
}

func TestInstanceThatHasLostItsSourceLosesItsQueues(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) (q sharedQueues, sourceURL string, cut func()){
		"by a dead link": func(t *testing.T) (sharedQueues, string, func()) {
			q := newSharedQueues(t, pgtest.New(t))
			via, link := q.DB.Via()
			return q, via, link.Sever
		},
		"by a standby that stops": func(t *testing.T) (sharedQueues, string, func()) {
			primary := pgtest.Own(t)
			q := newSharedQueues(t, pgtest.NewIn(t, primary))
			standby := q.DB.On(pgtest.Standby(t, primary))
			return q, standby.URL, func() { standby.Do("SELECT pg_wal_replay_pause()") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q, sourceURL, cut := prepare(t)
			faulty := q.serveFrom(sourceURL)
			faulty.Manage(201, "PUT", "/work?from=oldest", "")
			faulty.AwaitDepth("work", 1)
			healthy := q.serveFrom(q.DB.URL)
			cut()
			q.Pay(2)
			q.Finalise()
			healthy.AwaitDepth("work", 3)
			healthy.AwaitNoStall("work")
			must(t, faulty.End(syscall.SIGTERM))
		})
	}
}

func TestInstanceOnTheWrongDatabaseEndsNoQueue(t *testing.T) {
	t.Parallel()
	q, wrong := newSharedQueues(t, pgtest.New(t)), harness.NewChain(t)
	wrong.Head, wrong.Time = 990, wrong.Time.AddDate(0, 0, -1)
	wrong.Pay(11)
	wrong.Finalise()
	healthy := q.serveFrom(q.DB.URL)
	for _, name := range []string{"first", "second"} {
		healthy.Manage(201, "PUT", "/"+name+"?from=oldest", "")
		healthy.AwaitDepth(name, 1)
	}
	faulty := q.serveFrom(wrong.DB.URL)
	eventually(t, "the other instance has tried a queue", func() bool {
		return faulty.Metric("pgfeed_refusals_total", `code="generation_changed"`) > 0
	})
	q.Pay(1)
	q.Finalise()
	healthy.AwaitDepth("first", 2)
	healthy.AwaitDepth("second", 2)
}

func TestManyQueuesAreSharedAndStarveNoHeartbeat(t *testing.T) {
	t.Parallel()
	const queues, rows = 999, 60
	j := harness.NewJobs(t)
	first := j.Serve()
	first.Manage(201, "PUT", "/work", "")
	j.DB.Do(`INSERT INTO pgfeed.queues (feed_name, source, name, exclusive, idle_ttl, ack_timeout, max_attempts, max_depth, cursor, position)
		SELECT feed_name, source, 'copy' || n, exclusive, idle_ttl, ack_timeout, max_attempts, max_depth, cursor, position
		FROM pgfeed.queues, generate_series(2, $1::int) n`, queues)
	eventually(t, "one instance has them all", func() bool { return j.DB.Count("SELECT count(filler) FROM pgfeed.queues") == queues })
	j.Serve()
	eventually(t, "the two have equal shares", func() bool {
		return j.DB.Count("SELECT count(*) FROM (SELECT FROM pgfeed.queues WHERE filler IS NOT NULL GROUP BY filler HAVING count(*) >= $1) shares", queues/2) == 2 &&
			j.DB.Count("SELECT count(filler) FROM pgfeed.queues") == queues
	})

	// Inserts that are slow keep every filler waiting for a connection, however fast the machine.
	j.DB.Do(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.05); RETURN NULL; END $$;
		CREATE TRIGGER slow AFTER INSERT ON pgfeed.queue_items EXECUTE FUNCTION slow();
		CREATE TABLE shares AS SELECT id, filler FROM pgfeed.queues`)
	w := first.Watch("work")
	release := j.DB.Hold("SELECT FROM pgfeed.queues WHERE name = 'copy2' FOR UPDATE")
	j.Add(rows)
	eventually(t, "all but the locked queue are filled", func() bool {
		return j.DB.Count("SELECT sum(added) FROM pgfeed.queues") == (queues-1)*rows
	})
	if moved := j.DB.Count("SELECT count(*) FROM (SELECT id, filler FROM pgfeed.queues EXCEPT TABLE shares) moved"); moved > 0 {
		t.Errorf("%d queues have changed hands", moved)
	}
	w.Ack(w.Pull(1).Want("1/1"))
	release()
	first.AwaitDepth("copy2", rows)
}
