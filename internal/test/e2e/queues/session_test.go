package queues_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestShutdownTakesAcksAndUsesUpNoAttempt(t *testing.T) {
	overEachWatchTransport(t, func(t *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work?ack_timeout=1h&max_attempts=1", "")
		j.Add(4)
		j.AddLarge()
		j.AwaitItems(5)
		w, notReading := watch("work"), watch("work")
		first, second := w.Pull(1).Want("1/1"), w.Pull(1).Want("2/1")
		w.Pull(2).Want("3/1 4/1")
		notReading.Pull(1)
		j.AwaitLeased(5)

		// At the signal one ack waits for the database, and the other has yet to be read.
		lock, err := j.DB.Begin(t.Context())
		must(t, err)
		defer lock.Rollback(t.Context())
		_, err = lock.Exec(t.Context(), "SELECT FROM pgfeed.queue_items WHERE id = 1 FOR UPDATE")
		must(t, err)
		bystander := s.Socket("/stream")
		w.Tell("ack", first).Tell("ack", second)
		j.AwaitCount("the ack waits", 1, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
		must(t, s.Signal(syscall.SIGTERM))
		bystander.Expect("error")
		must(t, lock.Rollback(t.Context()))

		w.Expect("acked")
		w.Expect("acked")
		w.Expect("shutting_down")
		w.Close()
		patience, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		must(t, s.Wait(patience))
		s.Start()
		watch("work").Pull(9).Want("3/1 4/1 5/1")
	})
}

func TestPeekConsumesNothing(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
	url := s.Base() + "/_queue/work"
	if items, err := client.PeekQueue(t.Context(), url, 1, harness.QueueClient); err != nil || len(items) != 0 {
		t.Errorf("an empty queue has %v, %v", items, err)
	}
	j.Add(120)
	j.AwaitItems(120)
	w := s.Watch("work")
	w.Pull(1).Want("1/1")

	var page harness.QueueMessage
	must(t, json.Unmarshal([]byte(s.Manage(200, "GET", "/work/items", "")), &page))
	if len(page.Items) != 100 {
		t.Errorf("the page has %d items", len(page.Items))
	}
	lines := strings.Split(strings.TrimSpace(harness.MustRun(t, "queue", "peek", url, "--limit", "2", "--queue-token", harness.QueueToken)), "\n")
	if len(lines) != 2 || !strings.HasPrefix(lines[0], `{"id":1,"attempt":1,`) || !strings.HasPrefix(lines[1], `{"id":2,"attempt":0,`) {
		t.Errorf("peek printed %q", lines)
	}
	w.Pull(2).Want("2/1 3/1")

	for _, query := range []string{"limit=0", "limit=10001", "limit=few", "max=1"} {
		s.Manage(400, "GET", "/work/items?"+query, "")
	}
	s.Manage(404, "GET", "/nothing/items", "")
	if status, _ := s.Get("/wax/_queue/work/items"); status != http.StatusUnauthorized {
		t.Errorf("without the token it got %d", status)
	}
}

func overEachWatchTransport(t *testing.T, test func(t *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker)) {
	t.Parallel()
	for name, watch := range harness.WatchTransports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := harness.NewJobs(t)
			s := j.Serve()
			test(t, j, s, func(queue string) *harness.Worker { return watch(s, queue) })
		})
	}
}
