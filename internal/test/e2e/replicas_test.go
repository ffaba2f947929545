package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func forEachWorld(t *testing.T, test func(t *testing.T, source string, random *rand.Rand)) {
	t.Parallel()
	for source := range worlds {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			test(t, source, rand.New(rand.NewPCG(7, 7)))
		})
	}
}

func steps(w world, count int) {
	for range count {
		w.step()
	}
}

func (s *server) wantPolling(reason string) {
	s.t.Helper()
	s.awaitMetric(1, "pgfeed_wake_mode", `mode="poll"`)
	if s.status().Wake != "poll" || strings.Count(s.Output(), reason) != 1 {
		s.t.Errorf("it should poll, and say once that %s:\n%s", reason, s.Output())
	}
}

func TestLaggingReplicaIsNeverTakenForTheEnd(t *testing.T) {
	forEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		primary := pgtest.Own(t)
		db := pgtest.NewIn(t, primary)
		w := worlds[source](t, db, random)
		steps(w, 40)
		// The table source's changes reach its log only while a server runs.
		follow(serve(t, source, db.URL, "--public"), dialPages, "from=now").subscribed().stop()
		standby := pgtest.Standby(t, primary)
		replica := db.On(standby)
		db.AwaitReplay(replica)
		replica.Do("SELECT pg_wal_replay_pause()")
		// An indexer's cursor can be checked only on a replica that has its final block.
		steps(w, cmp.Or(map[string]int{"shovel": 2, "subsquid": 2}[source], 40))

		s := serve(t, source, db.URL, append(cramped, "--history-url", replica.URL)...)
		clients := newCrowd(t, source, w, random, s.base())
		clients.grow(0.1)
		oldest := follow(s, dialWebSocket, "from=oldest").awaitLive()
		if s.metric("pgfeed_replica_reads_total") == 0 || oldest.held().Complete < s.status().Final {
			t.Errorf("the replica was not read, or the stream is live at %d", oldest.held().Complete)
		}
		standby.Crash()
		clients.grow(0)
		clients.verify()
	})
}

func TestChainIsServedWhollyFromAStandby(t *testing.T) {
	forEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		primary := pgtest.Own(t)
		db := pgtest.NewIn(t, primary)
		w := worlds[source](t, db, random)
		replica := db.On(pgtest.Standby(t, primary))
		if source == "table" {
			mustFail(t, "connect to the primary", "doctor", "--source", source, "--database-url", replica.URL)
			return
		}
		ahead, behind := serve(t, source, db.URL, cramped...), serve(t, source, replica.URL, append(cramped, "--cursor-wait", "300ms")...)
		behind.wantPolling("the database is a standby")
		clients := newCrowd(t, source, w, random, ahead.base(), behind.base())
		clients.grow(0.2)
		steps(w, 30)

		// A pause in the midst of the writer's DDL would keep its locks.
		db.AwaitReplay(replica)
		replica.Do("SELECT pg_wal_replay_pause()")
		steps(w, 30)
		w.settle()
		early := behind.socket("/stream?cursor=" + ahead.socket("/stream?from=now").expect("subscribed").Cursor)
		early.expect("subscribed")
		if refusal := early.expect("error"); refusal.Code != "unavailable" || !refusal.Retry {
			t.Errorf("a cursor that is ahead got %+v", refusal)
		}
		replica.Do("SELECT pg_wal_replay_resume()")
		steps(w, 10)
		clients.verify()
	})
}

func TestStandbyShowsThatNobodyNumbersItsTables(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	j := newJobsIn(t, pgtest.NewIn(t, primary))
	s := serve(t, "table", j.db.On(pgtest.Standby(t, primary)).URL, "--public")
	client := follow(s, dialWebSocket, "from=oldest").awaitLive()
	j.add(1)
	client.await(func() error { return unless(!client.live && client.reason != "", "it has no news of the stall") })
	s.awaitReadiness(http.StatusServiceUnavailable)

	j.serve()
	client.await(func() error { return unless(client.live && len(client.ledger.Entries) == 1, "the change has not come") })
	s.awaitReadiness(http.StatusOK)
}

