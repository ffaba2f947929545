package e2e

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestEveryItemIsForwardedInOrderUnderFaults(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		j, e := newJobs(t), newEndpoint(t)
		instances := []*server{j.serve(), j.serve()}
		// A kill costs the items in flight an attempt, so the limit is above what the faults can add up to.
		instances[0].manage(201, "PUT", "/work?tables=jobs&group_by=body&backoff=10ms..50ms&max_attempts=10&ack_timeout=2s", "")
		hire := func(i int) *forwarder {
			return e.forwardFrom(instances[i], "work", "--timeout", "1s", "--concurrency", "8")
		}
		forwarders := []*forwarder{hire(0), hire(1)}
		add := func(count int) {
			j.db.Do("INSERT INTO jobs SELECT n, abs(hashint4(n + $3)) % 20 FROM generate_series($1::int + 1, $1::int + $2::int) n", j.last, count, random.IntN(1000))
			j.last += count
		}

		poison, moods := 1+random.IntN(100), newMoods(random)
		turns := []func(context.Context, http.Header, client.Item) int{nil, answering(503), answering(404), moods.slow(poison), moods.flaky(poison), moods.flaky(poison)}
		kills := []func(){
			func() { instances[0].restart(syscall.SIGKILL) },
			func() { instances[1].restart(syscall.SIGKILL) },
			func() { _ = forwarders[0].End(syscall.SIGKILL); forwarders[0] = hire(0) },
			func() { _ = forwarders[1].End(syscall.SIGKILL); forwarders[1] = hire(1) },
			func() { must(t, forwarders[0].End(syscall.SIGTERM)); forwarders[0] = hire(0) },
			func() { instances[1].restart(syscall.SIGTERM) },
		}
		killOrder := random.Perm(len(kills))
		for round, turn := range random.Perm(len(turns)) {
			e.set(turns[turn])
			sent := len(e.received())
			add(100 + random.IntN(50))
			if isOutage := turn < 3; isOutage {
				eventually(t, "a forwarder notices the outage", func() bool {
					return forwarders[0].metric("destination_up") == 0 || forwarders[1].metric("destination_up") == 0
				})
			} else {
				eventually(t, "items are in flight", func() bool { return len(e.received()) > sent+60 })
			}
			kills[killOrder[round]]()
			if turn < 3 {
				e.set(failing(poison))
			}
			taken := len(e.jobs(isTaken))
			add(20)
			eventually(t, "items arrive again", func() bool { return len(e.jobs(isTaken)) > taken+10 })
		}
		e.set(failing(poison))
		e.awaitTaken(j.last - 1)
		instances[0].awaitOnlyParked(t, "work", poison, "the webhook answered 500")
		auditForwarded(t, e.received(), j.last, poison)
	})
}

// moods are ways for an endpoint to be unwell. Each troubles a job at most twice.
type moods struct {
	mu       sync.Mutex
	random   *rand.Rand
	troubles map[int]int
}

func newMoods(random *rand.Rand) *moods {
	return &moods{random: rand.New(rand.NewPCG(random.Uint64(), 0)), troubles: map[int]int{}}
}

func (m *moods) roll(item client.Item, oneIn int) (isTroubled bool, number int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if isTroubled = m.random.IntN(oneIn) == 0 && m.troubles[jobOf(item)] < 2; isTroubled {
		m.troubles[jobOf(item)]++
	}
	return isTroubled, m.random.IntN(60)
}

func (m *moods) slow(poison int) func(context.Context, http.Header, client.Item) int {
	return func(ctx context.Context, header http.Header, item client.Item) int {
		hangs, millis := m.roll(item, 20)
		if hangs && jobOf(item) != poison {
			return hanging(ctx, header, item)
		}
		time.Sleep(time.Duration(millis) * time.Millisecond)
		return failing(poison)(ctx, header, item)
	}
}

func (m *moods) flaky(poison int) func(context.Context, http.Header, client.Item) int {
	return func(ctx context.Context, header http.Header, item client.Item) int {
		fails, number := m.roll(item, 5)
		if !fails || jobOf(item) == poison {
			return failing(poison)(ctx, header, item)
		}
		if number%5 == 4 {
			panic(http.ErrAbortHandler)
		}
		return []int{500, 502, 503, 429}[number%5]
	}
}

// auditForwarded checks that no job arrives before the one ahead of it in its group has been taken.
func auditForwarded(t *testing.T, posts []post, jobs, poison int) {
	var (
		idOf, jobWith = map[int]string{}, map[string]int{}
		taken         = map[int]bool{}
		latest        = map[string]int{}
	)
	for _, p := range posts {
		job := jobOf(p.Item)
		if _, isRepeat := idOf[job]; !isRepeat {
			if ahead := latest[*p.Group]; ahead > job || ahead != 0 && ahead != poison && !taken[ahead] {
				t.Errorf("job %d first arrived after job %d of its group, which was taken: %t", job, ahead, taken[ahead])
			}
			if other, isShared := jobWith[p.webhookID]; isShared {
				t.Errorf("jobs %d and %d share an id", job, other)
			}
			idOf[job], jobWith[p.webhookID], latest[*p.Group] = p.webhookID, job, job
		}
		if idOf[job] != p.webhookID {
			t.Errorf("job %d came with two ids", job)
		}
		taken[job] = taken[job] || isTaken(p)
	}
	for job := 1; job <= jobs; job++ {
		if taken[job] == (job == poison) {
			t.Errorf("job %d was taken: %t; the poison is %d", job, taken[job], poison)
		}
	}
	t.Logf("items=%d requests=%d", jobs, len(posts))
}
