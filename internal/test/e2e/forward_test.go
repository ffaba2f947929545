package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// withJobs returns a server whose table has so many jobs, for queues that start from the oldest.
func withJobs(t *testing.T, count int) (*jobs, *server) {
	j := newJobs(t)
	s := j.serve()
	j.add(count)
	return j, s
}

func (s *server) fill(queue, settings string, depth int64) {
	s.t.Helper()
	s.manage(201, "PUT", "/"+queue+"?from=oldest&"+settings, "")
	s.awaitDepth(queue, depth)
}

func hanging(ctx context.Context, _ http.Header, _ client.Item) int {
	<-ctx.Done()
	return http.StatusGatewayTimeout
}

// With one attempt for each item, any that the outage used up would park its item.
func TestOutageOfAWebhookUsesUpNoAttempt(t *testing.T) {
	t.Parallel()
	_, s := withJobs(t, 40)
	s.fill("work", "tables=jobs&max_attempts=1&exclusive=true", 40)
	e := newEndpoint(t)
	f := e.forwardFrom(s, "work")
	f.awaitOutage("connection refused")
	e.set(answering(503))
	f.awaitOutage("503")
	e.set(answering(200))
	s.awaitDepth("work", 0)
	if taken := e.jobs(isTaken); len(taken) != 40 || !slices.IsSorted(taken) {
		t.Errorf("the endpoint took %v", taken)
	}
	if f.metric("destination_up") != 1 || f.metric("failed_total", `counted="true"`) != 0 {
		t.Error("the metrics are wrong after the outage")
	}
}

func TestRejectedItemIsParkedWithItsReasonAndItsGroupGoesOn(t *testing.T) {
	t.Parallel()
	const jobs, poison = 12, 3
	j, s := withJobs(t, 0)
	j.db.Do("INSERT INTO jobs SELECT n, n % 3 FROM generate_series(1, $1::int) n", jobs)
	for _, q := range []struct {
		name, settings, reason string
		attempts               int
		answer                 func(context.Context, http.Header, client.Item) int
	}{
		{"grouped", "group_by=body", "500", 10, answering(500)},
		{"exclusive", "exclusive=true", "422", 2, answering(422)},
		{"plain", "ack_timeout=2s", "timed out", 1, hanging},
	} {
		s.fill(q.name, fmt.Sprintf("tables=jobs&backoff=10ms&max_attempts=%d&%s", q.attempts, q.settings), jobs)
		e := newEndpoint(t)
		e.set(func(ctx context.Context, header http.Header, item client.Item) int {
			if jobOf(item) == poison {
				return q.answer(ctx, header, item)
			}
			return 200
		})
		e.forwardFrom(s, q.name, "--timeout", "3s")
		s.awaitOnlyParked(t, q.name, poison, q.reason)
		sent := e.jobs(func(post) bool { return true })
		if len(sent) != jobs-1+q.attempts || q.name == "exclusive" && !slices.IsSorted(sent) {
			t.Errorf("the queue %q sent %v, want the poison %d times and the others once", q.name, sent, q.attempts)
		}
	}
}

func TestFailedItemWaitsForItsDelay(t *testing.T) {
	t.Parallel()
	j, s := withJobs(t, 3)
	s.fill("work", "", 3)
	e := newEndpoint(t)
	e.set(func(_ context.Context, header http.Header, item client.Item) int {
		if jobOf(item) == 1 {
			header.Set("Retry-After", "500")
			return 429
		}
		return map[int]int{2: 400, 3: 200}[jobOf(item)]
	})
	e.forwardFrom(s, "work", "--concurrency", "1")
	e.awaitTaken(1)
	// The queue has no back-off of its own.
	s.awaitQueue("work", "delays both failed items", func(q client.QueueStatus) bool { return q.Depth == 2 && q.Delayed == 2 })
	if j.db.Count("SELECT count(*) FROM pgfeed.queue_items WHERE id = 1 AND attempts = 0 AND leased_until > now() + '400s'") != 1 {
		t.Error("the item that got Retry-After does not wait for it, or has used up an attempt")
	}
}

func TestStoppedForwarderFinishesOrGivesBack(t *testing.T) {
	t.Parallel()
	_, s := withJobs(t, 2)
	s.fill("work", "max_attempts=1", 2)
	e, stopped := newEndpoint(t), make(chan struct{})
	e.set(func(ctx context.Context, header http.Header, item client.Item) int {
		if jobOf(item) == 2 {
			return hanging(ctx, header, item)
		}
		select {
		case <-stopped:
		case <-ctx.Done():
		}
		return 200
	})
	f := e.forwardFrom(s, "work", "--timeout", "1h")
	eventually(t, "both items are in flight", func() bool { return len(e.received()) == 2 })
	must(t, f.Signal(syscall.SIGTERM))
	eventually(t, "it is stopping", func() bool { return strings.Contains(f.Output(), "stopping") })
	close(stopped)
	must(t, f.Wait(pgtest.Context(t)))
	s.watch("work").pull(10).want("2/1")
}

