package forward_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestWebhookWithARealQueue(t *testing.T) {
	t.Parallel()

	// With one attempt for each item, any that the outage used up would park its item.
	withRealQueue(t, "an outage uses up no attempt", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		j.Add(40)
		s.Fill("work", "tables=jobs&max_attempts=1&exclusive=true", 40)
		e := harness.NewWebhook(t)
		f := startForwarder(s, "work", e.URL(), limits{})
		f.AwaitOutage("connection refused")
		e.Set(harness.Answering(503))
		f.AwaitOutage("503")
		e.Set(harness.Answering(200))
		s.AwaitDepth("work", 0)
		if taken := e.Jobs(harness.IsTaken); len(taken) != 40 || !slices.IsSorted(taken) {
			t.Errorf("the endpoint took %v", taken)
		}
		if f.Metric("destination_up") != 1 || f.Metric("failed_total", `counted="true"`) != 0 {
			t.Error("the metrics are wrong after the outage")
		}
	})

	// The real queue offers retries before other items, which is what could starve those.
	withRealQueue(t, "items get past many that are unavailable", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		const bad, good = 100, 20
		j.Add(bad + good)
		var endpoints []*harness.Webhook
		for name, settings := range map[string]string{"plain": "", "grouped": "group_by=key"} {
			s.Fill(name, "tables=jobs&max_attempts=1&"+settings, bad+good)
			e := harness.NewWebhook(t)
			e.Set(func(_ context.Context, _ http.Header, item client.Item) int {
				if harness.JobOf(item) <= bad {
					return 404
				}
				return 200
			})
			startForwarder(s, name, e.URL(), limits{})
			endpoints = append(endpoints, e)
		}
		for _, e := range endpoints {
			e.AwaitTaken(good)
		}
		s.AwaitDepth("plain", bad)
		s.AwaitDepth("grouped", bad)
	})

	withRealQueue(t, "it shows that its queue is stalled or away", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Fill("work", "tables=jobs&group_by=body", 0)
		j.DB.Do("ALTER TABLE jobs RENAME body TO note")
		j.DB.Do("INSERT INTO jobs VALUES (1, 'a')")
		s.AwaitQueue("work", "is stalled", func(q client.QueueStatus) bool { return q.Stalled })
		e := harness.NewWebhook(t)
		e.Set(harness.Answering(200))
		f := startForwarder(s, "work", e.URL(), limits{})
		eventually(t, "it reports the stall", func() bool { return strings.Contains(f.Log(), "group_by") && f.Metric("queue_up") == 0 })
		s.Manage(200, "PATCH", "/work?group_by=key", "")
		f.AwaitMetric("queue_up", 1)
		if s.Stop(); strings.HasSuffix(t.Name(), "/inside") {
			j.DB.Do("DELETE FROM pgfeed.queues")
		}
		f.AwaitMetric("queue_up", 0)
	})

	withRealQueue(t, "a rejected item is parked with its reason and its group goes on", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		const jobs, poison = 12, 3
		j.DB.Do("INSERT INTO jobs SELECT n, n % 3 FROM generate_series(1, $1::int) n", jobs)
		for _, q := range []struct {
			name, settings, reason string
			attempts               int
			answer                 func(context.Context, http.Header, client.Item) int
		}{
			{"grouped", "group_by=body", "500", 10, harness.Answering(500)},
			{"exclusive", "exclusive=true", "422", 2, harness.Answering(422)},
			{"plain", "ack_timeout=2s", "timed out", 1, harness.Hanging},
		} {
			s.Fill(q.name, fmt.Sprintf("tables=jobs&backoff=10ms&max_attempts=%d&%s", q.attempts, q.settings), jobs)
			e := harness.NewWebhook(t)
			e.Set(func(ctx context.Context, header http.Header, item client.Item) int {
				if harness.JobOf(item) == poison {
					return q.answer(ctx, header, item)
				}
				return 200
			})
			startForwarder(s, q.name, e.URL(), limits{timeout: 3 * time.Second})
			s.AwaitOnlyParked(t, q.name, poison, q.reason)
			sent := e.Jobs(func(harness.Post) bool { return true })
			if len(sent) != jobs-1+q.attempts || q.name == "exclusive" && !slices.IsSorted(sent) {
				t.Errorf("the queue %q sent %v, want the poison %d times and the others once", q.name, sent, q.attempts)
			}
		}
	})

	withRealQueue(t, "a failed item waits for its delay", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		j.Add(3)
		s.Fill("work", "", 3)
		e := harness.NewWebhook(t)
		e.Set(func(_ context.Context, header http.Header, item client.Item) int {
			if harness.JobOf(item) == 1 {
				header.Set("Retry-After", "500")
				return 429
			}
			return map[int]int{2: 400, 3: 200}[harness.JobOf(item)]
		})
		startForwarder(s, "work", e.URL(), limits{concurrency: 1})
		e.AwaitTaken(1)
		// The queue has no back-off of its own.
		s.AwaitQueue("work", "delays both failed items", func(q client.QueueStatus) bool { return q.Depth == 2 && q.Delayed == 2 })
		if j.DB.Count("SELECT count(*) FROM pgfeed.queue_items WHERE id = 1 AND attempts = 0 AND leased_until > now() + '400s'") != 1 {
			t.Error("the item that got Retry-After does not wait for it, or has used up an attempt")
		}
	})
}
