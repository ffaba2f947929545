package queues_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestEveryItemIsForwardedInOrderUnderFaults(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		j, e := harness.NewJobs(t), harness.NewWebhook(t)
		instances := []*harness.Server{j.Serve(), j.Serve()}
		// A kill costs the items in flight an attempt, so the limit is above what the faults can add up to.
		instances[0].Manage(201, "PUT", "/work?tables=jobs&group_by=body&backoff=10ms..50ms&max_attempts=10&ack_timeout=2s", "")
		startForwarder := func(i int) *harness.Forwarder {
			return e.ForwardFrom(instances[i], "work", "--timeout", "1s", "--concurrency", "8")
		}
		forwarders := []*harness.Forwarder{startForwarder(0), startForwarder(1)}
		add := func(count int) {
			j.DB.Do("INSERT INTO jobs SELECT n, abs(hashint4(n + $3)) % 20 FROM generate_series($1::int + 1, $1::int + $2::int) n", j.Last, count, random.IntN(1000))
			j.Last += count
		}

		poison, answers := 1+random.IntN(100), newFaultyAnswers(random)
		turns := []func(context.Context, http.Header, client.Item) int{nil, harness.Answering(503), harness.Answering(404), answers.slow(poison), answers.flaky(poison), answers.flaky(poison)}
		kills := []func(){
			func() { instances[0].Restart(syscall.SIGKILL) },
			func() { instances[1].Restart(syscall.SIGKILL) },
			func() { _ = forwarders[0].End(syscall.SIGKILL); forwarders[0] = startForwarder(0) },
			func() { _ = forwarders[1].End(syscall.SIGKILL); forwarders[1] = startForwarder(1) },
			func() { must(t, forwarders[0].End(syscall.SIGTERM)); forwarders[0] = startForwarder(0) },
			func() { instances[1].Restart(syscall.SIGTERM) },
		}
		killOrder := random.Perm(len(kills))
		for round, turn := range random.Perm(len(turns)) {
			e.Set(turns[turn])
			sent := len(e.Received())
			add(100 + random.IntN(50))
			if isOutage := turn < 3; isOutage {
				eventually(t, "a forwarder notices the outage", func() bool {
					return forwarders[0].Metric("destination_up") == 0 || forwarders[1].Metric("destination_up") == 0
				})
			} else {
				eventually(t, "items are in flight", func() bool { return len(e.Received()) > sent+60 })
			}
			kills[killOrder[round]]()
			if turn < 3 {
				e.Set(failing(poison))
			}
			taken := len(e.Jobs(harness.IsTaken))
			add(20)
			eventually(t, "items arrive again", func() bool { return len(e.Jobs(harness.IsTaken)) > taken+10 })
		}
		e.Set(failing(poison))
		e.AwaitTaken(j.Last - 1)
		instances[0].AwaitOnlyParked(t, "work", poison, "the webhook answered 500")
		auditForwarded(t, e.Received(), j.Last, poison)
	})
}

// faultyAnswers are ways for a webhook to fail. Each fails a job at most twice.
type faultyAnswers struct {
	mu       sync.Mutex
	random   *rand.Rand
	troubles map[int]int
}

func newFaultyAnswers(random *rand.Rand) *faultyAnswers {
	return &faultyAnswers{random: rand.New(rand.NewPCG(random.Uint64(), 0)), troubles: map[int]int{}}
}

func (m *faultyAnswers) roll(item client.Item, oneIn int) (isTroubled bool, number int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if isTroubled = m.random.IntN(oneIn) == 0 && m.troubles[harness.JobOf(item)] < 2; isTroubled {
		m.troubles[harness.JobOf(item)]++
	}
	return isTroubled, m.random.IntN(60)
}

func (m *faultyAnswers) slow(poison int) func(context.Context, http.Header, client.Item) int {
	return func(ctx context.Context, header http.Header, item client.Item) int {
		hangs, millis := m.roll(item, 20)
		if hangs && harness.JobOf(item) != poison {
			return harness.Hanging(ctx, header, item)
		}
		time.Sleep(time.Duration(millis) * time.Millisecond)
		return failing(poison)(ctx, header, item)
	}
}

func (m *faultyAnswers) flaky(poison int) func(context.Context, http.Header, client.Item) int {
	return func(ctx context.Context, header http.Header, item client.Item) int {
		fails, number := m.roll(item, 5)
		if !fails || harness.JobOf(item) == poison {
			return failing(poison)(ctx, header, item)
		}
		if number%5 == 4 {
			panic(http.ErrAbortHandler)
		}
		return []int{500, 502, 503, 429}[number%5]
	}
}

// auditForwarded checks that no job arrives before the one ahead of it in its group has been taken.
func auditForwarded(t *testing.T, posts []harness.Post, jobs, poison int) {
	var (
		idOf, jobWith = map[int]string{}, map[string]int{}
		taken         = map[int]bool{}
		latest        = map[string]int{}
	)
	for _, p := range posts {
		job := harness.JobOf(p.Item)
		if _, isRepeat := idOf[job]; !isRepeat {
			if ahead := latest[*p.Group]; ahead > job || ahead != 0 && ahead != poison && !taken[ahead] {
				t.Errorf("job %d first arrived after job %d of its group, which was taken: %t", job, ahead, taken[ahead])
			}
			if other, isShared := jobWith[p.WebhookID]; isShared {
				t.Errorf("jobs %d and %d share an id", job, other)
			}
			idOf[job], jobWith[p.WebhookID], latest[*p.Group] = p.WebhookID, job, job
		}
		if idOf[job] != p.WebhookID {
			t.Errorf("job %d came with two ids", job)
		}
		taken[job] = taken[job] || harness.IsTaken(p)
	}
	for job := 1; job <= jobs; job++ {
		if taken[job] == (job == poison) {
			t.Errorf("job %d was taken: %t; the poison is %d", job, taken[job], poison)
		}
	}
	t.Logf("items=%d requests=%d", jobs, len(posts))
}

// failing answers one job with 500, and takes the others.
func failing(job int) func(context.Context, http.Header, client.Item) int {
	return func(_ context.Context, _ http.Header, item client.Item) int {
		if harness.JobOf(item) == job {
			return http.StatusInternalServerError
		}
		return http.StatusNoContent
	}
}