func TestForwarderFollowsItsQueueIntoStrictOrder(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := serve(t, "table", j.db.URL, append(withQueues, "--public", "--max-batch", "7")...)
	s.manage(201, "PUT", "/work", "")
	e := newEndpoint(t)
	e.set(answering(200))
	forwarders := []*forwarder{e.forwardFrom(s, "work"), e.forwardFrom(s, "work")}
	s.awaitQueue("work", "has all its watchers", func(q client.QueueStatus) bool { return q.Watchers == 32 })
	s.manage(200, "PATCH", "/work?exclusive=true", "")
	standby := -1
	eventually(t, "one stands by, and the other watches", func() bool {
		standby = slices.IndexFunc(forwarders, func(f *forwarder) bool { return strings.Contains(f.Output(), "standing by") })
		return standby >= 0 && strings.Contains(forwarders[1-standby].Output(), "exclusive=true")
	})
	j.add(50)
	e.awaitTaken(50)
	must(t, forwarders[1-standby].End(syscall.SIGTERM))
	j.add(50)
	e.awaitTaken(100)
	if taken := e.jobs(isTaken); len(taken) != 100 || !slices.IsSorted(taken) {
		t.Errorf("the endpoint took %v", taken)
	}
}

func TestEventHasOneIDInEveryQueue(t *testing.T) {
	t.Parallel()
	j, s := withJobs(t, 0)
	const subscription = "?tables=jobs&include=schema,resets"
	s.manage(201, "PUT", "/live"+subscription+"&exclusive=true", "")
	// The first and last changes of schema have the same columns.
	statements := []string{
		"INSERT INTO jobs VALUES (1)", "ALTER TABLE jobs ADD extra int", "ALTER TABLE jobs DROP extra", "ALTER TABLE jobs ADD extra int",
		"TRUNCATE jobs", "TRUNCATE jobs", "INSERT INTO jobs VALUES (1)", "UPDATE jobs SET extra = 1", "INSERT INTO jobs VALUES (2)",
	}
	for i, statement := range statements {
		j.db.Do(statement)
		s.awaitDepth("live", int64(i+1))
	}
	s.manage(201, "PUT", "/anew"+subscription+",old&from=oldest&group_by=key", "")
	s.manage(201, "PUT", "/snapshot"+subscription+"&from=snapshot", "")

	// The endpoint knows only the second of the secrets that the forwarder has.
	rotated := "whsec_" + strings.Repeat("hushnewer", 4)
	secretFile := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secretFile, []byte(rotated+"\r\n"), 0o600))
	idsOf := func(queue string, count int) (ids []string) {
		e := newEndpoint(t)
		e.secret = rotated
		e.set(answering(200))
		e.forwardFrom(s, queue, "--secret", "@"+secretFile)
		eventually(t, fmt.Sprint(queue, " has sent ", count), func() bool { return len(e.received()) == count })
		for _, p := range e.received() {
			ids = append(ids, p.webhookID)
		}
		return slices.Sorted(slices.Values(ids))
	}
	live, anew, snapshot := idsOf("live", len(statements)), idsOf("anew", len(statements)), idsOf("snapshot", 2)
	if !slices.Equal(live, anew) {
		t.Errorf("the ids were %v, and then %v", live, anew)
	}
	if all := slices.Compact(slices.Sorted(slices.Values(append(live, snapshot...)))); len(all) != len(statements)+2 {
		t.Errorf("some events share an id: %v and %v", live, snapshot)
	}
}

func TestForwarderExplainsWhatItCannotMend(t *testing.T) {
	t.Parallel()
	_, s := withJobs(t, 0)
	s.manage(201, "PUT", "/work", "")
	queue, destination := s.base()+"/_queue/work", newEndpoint(t).url()
	for mentions, arguments := range map[string][]string{
		"unauthorized":       {queue, destination, "--token", "hush"},
		"not_found":          {queue + "s", destination, "--token", queueToken},
		"must name a queue":  {s.base(), destination},
		"comes first":        {destination, "http://" + queue},
		"more arguments":     {queue, "--secret", webhookSecret, webhookSecret, destination},
		"Base64":             {queue, destination, "--secret", "hush!"},
		"--client-key takes": {queue, destination, "--client-cert", os.DevNull, "--client-key", "-----BEGIN PRIVATE KEY-----\nhush"},
		"--nats-creds takes": {queue, destination, "--nats-creds=-----BEGIN NATS USER JWT-----\nhush"},
		"--compression must": {queue, "kafka://" + freeAddress(t) + "/hush", "--compression", "brotli"},
		"--ca-cert":          {queue, destination, "--ca-cert", os.DevNull},
	} {
		if output := mustFail(t, mentions, append([]string{"queue", "forward"}, arguments...)...); strings.Contains(output, "hush") {
			t.Errorf("a secret is shown: %s", output)
		}
	}
}
