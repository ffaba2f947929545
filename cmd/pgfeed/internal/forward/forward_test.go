package forward

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

var (
	errRejected    = destination.Rejected("it answered 500")
	errUnavailable = errors.New("it answered 503")
	errUnreachable = destination.Unreachable("cannot connect")
)

func retryAfter(period time.Duration) error { return &destination.Failure{RetryAfter: period} }

// inEachOrder runs a rule for each kind of queue, with so many items.
func inEachOrder(t *testing.T, name string, items int, test func(*testing.T, *rig)) {
	for _, kind := range []string{"plain", "grouped", "exclusive"} {
		rule(t, name+"/"+kind, func(t *testing.T, r *rig) {
			r.queue.settings.Exclusive = kind == "exclusive"
			for i := range items {
				r.queue.add(1, map[string]string{"grouped": strconv.Itoa(i % 10)}[kind])
			}
			test(t, r)

			// Nothing is sent after a later item of its group.
			latest := map[int64]int64{}
			for _, s := range r.sent() {
				group := map[string]int64{"plain": s.id, "grouped": s.id % 10}[kind]
				if s.id < latest[group] {
					t.Errorf("item %d was sent after item %d", s.id, latest[group])
				}
				latest[group] = s.id
			}
		})
	}
}

func TestRejectedItem(t *testing.T) {
	inEachOrder(t, "is parked with its reason though nothing else is left to send", 30, func(t *testing.T, r *rig) {
		r.queue.settings.MaxAttempts = 10
		r.start(upTo(1, errRejected))
		r.awaitDepth(5*time.Minute, 0)
		parked := r.queue.state().parked
		if len(parked) != 1 || parked[0].ID != 1 || parked[0].reason != errRejected.Error() || len(r.sent()) != 10+29 {
			t.Errorf("after %d sends, %+v are parked", len(r.sent()), parked)
		}
	})
	rule(t, "uses an attempt though every item is rejected", func(t *testing.T, r *rig) {
		r.queue.settings.MaxAttempts = 2
		r.queue.add(100, "")
		r.start(always(errRejected))
		r.awaitDepth(2*time.Second, 0)
		if len(r.sent()) != 200 || !r.isUp() {
			t.Errorf("there were %d sends, and the destination is up: %t", len(r.sent()), r.isUp())
		}
	})
	const s = time.Second
	for name, c := range map[string]struct {
		backoff    string
		retryAfter time.Duration
		want       []time.Duration
	}{
		"waits 1 s and up to a minute without a back-off": {want: []time.Duration{s, 2 * s, 4 * s, 8 * s, 16 * s, 32 * s, 60 * s, 60 * s}},
		"waits for the queue's back-off":                  {fakeBackoffSetting, 0, []time.Duration{fakeBackoff, fakeBackoff}},
		"waits for a longer Retry-After":                  {fakeBackoffSetting, 90 * s, []time.Duration{90 * s, 90 * s}},
		"is not hurried by a shorter Retry-After":         {fakeBackoffSetting, s, []time.Duration{fakeBackoff, fakeBackoff}},
	} {
		rule(t, name, func(t *testing.T, r *rig) {
			r.queue.settings.Backoff, r.queue.settings.MaxAttempts = c.backoff, int64(len(c.want)+1)
			r.queue.add(1, "")
			r.start(always(&destination.Failure{IsRejected: true, RetryAfter: c.retryAfter}))
			r.awaitDepth(5*time.Minute, 0)
			if got := r.waits(1); !slices.Equal(got, c.want) {
				t.Errorf("it waited %v, want %v", got, c.want)
			}
		})
	}
}

