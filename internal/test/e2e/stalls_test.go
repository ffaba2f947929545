package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func (j *jobs) doctor() []string {
	return []string{"doctor", "--source", "table", "--database-url", j.db.URL}
}

func TestLockedLogShowsAndStillServesThePast(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	early := s.socket("/stream?from=now")
	cursor := early.expect("subscribed").Cursor
	j.add(2)
	early.expect("change")
	release := j.db.Hold("LOCK pgfeed.changes IN EXCLUSIVE MODE")
	j.add(1)

	doctor := background(t, pgfeed(t, j.doctor()...))
	resumed := follow(s, dialWebSocket, "cursor="+cursor)
	resumed.await(func() error {
		return unless(len(resumed.ledger.Entries) == 2 && resumed.reason != "", "it has no news of the stall")
	})
	if _, page := s.get("/wax/events?cursor=" + resumed.held().Cursor); !strings.Contains(page, `"live":false`) {
		t.Errorf("a page says %s", page)
	}
	if _, status := s.get("/wax/status"); !strings.Contains(status, `"stalled":true`) || !strings.Contains(status, "cannot be numbered") {
		t.Errorf("the status is %s", status)
	}
	s.awaitReadiness(http.StatusServiceUnavailable)
	_ = doctor.Wait(pgtest.Context(t))
	wantLines(t, doctor.Output(), "FAIL +delivery +changes cannot be numbered.*lock")

	release()
	if got := len(resumed.awaitLive().held().Entries); got != 3 || resumed.connects.Load() != 1 {
		t.Errorf("it was live with %d changes, on connection %d", got, resumed.connects.Load())
	}
	s.awaitReadiness(http.StatusOK)
}

func TestStartingServerWaitsOutALock(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	release := j.db.Hold("LOCK pgfeed.log_state")
	address := freeAddress(t)
	server := background(t, pgfeed(t,
		"serve", "--source", "table", "--public", "--database-url", j.db.URL, "--listen", address, "--metrics-listen", "127.0.0.1:0"))
	eventually(t, "it says why it waits", func() bool { return strings.Contains(server.Output(), "waiting for the database") })
	release()
	must(t, server.AwaitHTTP(t.Context(), "http://"+address+"/readyz"))
}

func TestBriefRevokeEndsNoStream(t *testing.T) {
	forEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		db := pgtest.New(t)
		w := worlds[source](t, db, random)
		mustRun(t, "migrate", "--source", source, "--database-url", db.URL)
		grants := []string{"USAGE ON SCHEMA pgfeed", "ALL ON ALL TABLES IN SCHEMA public, pgfeed", "ALL ON ALL FUNCTIONS IN SCHEMA pgfeed"}
		role := db.As(grants...)
		s := serve(t, source, role.URL, cramped...)
		clients := newCrowd(t, source, w, random, s.base())
		clients.grow(0)
		staying := follow(s, dialWebSocket, "from=oldest").awaitLive()

		name := role.Config().ConnConfig.User
		db.Do("REVOKE " + grants[1] + " FROM " + name)
		w.step()
		eventually(t, "reads have failed again and again", func() bool { return s.metric("pgfeed_query_errors_total", `kind="tail"`) >= 3 })
		if status, body := s.get("/wax/events?from=oldest"); status != http.StatusServiceUnavailable || !strings.Contains(body, `"retry":true`) {
			t.Errorf("a newcomer got %d %s", status, body)
		}
		db.Do("GRANT " + grants[1] + " TO " + name)
		clients.verify()
		if staying.connects.Load() != 1 || s.metric("pgfeed_stream_errors_total") != 0 {
			t.Error("a stream has ended")
		}
	})
}