// throughPgBouncer returns the database's URL by way of transaction pooling over a few backends.
func throughPgBouncer(t *testing.T, db *pgtest.Database) string {
	address, target := freeAddress(t), db.Config().ConnConfig
	_, port, _ := net.SplitHostPort(address)
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `[databases]
pooled = host=127.0.0.1 port=%d dbname=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, target.Port, target.Database, target.User, target.Password, port), 0o600))
	args := []string{path}
	if os.Geteuid() == 0 {
		args = append(args, "--user=nobody")
	}
	bouncer := background(t, exec.CommandContext(context.Background(), needProgram(t, "pgbouncer"), args...))
	eventually(t, "PgBouncer is up", func() bool { return strings.Contains(bouncer.Output(), "process up") })
	return "postgres://anyone@" + address + "/pooled?sslmode=disable"
}

func TestEverythingWorksThroughTransactionPooling(t *testing.T) {
	forEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		db := pgtest.New(t)
		w, pooled := worlds[source](t, db, random), throughPgBouncer(t, db)
		mustRun(t, "migrate", "--source", source, "--database-url", pooled)
		if db.Count("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())") != 0 {
			t.Error("migrate has left a lock with the pooler")
		}
		s := serve(t, source, pooled, append(cramped, withQueues...)...)
		eventually(t, "it has tried to listen", func() bool { return strings.Count(s.Output(), "polling for commits") == 2 })
		s.wantPolling("name=wax reason=\"a test notification never arrived")

		s.manage(201, "PUT", "/work?from=oldest", "")
		clients := newCrowd(t, source, w, random, s.base())
		clients.grow(0.1)
		steps(w, 40)
		clients.verify()
		worker := s.watch("work")
		worker.ack(worker.pull(1).want("1/1"))
		if strings.Contains(s.Output(), "failed") {
			t.Error("a statement failed")
		}
		wantLines(t, mustRun(t, "doctor", "--source", source, "--database-url", pooled), "warn +notification.*so a server polls")
		mustFail(t, "PgBouncer", "doctor", "--source", source, "--database-url", pooled, "--wake", "notify")
	})
}

// The standby is cut off early, so its promotion takes back changes that clients have had.
func TestFailoverThatLosesCommitsIsNeverCrossedInSilence(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	j := newJobsIn(t, pgtest.NewIn(t, primary))
	standby := pgtest.Standby(t, primary)
	replica := j.db.On(standby)
	hosts := fmt.Sprintf(":%d,127.0.0.1:%d/", primary.Port, standby.Port)
	s := serve(t, "table", strings.Replace(j.db.URL, fmt.Sprintf(":%d/", primary.Port), hosts, 1)+"&target_session_attrs=read-write",
		append(withQueues, "--public")...)
	s.manage(201, "PUT", "/work", "")
	worker, quick, stalled := s.watch("work"), follow(s, dialWebSocket, "from=now").subscribed(), follow(s, dialWebSocket, "from=now").subscribed()
	s.awaitMetric(3, "pgfeed_subscribers", `tier="buffer"`)
	j.db.AwaitReplay(replica)
	replica.Do("ALTER SYSTEM SET primary_conninfo = ''")
	replica.Do("SELECT pg_reload_conf()")
	eventually(t, "the standby is cut off", func() bool { return j.db.Count("SELECT count(*) FROM pg_stat_replication") == 0 })

	resume := stalled.stall()
	j.add(1)
	worker.ack(worker.pull(1).want("1/1"))
	j.db.Do("INSERT INTO jobs VALUES (2, repeat('x', 12000000))")
	worker.ack(worker.pull(1).want("2/1"))
	worker.wantNothing()
	primary.Crash()
	replica.Do("SELECT pg_promote()")
	quick.refused("generation_changed")

	newcomer := follow(s, dialWebSocket, "from=now").subscribed()
	eventually(t, "the tail has started again", func() bool { return s.metric("pgfeed_subscribers", `tier="buffer"`) >= 2 })
	replica.Do("INSERT INTO jobs VALUES (101), (102), (103)")
	newcomer.await(func() error { return unless(len(newcomer.ledger.Entries) == 3, "the new changes have not come") })
	resume()
	stalled.refused("generation_changed")
	// The standby's last heartbeat may be old enough for the first watcher to be told to watch again.
	if items := s.watch("work").pull(9).expect("items").Items; items[0].Key["id"] != "101" {
		t.Errorf("the queue went on with %v", items[0].Key)
	}
}
