package queues_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestQueueStallStaysWithItsQueue(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	for _, name := range []string{"refused", "locked", "held", "sound"} {
		s.Manage(201, "PUT", "/"+name+"?ack_timeout=1h", "")
	}
	j.Add(1)
	s.AwaitDepth("held", 1)
	for _, name := range []string{"refused", "locked", "sound"} {
		w := s.Watch(name)
		w.Ack(w.Pull(1).Want("1/1"))
	}
	j.DB.Do(harness.RefuseItems + " WHEN (NEW.queue = 1) EXECUTE FUNCTION refuse()")
	release := j.DB.Hold("SELECT FROM pgfeed.queues WHERE name = 'locked' FOR UPDATE; SELECT FROM pgfeed.queue_items WHERE queue = 3 FOR UPDATE")
	held := s.Watch("held").Pull(1)
	s.AwaitStall("held", "locked them")
	j.Add(1)

	s.AwaitStall("refused", "out of disk")
	s.AwaitStall("locked", "lock")
	s.AwaitMetric(1, "pgfeed_queue_lag", `queue="refused"`)
	stalled := s.Watch("refused")
	eventually(t, "a pull says why it gets nothing", func() bool {
		answer, err := stalled.Send(`{"type":"pull"}`).Receive()
		must(t, err)
		return strings.Contains(string(answer), `"stalled":true`) && !strings.Contains(string(answer), "secret")
	})
	harness.WantLines(t, harness.MustFail(t, "1 of the checks", j.DoctorArgs()...), "FAIL +queues .*wax/locked is stalled.*wax/refused is stalled")
	sound := s.Watch("sound")
	sound.Ack(sound.Pull(1).Want("2/1"))
	s.AwaitNoStall("sound")
	s.AwaitReadiness(http.StatusOK)

	release()
	j.DB.Do("DROP FUNCTION refuse CASCADE")
	held.Want("2/1")
	held.Pull(1).Want("1/1")
	stalled.Pull(1).Want("2/1")
	s.Watch("locked").Pull(1).Want("2/1")
	for _, name := range []string{"refused", "locked", "held"} {
		s.AwaitNoStall(name)
	}
}

func awaitLockWaiter(j *harness.Jobs, table string) {
	j.T.Helper()
	eventually(j.T, "a statement waits for "+table, func() bool {
		return j.DB.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = $1::text::regclass AND database = "+
			"(SELECT oid FROM pg_database WHERE datname = current_database())", table) > 0
	})
}

func TestShutdownDoesNotWaitForALock(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work", "")
	w := s.Watch("work")
	j.DB.Hold("LOCK pgfeed.queue_items")
	w.Pull(1)
	awaitLockWaiter(j, "pgfeed.queue_items")
	must(t, s.Signal(syscall.SIGTERM))
	w.Expect("shutting_down")
	w.Close()
	must(t, s.Wait(pgtest.Context(t)))
}

func TestCrashUsesUpNoLastAttempt(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?max_attempts=1&ack_timeout=2s&exclusive=true", "")
	j.Add(2)
	s.AwaitDepth("work", 2)
	s.Watch("work").Pull(1).Want("1/1")
	s.Restart(syscall.SIGKILL)
	s.AwaitQueue("work", "has lost its watcher", func(q client.QueueStatus) bool { return q.Watchers == 0 })
	s.Watch("work").Pull(2).Want("1/1 2/1")
}
