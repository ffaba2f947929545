package listener

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

// Fetch reads what is new, in bulk. If it returns more, it is called again at once.
// wokeAt is the time of the first wake-up that the call answers.
type Fetch func(ctx context.Context, wokeAt time.Time) (more bool, err error)

// Follower runs one [Fetch] after commits. However many wake-ups come while it
// runs, they cause one more call; a call that fails is repeated until it works.
type Follower struct {
	fetch Fetch
	// wakeups holds at most one, which is how they are merged.
	wakeups chan time.Time
	logger  *slog.Logger
	paused  atomic.Bool
}

// Wake causes a fetch that begins after this call. It never blocks.
func (f *Follower) Wake() { f.wake(time.Now()) }

// Pause lets commits pass unnoticed until the next [Follower.Wake]. Only the follower's own fetch may call it.
func (f *Follower) Pause() { f.paused.Store(true) }

func (f *Follower) wake(at time.Time) {
	select {
	case f.wakeups <- at:
	default:
	}
}

func (f *Follower) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case wokeAt := <-f.wakeups:
			f.fetchAll(ctx, wokeAt)
		}
	}
}

func (f *Follower) fetchAll(ctx context.Context, wokeAt time.Time) {
	pauses, failing := pause.Growing(2*time.Second), false
	for {
		f.paused.Store(false)
		more, err := f.fetch(ctx, wokeAt)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if !failing {
				f.logger.Warn("fetch failed; retrying until it works", "error", err)
			}
			failing = true
			if !pause.For(ctx, pauses.NextBackOff()) {
				return
			}
			continue
		case failing:
			f.logger.Info("fetch works again")
			failing = false
		}
		if !more {
			return
		}
	}
}
