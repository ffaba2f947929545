package commands_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func useWAL(t *testing.T, db *pgtest.Database, flags ...string) string {
	return harness.MustRun(t, append([]string{"migrate", "--source", "table", "--capture", "wal", "--database-url", db.URL}, flags...)...)
}

func TestCaptureFromTheWALShowsInEveryCommand(t *testing.T) {
	t.Parallel()
	j := harness.NewJobsIn(t, pgtest.Alone(t, "max_slot_wal_keep_size=-1"))
	command := func(args ...string) []string { return append(args, "--database-url", j.DB.URL) }
	j.DB.Do("CREATE TABLE sums (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
	harness.MustFail(t, "only for --source table", command("migrate", "--source", "memento", "--capture", "wal")...)
	harness.MustFail(t, "--allow-unbounded-wal", command("migrate", "--source", "table", "--capture", "wal")...)
	harness.WantLines(t, useWAL(t, j.DB, "--allow-unbounded-wal"), "The capture is wal")
	harness.WantLines(t, harness.MustRun(t, command("track", "sums")...), "Tracking public.sums; it keeps a trigger, because .*generated column twice")

	// A later migrate keeps the choice.
	harness.MustRun(t, command("migrate", "--source", "table")...)
	s := j.Serve()
	harness.WantLines(t, harness.MustRun(t, command("track", "--list")...), "public.jobs +all +logged from the WAL", "public.sums +all +logged by its trigger, because")
	harness.WantLines(t, harness.MustRun(t, command("doctor", "--source", "table")...), "ok +capture .*this role can read the slot", "warn +slot .*may fill the disk")
	if _, status := s.Get("/wax/status"); gjson.Get(status, "[capture,slot.active,slot.limit_bytes]").Raw != `["wal",true,-1]` || s.Metric("pgfeed_slot_held_bytes") == 0 {
		t.Errorf("the status is %s", status)
	}

	harness.MustRun(t, command("migrate", "--source", "table", "--down")...)
	if left := j.DB.Count("SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)"); left != 0 {
		t.Errorf("%d slots and publications are left", left)
	}
}

func TestAnotherInstanceTakesTheSlotOver(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := harness.NewJobsFromWAL(t)
			first := j.Serve()
			eventually(t, "it reads the slot", func() bool { return strings.Contains(first.Output(), "reading the replication slot") })
			client := j.Serve().Socket("/stream?from=now")
			client.Expect("subscribed")
			j.Add(1)
			client.Expect("change")

			must(t, first.Signal(signal))
			defer func() { _ = first.Signal(syscall.SIGCONT) }()
			for id := 2; id <= 3; id++ {
				if j.Add(1); client.Expect("change").Key["id"] != fmt.Sprint(id) {
					t.Fatalf("change %d is another", id)
				}
				// A reader that thaws must add nothing.
				_ = first.Signal(syscall.SIGCONT)
			}
		})
	}
}

func TestInstanceThatDoesNotReadTheSlotHearsEachCommit(t *testing.T) {
	t.Parallel()
	for _, wake := range []string{"notify", "wal"} {
		t.Run(wake, func(t *testing.T) {
			t.Parallel()
			j := harness.NewJobsIn(t, pgtest.Alone(t, "max_prepared_transactions=1"))
			useWAL(t, j.DB, "--wake", wake)
			first := harness.Serve(t, "table", j.DB.URL, "--public", "--wake", wake)
			eventually(t, "it reads the slot", func() bool { return strings.Contains(first.Output(), "reading the replication slot") })
			// It never polls, so only a wake-up can bring the change.
			second := harness.Serve(t, "table", j.DB.URL, "--public", "--wake", wake, "--poll-interval", "1h")
			second.AwaitMetric(1, "pgfeed_wake_mode", `mode="`+wake+`"`)
			client := second.Socket("/stream?from=now")
			client.Expect("subscribed")
			for range 3 {
				j.Add(1)
				client.Expect("change")
			}
		})
	}
}

func TestOnlyTheSlotNeedsAWayAroundThePooler(t *testing.T) {
	t.Parallel()
	j := harness.NewJobsIn(t, pgtest.Alone(t))
	pooled := harness.ThroughPgBouncer(t, j.DB)
	flags := []string{"--source", "table", "--database-url", pooled, "--slot-url", j.DB.URL}
	harness.MustRun(t, append([]string{"migrate", "--capture", "wal"}, flags...)...)
	harness.WantLines(t, harness.MustRun(t, append([]string{"doctor"}, flags...)...), "ok +capture .*this role can read the slot")
	s := harness.Serve(t, "table", pooled, "--public", "--slot-url", j.DB.URL)
	client := s.Socket("/stream?from=now")
	client.Expect("subscribed")
	j.Add(1)
	client.Expect("change")

	must(t, s.End(syscall.SIGTERM))
	j.Add(1)
	harness.MustRun(t, append([]string{"migrate", "--capture", "triggers"}, flags...)...)
	if head := j.DB.Count("SELECT last_seq FROM pgfeed.log_head()"); head != 2 {
		t.Errorf("the log has %d changes", head)
	}
}
