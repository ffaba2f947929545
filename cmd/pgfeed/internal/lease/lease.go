// Package lease keeps a batch's lease while its items are being worked on.
package lease

import (
	"context"
	"sync"
	"time"
)

// Keep extends a batch's lease until stop is called. If an extension fails, the items may be
// with another worker: then leased ends, and stop returns that error. Stop also ends leased.
func Keep(ctx context.Context, length time.Duration, extend func() error) (leased context.Context, stop func() error) {
	leased, cancel := context.WithCancel(ctx)
	var (
		mu      sync.Mutex
		timer   *time.Timer
		failure error
	)
	interval := length / 3
	mu.Lock()
	defer mu.Unlock()
	// The first comes early, since a large batch may have spent most of its lease on the way.
	timer = time.AfterFunc(min(interval, max(length/30, 100*time.Millisecond)), func() {
		mu.Lock()
		defer mu.Unlock()
		if leased.Err() != nil {
			return
		}
		if failure = extend(); failure != nil {
			cancel()
		} else {
			timer.Reset(interval)
		}
	})
	return leased, func() error {
		mu.Lock()
		defer mu.Unlock()
		cancel()
		timer.Stop()
		return failure
	}
}
