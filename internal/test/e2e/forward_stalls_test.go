package e2e

import (
	"context"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
)

func (f *forwarder) awaitMetric(name string, want float64) {
	f.t.Helper()
	eventually(f.t, "the forwarder's "+name+" changes", func() bool { return f.metric(name) == want })
}

// The real queue offers retries before other items, which is what could starve those.
func TestItemsGetPastManyThatAreUnavailable(t *testing.T) {
	t.Parallel()
	const bad, good = 100, 20
	_, s := withJobs(t, bad+good)
	var endpoints []*endpoint
	for name, settings := range map[string]string{"plain": "", "grouped": "group_by=key"} {
		s.fill(name, "tables=jobs&max_attempts=1&"+settings, bad+good)
		e := newEndpoint(t)
		e.set(func(_ context.Context, _ http.Header, item client.Item) int {
			if jobOf(item) <= bad {
				return 404
			}
			return 200
		})
		e.forwardFrom(s, name)
		endpoints = append(endpoints, e)
	}
	for _, e := range endpoints {
		e.awaitTaken(good)
	}
	s.awaitDepth("plain", bad)
	s.awaitDepth("grouped", bad)
}

func TestForwarderShowsThatItsQueueIsStalledOrAway(t *testing.T) {
	t.Parallel()
	j, s := withJobs(t, 0)
	s.fill("work", "tables=jobs&group_by=body", 0)
	j.db.Do("ALTER TABLE jobs RENAME body TO note")
	j.db.Do("INSERT INTO jobs VALUES (1, 'a')")
	s.awaitQueue("work", "is stalled", func(q client.QueueStatus) bool { return q.Stalled })
	e := newEndpoint(t)
	e.set(answering(200))
	f := e.forwardFrom(s, "work")
	eventually(t, "it reports the stall", func() bool { return strings.Contains(f.Output(), "group_by") && f.metric("queue_up") == 0 })
	s.manage(200, "PATCH", "/work?group_by=key", "")
	f.awaitMetric("queue_up", 1)
	must(t, s.End(syscall.SIGTERM))
	f.awaitMetric("queue_up", 0)
	s.start()
}
