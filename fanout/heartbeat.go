package fanout

import (
	"sync"
	"sync/atomic"
	"time"
)

// heartbeat wakes a subscriber that has been silent. It runs beside the
// subscriber, which so has no timer to touch when it waits or writes.
type heartbeat struct {
	// spokeAt counts from began, which keeps it on the monotonic clock.
	began   time.Time
	spokeAt atomic.Int64
	silent  atomic.Bool

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (h *heartbeat) start(interval time.Duration, wake bell) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.began = time.Now()
	h.timer = time.AfterFunc(interval, func() {
		left := interval - (time.Since(h.began) - time.Duration(h.spokeAt.Load()))
		if left <= 0 {
			h.silent.Store(true)
			wake.ring()
			left = interval
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if !h.stopped {
			h.timer.Reset(left)
		}
	})
}

func (h *heartbeat) spoke() { h.spokeAt.Store(int64(time.Since(h.began))) }

func (h *heartbeat) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	h.timer.Stop()
}

// bell is all that a subscriber at the tip waits on, since each further channel costs every delivery.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
