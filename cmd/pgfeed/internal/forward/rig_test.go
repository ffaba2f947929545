package forward

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const rigTimeout = 15 * time.Second

// rig is a forwarder between a fake queue and a destination that answers as the test says.
type rig struct {
	t       *testing.T
	queue   *fakeQueue
	options Options
	limits  destination.Limits
	metrics *prometheus.Registry

	mu     sync.Mutex
	answer answer
	sends  []send
}

type answer func(ctx context.Context, id int64) error

type send struct {
	id int64
	// beside is how many items were sent together.
	beside int
	at     time.Time
	err    error
}

// rule runs a subtest on a clock of its own, on which sleeping takes no time.
func rule(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{t: t, metrics: prometheus.NewRegistry()}
			r.queue = &fakeQueue{t: t, settings: client.QueueStatus{ID: "work", MaxBatch: 10_000}, changed: make(chan struct{})}
			r.options = Options{Timeout: rigTimeout, Logger: slog.New(slog.DiscardHandler), Metrics: r.metrics}
			r.limits = destination.Limits{Sends: 32, Batch: 1, IsAtomic: true}
			test(t, r)
		})
	})
}

func (r *rig) start(answer answer) (stop func()) {
	r.set(answer)
	return pgtest.Run(r.t, func(ctx context.Context) error { return Run(ctx, r.queue, r, r.options) })
}

func (r *rig) set(answer answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func always(err error) answer { return func(context.Context, int64) error { return err } }

// upTo fails the items up to an id, and takes the others.
func upTo(last int64, err error) answer {
	return func(_ context.Context, id int64) error {
		if id <= last {
			return err
		}
		return nil
	}
}

func (r *rig) Send(ctx context.Context, messages []destination.Message) []error {
	r.mu.Lock()
	answer := r.answer
	r.mu.Unlock()
	var sends []send
	var results []error
	for _, message := range messages {
		this := send{id: gjson.GetBytes(message.Body, "id").Int(), beside: len(messages), at: time.Now()}
		sends, results = append(sends, this), append(results, answer(ctx, this.id))
	}
	if r.limits.IsAtomic {
		results = destination.All(messages, cmp.Or(results...))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, this := range sends {
		this.err = results[i]
		r.sends = append(r.sends, this)
	}
	return results
}

func (r *rig) Limits() destination.Limits { return r.limits }

func (r *rig) Close() {}

func (r *rig) String() string { return "rig" }

func (r *rig) sent() []send {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sends)
}

// waits returns the times between the sends of one item.
func (r *rig) waits(id int64) (waits []time.Duration) {
	sends := slices.DeleteFunc(r.sent(), func(s send) bool { return s.id != id })
	for i := 1; i < len(sends); i++ {
		waits = append(waits, sends[i].at.Sub(sends[i-1].at))
	}
	return waits
}

func (r *rig) delivered() (ids []int64) {
	for _, s := range r.sent() {
		if s.err == nil {
			ids = append(ids, s.id)
		}
	}
	return ids
}

func (r *rig) isUp() bool {
	families, err := r.metrics.Gather()
	pgtest.Must(r.t, err)
	for _, family := range families {
		if family.GetName() == "pgfeed_forward_destination_up" {
			return family.GetMetric()[0].GetGauge().GetValue() == 1
		}
	}
	r.t.Fatal("destination_up is missing")
	return false
}

// pass lets time go by, and everything come to rest.
func pass(period time.Duration) {
	time.Sleep(period)
	synctest.Wait()
}

func (r *rig) within(limit time.Duration, what string, holds func() bool) {
	r.t.Helper()
	began := time.Now()
	for synctest.Wait(); !holds(); pass(max(100*time.Millisecond, limit/200)) {
		if time.Since(began) >= limit {
			r.t.Fatalf("it took over %s until %s", limit, what)
		}
	}
	r.t.Logf("it took %s until %s", time.Since(began), what)
}

func (r *rig) awaitDepth(limit time.Duration, depth int) {
	r.t.Helper()
	r.within(limit, "the queue had drained", func() bool { return r.queue.state().depth == depth })
}

// throughout checks a condition every second.
func (r *rig) throughout(period time.Duration, what string, holds func() bool) {
	r.t.Helper()
	for began := time.Now(); time.Since(began) < period; {
		if pass(time.Second); !holds() {
			r.t.Fatalf("after %s it no longer held that %s", time.Since(began), what)
		}
	}
}
