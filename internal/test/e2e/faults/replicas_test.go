package faults_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestLaggingReplicaIsNeverTakenForTheEnd(t *testing.T) {
	harness.ForEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		primary := pgtest.Own(t)
		db := pgtest.NewIn(t, primary)
		w := harness.Worlds[source](t, db, random)
		harness.TakeSteps(w, 40)
		// The table source's changes reach its log only while a server runs.
		harness.Follow(harness.Serve(t, source, db.URL, "--public"), harness.DialPages, "from=now").AwaitSubscribed().Stop()
		standby := pgtest.Standby(t, primary)
		replica := db.On(standby)
		db.AwaitReplay(replica)
		replica.Do("SELECT pg_wal_replay_pause()")
		// An indexer's cursor can be checked only on a replica that has its final block.
		harness.TakeSteps(w, cmp.Or(map[string]int{"shovel": 2, "subsquid": 2}[source], 40))

		s := harness.Serve(t, source, db.URL, append(harness.SmallLimits, "--history-url", replica.URL)...)
		clients := harness.NewClients(t, source, w, random, s.Base())
		clients.AddOnEachTransport(0.1)
		oldest := harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitLive()
		if s.Metric("pgfeed_replica_reads_total") == 0 || oldest.Held().Complete < s.Status().Final {
			t.Errorf("the replica was not read, or the stream is live at %d", oldest.Held().Complete)
		}
		standby.Crash()
		clients.AddOnEachTransport(0)
		clients.Verify()
	})
}

func TestChainIsServedWhollyFromAStandby(t *testing.T) {
	harness.ForEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		primary := pgtest.Own(t)
		db := pgtest.NewIn(t, primary)
		w := harness.Worlds[source](t, db, random)
		replica := db.On(pgtest.Standby(t, primary))
		if source == "table" {
			harness.MustFail(t, "connect to the primary", "doctor", "--source", source, "--database-url", replica.URL)
			return
		}
		ahead, behind := harness.Serve(t, source, db.URL, harness.SmallLimits...), harness.Serve(t, source, replica.URL, append(harness.SmallLimits, "--cursor-wait", "300ms")...)
		behind.WantPolling("the database is a standby")
		clients := harness.NewClients(t, source, w, random, ahead.Base(), behind.Base())
		clients.AddOnEachTransport(0.2)
		harness.TakeSteps(w, 30)

		// A pause in the midst of the writer's DDL would keep its locks.
		db.AwaitReplay(replica)
		replica.Do("SELECT pg_wal_replay_pause()")
		harness.TakeSteps(w, 30)
		w.Settle()
		early := behind.Socket("/stream?cursor=" + ahead.Socket("/stream?from=now").Expect("subscribed").Cursor)
		early.Expect("subscribed")
		if refusal := early.Expect("error"); refusal.Code != "unavailable" || !refusal.Retry {
			t.Errorf("a cursor that is ahead got %+v", refusal)
		}
		replica.Do("SELECT pg_wal_replay_resume()")
		harness.TakeSteps(w, 10)
		clients.Verify()
	})
}

func TestStandbyShowsThatNobodyNumbersItsTables(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	j := harness.NewJobsIn(t, pgtest.NewIn(t, primary))
	first := j.Serve()
	harness.Follow(first, harness.DialWebSocket, "from=now").AwaitLive()
	_ = first.End(os.Kill)
	s := harness.Serve(t, "table", j.DB.On(pgtest.Standby(t, primary)).URL, "--public")
	client := harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitLive()
	j.Add(1)
	client.Await(func() error {
		return harness.ErrorUnless(!client.Live && client.Reason != "", "it has no news of the stall")
	})
	s.AwaitReadiness(http.StatusServiceUnavailable)

	j.Serve()
	client.Await(func() error {
		return harness.ErrorUnless(client.Live && len(client.Ledger.Entries) == 1, "the change has not come")
	})
	s.AwaitReadiness(http.StatusOK)
}

