package forward

import (
	"context"
	"sync"
	"time"
)

// The pause between trials doubles from the first to the longest.
const (
	firstTrialPause   = 250 * time.Millisecond
	longestTrialPause = 5 * time.Second
	// searchPause is the longest pause while the destination answers and there are items that it has not seen.
	searchPause = time.Second
)

// breaker is a circuit breaker. While the destination is up, every watcher
// pulls. While it is down, one of them is let through now and then for a trial.
type breaker struct {
	mu sync.Mutex
	// period ends with each change of state, and with each hold.
	period    context.Context
	endPeriod context.CancelFunc
	down      bool
	nextTrial time.Time
	pause     time.Duration
	// width is how many items the next trial may send.
	width int
	// heldUntil is the end of the last Retry-After that was meant for all items.
	heldUntil time.Time
}

// permit is a watcher's leave to pull. What it finds out counts only while its period lasts.
type permit struct {
	period  context.Context
	isTrial bool
	// width is how many items a trial may send.
	width int
}

func newBreaker() *breaker {
	b := &breaker{}
	b.period, b.endPeriod = context.WithCancel(context.Background())
	return b
}

func (b *breaker) isUp() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.down
}

// current returns the state, without taking a trial from the watchers.
func (b *breaker) current() permit {
	b.mu.Lock()
	defer b.mu.Unlock()
	return permit{period: b.period, isTrial: b.down}
}

func (b *breaker) await(ctx context.Context) (permit, error) {
	for ctx.Err() == nil {
		next, wait := b.take()
		if wait <= 0 {
			return next, nil
		}
		select {
		case <-time.After(min(wait, searchPause)): // The next trial may be brought forward.
		case <-next.period.Done():
		case <-ctx.Done():
		}
	}
	return permit{}, ctx.Err()
}

// take grants the permit unless it returns a wait. A trial does not wait for the one
// before it to end, so an item that hangs does not delay the news that others get through.
func (b *breaker) take() (_ permit, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down {
		if wait = max(time.Until(b.nextTrial), time.Until(b.heldUntil)); wait <= 0 {
			b.pause = min(2*b.pause, longestTrialPause)
			b.nextTrial = time.Now().Add(b.pause)
		}
	}
	return permit{period: b.period, isTrial: b.down, width: b.width}, wait
}

// markDown allows no trial before retryAfter has passed. It reports whether the destination was up until now.
func (b *breaker) markDown(t permit, retryAfter time.Duration) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if retryAfter == 0 && (b.down || t.period != b.period) {
		return false
	}
	if until := time.Now().Add(retryAfter); until.After(b.heldUntil) {
		b.heldUntil = until
	}
	if changed = !b.down; changed {
		b.down, b.pause, b.nextTrial = true, firstTrialPause, time.Now().Add(firstTrialPause)
	}
	b.width = 1
	b.beginPeriod()
	return changed
}

// adjust sets the width of the trials after t, and may bring the next one forward.
func (b *breaker) adjust(t permit, width int, hurry bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.period != b.period {
		return
	}
	b.width = width
	if hurry && time.Until(b.nextTrial) > searchPause {
		b.nextTrial = time.Now().Add(searchPause)
	}
}

// markUp reports whether the destination was down until now.
func (b *breaker) markUp(t permit) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if changed = b.down && t.period == b.period; changed {
		b.down = false
		b.beginPeriod()
	}
	return changed
}

func (b *breaker) beginPeriod() {
	b.endPeriod()
	b.period, b.endPeriod = context.WithCancel(context.Background())
}