func TestOutage(t *testing.T) {
	hanging := func(ctx context.Context, _ int64) error {
		<-ctx.Done()
		return errUnreachable
	}
	for name, answer := range map[string]answer{"unreachable": always(errUnreachable), "unavailable": always(errUnavailable), "hanging": hanging} {
		inEachOrder(t, "uses no attempt, shows and ends/"+name, 40, func(t *testing.T, r *rig) {
			r.queue.settings.MaxAttempts = 1
			r.start(answer)
			pass(rigTimeout)
			r.throughout(3*time.Minute, "the destination is down", func() bool { return !r.isUp() })
			r.set(always(nil))
			r.awaitDepth(rigTimeout+longestPause, 0)
			if len(r.delivered()) != 40 || !r.isUp() {
				t.Errorf("%d items were delivered, and the destination is up: %t", len(r.delivered()), r.isUp())
			}
		})
	}
	for name, c := range map[string]struct {
		err   error
		pause time.Duration
	}{"unreachable": {errUnreachable, longestPause}, "unavailable": {errUnavailable, searchPause}, "Retry-After": {retryAfter(time.Minute), longestPause}} {
		rule(t, "costs one batch a pause for each slot/"+name, func(t *testing.T, r *rig) {
			r.queue.add(3000, "")
			r.start(always(c.err))
			pass(2 * time.Minute)
			// The first few pauses are shorter. A batch takes a pull and a nack for each item at most.
			rounds := int(2*time.Minute/c.pause) + 6
			if sends, requests := len(r.sent()), r.queue.state().requests; sends > 32*rounds || requests > 3*16*rounds {
				t.Errorf("in %d rounds there were %d sends, and %d requests to the queue", rounds, sends, requests)
			}
		})
	}
	for _, c := range []struct {
		name             string
		err              error
		length, recovery time.Duration
	}{
		{"unreachable for long", errUnreachable, 10 * time.Minute, longestPause},
		{"unavailable for a moment", errUnavailable, 10 * time.Second, 10 * time.Second},
		{"unavailable for long", errUnavailable, 10 * time.Minute, 4 * time.Minute},
	} {
		rule(t, "leaves no item waiting for long/"+c.name, func(_ *testing.T, r *rig) {
			r.queue.add(4000, "")
			r.start(always(c.err))
			pass(c.length)
			r.set(always(nil))
			r.within(longestPause, "items flowed", func() bool { return len(r.delivered()) > 100 })
			r.awaitDepth(c.recovery, 0)
		})
	}
	inEachOrder(t, "honours Retry-After for each item", 40, func(t *testing.T, r *rig) {
		r.start(always(retryAfter(100 * time.Second)))
		r.throughout(250*time.Second, "the destination is down", func() bool { return !r.isUp() })
		if waits := r.waits(1); len(waits) != 2 || slices.Min(waits) < 100*time.Second {
			t.Errorf("the first item waited %v", waits)
		}
	})
	rule(t, "honours a short Retry-After for all items", func(t *testing.T, r *rig) {
		r.queue.add(1000, "")
		r.start(always(retryAfter(4 * time.Second)))
		if pass(4*time.Second - time.Millisecond); len(r.sent()) != 32 {
			t.Errorf("%d items were sent, want only those that were in flight", len(r.sent()))
		}
	})
	rule(t, "stops showing once others have taken the items", func(t *testing.T, r *rig) {
		r.queue.add(3, "")
		r.start(always(errUnavailable))
		if pass(time.Minute); r.isUp() {
			t.Error("the destination is up")
		}
		r.queue.mu.Lock()
		r.queue.items = nil
		r.queue.mu.Unlock()
		r.within(2*longestPause+rigTimeout, "the destination counted as up", r.isUp)
	})
	rule(t, "shows though some items are rejected", func(_ *testing.T, r *rig) {
		r.queue.add(10, "")
		r.start(func(_ context.Context, id int64) error { return []error{errRejected, errUnavailable}[id%2] })
		r.throughout(time.Minute, "the destination is down", func() bool { return !r.isUp() })
	})
}