func TestEverythingWorksThroughTransactionPooling(t *testing.T) {
	harness.ForEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		db := pgtest.New(t)
		w, pooled := harness.Worlds[source](t, db, random), harness.ThroughPgBouncer(t, db)
		harness.MustRun(t, "migrate", "--source", source, "--database-url", pooled)
		if db.Count("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())") != 0 {
			t.Error("migrate has left a lock with the pooler")
		}
		s := harness.Serve(t, source, pooled, append(harness.SmallLimits, harness.WithQueues...)...)
		eventually(t, "it has tried to listen", func() bool { return strings.Count(s.Output(), "polling for commits") == 2 })
		s.WantPolling("name=wax reason=\"a test notification never arrived")

		s.Manage(201, "PUT", "/work?from=oldest", "")
		clients := harness.NewClients(t, source, w, random, s.Base())
		clients.AddOnEachTransport(0.1)
		harness.TakeSteps(w, 40)
		clients.Verify()
		worker := s.Watch("work")
		worker.Ack(worker.Pull(1).Want("1/1"))
		if strings.Contains(s.Output(), "failed") {
			t.Error("a statement failed")
		}

		// The doctor waits for notifications, while these would be polling.
		clients.Stop()
		must(t, s.End(syscall.SIGTERM))
		harness.WantLines(t, harness.MustRun(t, "doctor", "--source", source, "--database-url", pooled), "warn +notification.*so a server polls")
		harness.MustFail(t, "PgBouncer", "doctor", "--source", source, "--database-url", pooled, "--wake", "notify")
	})
}

// The standby is cut off early, so its promotion takes back changes that clients have had.
func TestFailoverThatLosesCommitsIsNeverCrossedInSilence(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	j := harness.NewJobsIn(t, pgtest.NewIn(t, primary))
	standby := pgtest.Standby(t, primary)
	replica := j.DB.On(standby)
	hosts := fmt.Sprintf(":%d,127.0.0.1:%d/", primary.Port, standby.Port)
	s := harness.Serve(t, "table", strings.Replace(j.DB.URL, fmt.Sprintf(":%d/", primary.Port), hosts, 1)+"&target_session_attrs=read-write",
		append(harness.WithQueues, "--public")...)
	s.Manage(201, "PUT", "/work", "")
	worker, quick, stalled := s.Watch("work"), harness.Follow(s, harness.DialWebSocket, "from=now").AwaitSubscribed(), harness.Follow(s, harness.DialWebSocket, "from=now").AwaitSubscribed()
	s.AwaitMetric(3, "pgfeed_subscribers", `tier="buffer"`)
	j.DB.AwaitReplay(replica)
	replica.Do("ALTER SYSTEM SET primary_conninfo = ''")
	replica.Do("SELECT pg_reload_conf()")
	eventually(t, "the standby is cut off", func() bool { return j.DB.Count("SELECT count(*) FROM pg_stat_replication") == 0 })

	resume := stalled.Stall()
	j.Add(1)
	worker.Ack(worker.Pull(1).Want("1/1"))
	j.DB.Do("INSERT INTO jobs VALUES (2, repeat('x', 12000000))")
	worker.Ack(worker.Pull(1).Want("2/1"))
	worker.WantNothing()
	primary.Crash()
	replica.Promote()
	quick.AwaitRefusal("generation_changed")

	newcomer := harness.Follow(s, harness.DialWebSocket, "from=now").AwaitSubscribed()
	eventually(t, "the tail has started again", func() bool { return s.Metric("pgfeed_subscribers", `tier="buffer"`) >= 2 })
	replica.Do("INSERT INTO jobs VALUES (101), (102), (103)")
	newcomer.Await(func() error {
		return harness.ErrorUnless(len(newcomer.Ledger.Entries) == 3, "the new changes have not come")
	})
	resume()
	stalled.AwaitRefusal("generation_changed")
	// The standby's last heartbeat may be old enough for the first watcher to be told to watch again.
	if items := s.Watch("work").Pull(9).Expect("items").Items; items[0].Key["id"] != "101" {
		t.Errorf("the queue went on with %v", items[0].Key)
	}
}
