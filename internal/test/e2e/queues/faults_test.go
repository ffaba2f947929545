package queues_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const ackTimeout = time.Second

// lease is one lease of one item, as its worker saw it.
type lease struct {
	job        string
	attempt    int
	receivedAt time.Time
	// heldUntil is set if the worker's connection is known to have lasted that long.
	heldUntil      *time.Time
	ackSent, acked *bool
}

// ranItsCourse reports whether the lease is known not to have ended with its connection.
func (t lease) ranItsCourse() bool { return *t.acked || !t.heldUntil.IsZero() }

// compareLeases orders an item's leases. A server that ends a session gives the
// attempt back, so several may have one number, and all but the last were cut short.
func compareLeases(a, b lease) int {
	rank := map[bool]int{true: 1}
	return cmp.Or(a.attempt-b.attempt, rank[a.ranItsCourse()]-rank[b.ranItsCourse()], a.receivedAt.Compare(b.receivedAt))
}

// leaseLog records what all its workers see.
type leaseLog struct {
	t      *testing.T
	mu     sync.Mutex
	leases map[int64][]lease
}

// cutOffBy returns a client whose connections break when ctx ends, as those of a killed process do.
func cutOffBy(ctx context.Context) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(dialing context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(dialing, network, address)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}}
}

// startWorker starts a worker that acks most batches, and nacks or sleeps through the rest.
func (w *leaseLog) startWorker(s *harness.Server, seed uint64) (kill func()) {
	return pgtest.Run(w.t, func(ctx context.Context) error {
		random, options, pulledAt, confirm := rand.New(rand.NewPCG(seed, 1)), harness.QueueClient, time.Now(), func() {}
		options.HTTPClient = cutOffBy(ctx)
		options.OnRetry = func(error, time.Duration) { confirm = func() {} }
		for batch, err := range client.Watch(ctx, s.Base()+"/_queue/work", 1+random.IntN(12), options) {
			if ctx.Err() != nil {
				return nil
			}
			if err != nil {
				return err
			}
			confirm()
			seen := w.record(batch)
			work := time.Duration(random.IntN(15)) * time.Millisecond
			if random.IntN(40) == 0 {
				work += ackTimeout
			}
			time.Sleep(work)

			until := pulledAt.Add(min(time.Since(pulledAt), ackTimeout))
			confirm = func() { *seen.heldUntil = until }
			*seen.ackSent = random.IntN(5) > 0
			if *seen.ackSent {
				*seen.acked = batch.Ack() == nil
			}
			pulledAt = time.Now()
		}
		return nil
	})
}

func (w *leaseLog) record(batch *client.Batch) lease {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := lease{receivedAt: time.Now(), heldUntil: new(time.Time), ackSent: new(bool), acked: new(bool)}
	for _, item := range batch.Items {
		seen.job, seen.attempt = item.Key["id"], item.Attempt
		w.leases[item.ID] = append(w.leases[item.ID], seen)
	}
	return seen
}

func (w *leaseLog) audit(jobs int) {
	attempts := 0
	for id, leases := range w.leases {
		attempts += len(leases)
		slices.SortFunc(leases, compareLeases)
		for i, seen := range leases {
			later := leases[i+1:]
			switch {
			case seen.job != fmt.Sprint(id):
				w.t.Errorf("item %d is job %s, so one was added twice or not at all", id, seen.job)
			case len(later) == 0 && !*seen.ackSent:
				w.t.Errorf("item %d is gone, and was never acked", id)
			case len(later) > 0 && *seen.acked:
				w.t.Errorf("item %d was offered again after it was acked", id)
			case len(later) > 0 && later[0].attempt == seen.attempt && seen.ranItsCourse():
				w.t.Errorf("attempt %d at item %d went to two workers", seen.attempt, id)
			case slices.ContainsFunc(later, func(next lease) bool { return next.receivedAt.Before(*seen.heldUntil) }):
				w.t.Errorf("item %d was leased to two workers at once", id)
			}
		}
	}
	if len(w.leases) != jobs || attempts == jobs {
		w.t.Errorf("%d jobs became %d items and %d attempts", jobs, len(w.leases), attempts)
	}
	w.t.Logf("items=%d attempts=%d", jobs, attempts)
}

func TestEveryItemIsAckedThroughRandomKills(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		postgres := pgtest.Own(t)
		j := harness.NewJobsIn(t, pgtest.NewIn(t, postgres))
		instances, seen := []*harness.Server{j.Serve(), j.Serve()}, &leaseLog{t: t, leases: map[int64][]lease{}}
		instances[0].Manage(201, "PUT", "/work?ack_timeout="+ackTimeout.String(), "")
		workers := map[int]func(){}
		replaceWorker := func(i int) {
			if workers[i] != nil {
				workers[i]()
			}
			workers[i] = seen.startWorker(instances[i%2], random.Uint64())
		}
		for i := range 6 {
			replaceWorker(i)
		}

		kills := []func(){
			func() { instances[0].Restart(syscall.SIGKILL) },
			func() { instances[1].Restart(syscall.SIGKILL) },
			func() { instances[random.IntN(2)].Restart(syscall.SIGTERM) },
			func() {
				postgres.Crash()
				must(t, postgres.Resume(t.Context()))
				j.DB.Reset()
			},
			// Two fillers at once are what the cursor has to hold against.
			func() { j.DB.Do("UPDATE pgfeed.queues SET filler = NULL") },
		}
		for _, kill := range random.Perm(len(kills)) {
			for range 4 {
				j.Add(1 + random.IntN(60))
				replaceWorker(random.IntN(len(workers)))
			}
			eventually(t, "the queue is being filled", func() bool { return j.DB.Count("SELECT added FROM pgfeed.queues") == int64(j.Last) })
			j.Add(50)
			kills[kill]()
		}
		eventually(t, "the queue is drained", func() bool {
			return j.DB.Count("SELECT added - (SELECT count(*) FROM pgfeed.queue_items) FROM pgfeed.queues") == int64(j.Last)
		})
		for kill := range maps.Values(workers) {
			kill()
		}
		instances[0].AwaitDepth("work", 0)
		seen.audit(j.Last)
	})
}