func TestUnavailableItems(t *testing.T) {
	slowly := func(ctx context.Context, id int64) error {
		time.Sleep(10 * time.Second)
		return upTo(200, errUnavailable)(ctx, id)
	}
	for name, c := range map[string]struct {
		ahead  int
		answer answer
		limit  time.Duration
	}{
		"one":                      {1, upTo(1, errUnavailable), 0},
		"a hundred":                {100, upTo(100, errUnavailable), 15 * time.Second},
		"thousands":                {2000, upTo(2000, errUnavailable), 10 * time.Minute},
		"with a long Retry-After":  {100, upTo(100, retryAfter(10*time.Minute)), 20 * time.Second},
		"with a short Retry-After": {500, upTo(500, retryAfter(time.Second)), 2 * time.Minute},
		"that fail slowly":         {200, slowly, 5 * time.Minute},
	} {
		rule(t, "do not starve those behind them/"+name, func(t *testing.T, r *rig) {
			r.queue.settings.MaxAttempts = 1
			r.queue.add(c.ahead+20, "")
			r.start(c.answer)
			r.awaitDepth(c.limit, c.ahead)
			if len(r.delivered()) != 20 {
				t.Errorf("%d items were delivered", len(r.delivered()))
			}
		})
	}
	rule(t, "do not hold up later items, and are not hammered", func(t *testing.T, r *rig) {
		r.queue.add(500, "")
		r.start(upTo(500, errUnavailable))
		pass(2 * time.Minute)
		before := len(r.sent())
		for range 100 {
			r.queue.add(1, "")
			pass(3 * time.Second)
			if depth := r.queue.state().depth; depth != 500 {
				t.Fatalf("%d good items are waiting", depth-500)
			}
		}
		if retries := len(r.sent()) - before - 100; retries > 16*300 {
			t.Errorf("there were %d retries in 300 s", retries)
		}
	})
	rule(t, "hold back only their group, and are no outage while others flow", func(t *testing.T, r *rig) {
		r.queue.add(50, "gone")
		r.queue.add(1, "other")
		r.start(upTo(50, errUnavailable))
		r.throughout(time.Minute, "the others flow and the destination is up", func() bool {
			defer r.queue.add(5, "other")
			return r.queue.state().depth == 50 && r.isUp()
		})
		if waits := r.waits(1); waits[0] != time.Second || waits[len(waits)-1] != longestPause || r.queue.state().attempts != 0 {
			t.Errorf("the first item waited %v, and %d attempts are used up", waits, r.queue.state().attempts)
		}
	})
}

func TestSlowItem(t *testing.T) {
	rule(t, "keeps its lease and holds up only its group", func(t *testing.T, r *rig) {
		r.options.Timeout, r.limits.Sends = time.Hour, 3
		for i := range 100 {
			r.queue.add(1, strconv.Itoa(i%10))
		}
		var inFlight atomic.Int64
		r.start(func(_ context.Context, id int64) error {
			if count := inFlight.Add(1); count > 3 {
				t.Errorf("%d items are in flight", count)
			}
			defer inFlight.Add(-1)
			if time.Sleep(time.Millisecond); id == 1 {
				time.Sleep(3 * fakeLease)
			}
			return nil
		})
		r.awaitDepth(time.Second, 10)
		r.awaitDepth(3*fakeLease+time.Second, 0)
		if len(r.sent()) != 100 {
			t.Errorf("there were %d sends", len(r.sent()))
		}
	})
	rule(t, "uses no attempt if a stop cuts it short", func(t *testing.T, r *rig) {
		r.queue.add(1, "")
		stop := r.start(func(ctx context.Context, _ int64) error {
			<-ctx.Done()
			return errRejected
		})
		pass(time.Second)
		stop()
		pass(0)
		if state := r.queue.state(); len(r.sent()) != 1 || state.depth != 1 || state.attempts != 0 {
			t.Errorf("after %d sends the queue is %+v", len(r.sent()), state)
		}
	})
}

func TestWaitingItemsAreBoundedAndForgotten(t *testing.T) {
	rule(t, "by count and by age", func(t *testing.T, _ *rig) {
		waiting := waitingItems{items: map[int64]waitingItem{}}
		for id := range int64(maxWaiting + 10) {
			waiting.delay(id, 0, 0, time.Second)
		}
		if len(waiting.items) != maxWaiting {
			t.Errorf("%d items are remembered", len(waiting.items))
		}
		pass(2 * forgetAfter)
		if waiting.delay(0, 0, 0, time.Second); len(waiting.items) != 1 {
			t.Errorf("%d items are still remembered", len(waiting.items))
		}
	})
}