func TestQueueStallStaysWithItsQueue(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	for _, name := range []string{"refused", "locked", "held", "sound"} {
		s.manage(201, "PUT", "/"+name+"?ack_timeout=1h", "")
	}
	j.add(1)
	s.awaitDepth("held", 1)
	for _, name := range []string{"refused", "locked", "sound"} {
		w := s.watch(name)
		w.ack(w.pull(1).want("1/1"))
	}
	j.db.Do(refuseItems + " WHEN (NEW.queue = 1) EXECUTE FUNCTION refuse()")
	release := j.db.Hold("SELECT FROM pgfeed.queues WHERE name = 'locked' FOR UPDATE; SELECT FROM pgfeed.queue_items WHERE queue = 3 FOR UPDATE")
	held := s.watch("held").pull(1)
	s.awaitStall("held", "locked them")
	j.add(1)

	s.awaitStall("refused", "out of disk")
	s.awaitStall("locked", "lock")
	s.awaitMetric(1, "pgfeed_queue_lag", `queue="refused"`)
	stalled := s.watch("refused")
	eventually(t, "a pull says why it gets nothing", func() bool {
		answer, err := stalled.send(`{"type":"pull"}`).receive()
		must(t, err)
		return strings.Contains(string(answer), `"stalled":true`) && !strings.Contains(string(answer), "secret")
	})
	wantLines(t, mustFail(t, "1 of the checks", j.doctor()...), "FAIL +queues .*wax/locked is stalled.*wax/refused is stalled")
	sound := s.watch("sound")
	sound.ack(sound.pull(1).want("2/1"))
	s.awaitNoStall("sound")
	s.awaitReadiness(http.StatusOK)

	release()
	j.db.Do("DROP FUNCTION refuse CASCADE")
	held.want("2/1")
	held.pull(1).want("1/1")
	stalled.pull(1).want("2/1")
	s.watch("locked").pull(1).want("2/1")
	for _, name := range []string{"refused", "locked", "held"} {
		s.awaitNoStall(name)
	}
}

func (j *jobs) awaitLockWaiter(table string) {
	j.t.Helper()
	eventually(j.t, "a statement waits for "+table, func() bool {
		return j.db.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = $1::text::regclass AND database = "+
			"(SELECT oid FROM pg_database WHERE datname = current_database())", table) > 0
	})
}

func TestLeaseBeginsWhenTheWaitForALockEnds(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?ack_timeout=3s", "")
	j.add(1)
	s.awaitDepth("work", 1)
	waiting, other := s.watch("work"), s.watch("work")
	release := j.db.Hold("LOCK pgfeed.queue_items")
	waiting.pull(1)
	// The status needs the same table, and says what it can. By then the pull has waited longer than its lease.
	for began := time.Now(); time.Since(began) < 4*time.Second; {
		s.awaitStall("work", "lock")
	}
	releasedAt := j.db.Count("SELECT extract(epoch FROM clock_timestamp())::bigint")
	release()

	batch := waiting.want("1/1")
	if endsAt := j.db.Count("SELECT extract(epoch FROM leased_until)::bigint FROM pgfeed.queue_items"); endsAt < releasedAt+3 {
		t.Errorf("the lease ends %d s after the lock did", endsAt-releasedAt)
	}
	other.wantNothing()
	waiting.ack(batch)
}

func TestLeaseOutlastsASlowCommit(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?ack_timeout=2s&max_attempts=1", "")
	j.add(1)
	s.awaitDepth("work", 1)
	// A synchronous standby that pauses would do the same.
	j.db.Do(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2.5); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER dawdle AFTER UPDATE ON pgfeed.queue_items INITIALLY DEFERRED FOR EACH ROW
		WHEN (OLD.batch IS NULL) EXECUTE FUNCTION dawdle()`)
	w := s.watch("work")
	w.ack(w.pull(1).want("1/1"))
}

func TestShutdownDoesNotWaitForALock(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work", "")
	w := s.watch("work")
	j.db.Hold("LOCK pgfeed.queue_items")
	w.pull(1)
	j.awaitLockWaiter("pgfeed.queue_items")
	must(t, s.Signal(syscall.SIGTERM))
	w.expect("shutting_down")
	w.close()
	must(t, s.Wait(pgtest.Context(t)))
}

func TestCrashUsesUpNoLastAttempt(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?max_attempts=1&ack_timeout=2s&exclusive=true", "")
	j.add(2)
	s.awaitDepth("work", 2)
	s.watch("work").pull(1).want("1/1")
	s.restart(syscall.SIGKILL)
	s.awaitQueue("work", "has lost its watcher", func(q client.QueueStatus) bool { return q.Watchers == 0 })
	s.watch("work").pull(2).want("1/1 2/1")
}

func TestQuietMementoDatabaseKeepsItsQueue(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.KeepLog = 0
	pass := func(blocks int64) {
		c.Head += blocks
		c.finalise()
	}
	c.pay(1)
	pass(345_600)
	mustRun(t, "migrate", "--source", "memento", "--database-url", c.db.URL)
	s := c.serve(withQueues...)
	s.manage(201, "PUT", "/deposits?accounts=bob", "")
	awaitTip := func() {
		s.awaitQueue("deposits", fmt.Sprint("has reached ", c.Final()), func(q client.QueueStatus) bool { return q.Position == c.Final() })
	}

	must(t, s.End(syscall.SIGTERM))
	pass(4)
	must(t, c.Prune(t.Context(), 1001))
	s.start()
	awaitTip()
	pass(20_000)
	c.pay(1)
	c.finalise()
	s.watch("deposits").pull(9).want("1/1")
}
