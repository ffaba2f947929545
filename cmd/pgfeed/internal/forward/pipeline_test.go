package forward

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

func taking(period time.Duration) answer {
	return func(context.Context, int64) error {
		time.Sleep(period)
		return nil
	}
}

func TestPullingAhead(t *testing.T) {
	rule(t, "a fast destination gets large pulls, within the server's limit", func(t *testing.T, r *rig) {
		r.queue.settings.MaxBatch = 500
		r.queue.add(20_000, "")
		r.start(taking(time.Millisecond))
		r.awaitDepth(700*time.Millisecond, 0)
		if requests := r.queue.state().requests; requests > 200 || len(r.sent()) != 20_000 {
			t.Errorf("%d sends took %d requests to the queue", len(r.sent()), requests)
		}
	})

	rule(t, "a slow one has no items lying idle", func(_ *testing.T, r *rig) {
		r.queue.add(1000, "")
		r.start(taking(5500 * time.Millisecond))
		pass(time.Second)
		r.throughout(time.Minute, "little is leased", func() bool { return r.queue.state().leased <= 64 })
	})

	for name, answer := range map[string]answer{"an outage": always(retryAfter(time.Minute)), "a hang": taking(10 * time.Second)} {
		rule(t, "what is ahead is given back after "+name, func(t *testing.T, r *rig) {
			r.queue.add(20_000, "")
			r.start(taking(time.Millisecond))
			pass(300*time.Millisecond + time.Microsecond)
			before, held := len(r.sent()), r.queue.state().leased
			r.set(answer)
			pass(3 * time.Second)
			if state := r.queue.state(); held < 1000 || state.leased > 32 || state.attempts != 0 || len(r.sent()) > before+2*32 {
				t.Errorf("%d items were held; after %d more sends the queue is %+v", held, len(r.sent())-before, state)
			}
		})
	}
}

func TestBatches(t *testing.T) {
	only := func(bad int64, err error) answer {
		return func(_ context.Context, id int64) error { return map[int64]error{bad: err}[id] }
	}

	rule(t, "are as full as they can be", func(t *testing.T, r *rig) {
		r.limits.Batch = 100
		r.queue.add(1050, "")
		r.start(always(nil))
		r.awaitDepth(0, 0)
		if full := slices.DeleteFunc(r.sent(), func(s send) bool { return s.beside != 100 }); len(full) != 1000 || len(r.sent()) != 1050 {
			t.Errorf("%d items of %d went in full batches", len(full), len(r.sent()))
		}
	})

	for _, kind := range []string{"plain", "exclusive"} {
		rule(t, "that are rejected cost only the bad item an attempt/"+kind, func(t *testing.T, r *rig) {
			r.limits.Batch, r.queue.settings.MaxAttempts, r.queue.settings.Exclusive = 10, 1, kind == "exclusive"
			r.queue.add(50, "")
			r.start(only(15, errRejected))
			r.awaitDepth(time.Second, 0)
			parked, delivered := r.queue.state().parked, r.delivered()
			if len(parked) != 1 || parked[0].ID != 15 || len(delivered) != 49 || kind == "exclusive" && !slices.IsSorted(delivered) {
				t.Errorf("%+v are parked, and %v delivered", parked, delivered)
			}
		})
	}

	rule(t, "that are unavailable stay whole", func(t *testing.T, r *rig) {
		r.limits.Batch, r.queue.settings.MaxAttempts = 10, 1
		r.queue.add(10, "")
		r.start(always(errUnavailable))
		pass(time.Minute)
		r.set(always(nil))
		r.awaitDepth(10*time.Second, 0)
		if slices.ContainsFunc(r.sent(), func(s send) bool { return s.beside != 10 }) || len(r.delivered()) != 10 {
			t.Errorf("the sends were %v", r.sent())
		}
	})

	rule(t, "to a broker have a result for each item", func(t *testing.T, r *rig) {
		r.limits, r.queue.settings.MaxAttempts = destination.Limits{Sends: 2, Batch: 10}, 1
		r.queue.add(50, "")
		r.start(only(15, errRejected))
		r.awaitDepth(0, 0)
		if len(r.queue.state().parked) != 1 || len(r.sent()) != 50 {
			t.Errorf("%d items were sent, and %+v are parked", len(r.sent()), r.queue.state().parked)
		}
	})

	t.Run("end before they are too large", func(t *testing.T) {
		var items []Item
		for _, kilobytes := range []int{400, 400, 400, 2000, 1, 1, 1, 1} {
			items = append(items, Item{Message: destination.Message{Body: []byte(strings.Repeat("x", 1000*kilobytes))}})
		}
		var lengths []int
		sends, _ := divide(items, 3)
		for _, send := range sends {
			lengths = append(lengths, len(send))
		}
		if !slices.Equal(lengths, []int{2, 1, 1, 3, 1}) {
			t.Errorf("the sends have %v items", lengths)
		}
	})
}
