package listener

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

// Fetch reads what is new, in bulk. More asks to be called again at once.
// WokeAt is when the first of the wake-ups that it answers came.
type Fetch func(ctx context.Context, wokeAt time.Time) (more bool, err error)

// Follower runs one [Fetch] after commits. However many wake-ups come while it
// runs, they cause one more call; a call that fails is repeated until it works.
type Follower struct {
	fetch  Fetch
	bell   chan time.Time
	logger *slog.Logger
	paused atomic.Bool
}

// Follow adds a follower, and must be called before [Listener.Run].
func (l *Listener) Follow(name string, fetch Fetch) *Follower {
	follower := l.newFollower(name, fetch)
	l.followers = append(l.followers, follower)
	return follower
}

// FollowAWhile is [Listener.Follow] for any time. The caller runs the follower, until the context that it gives has ended.
func (l *Listener) FollowAWhile(name string, fetch Fetch) (follower *Follower, run func(context.Context)) {
	follower = l.newFollower(name, fetch)
	return follower, func(ctx context.Context) {
		l.guests.Store(follower, nil)
		defer l.guests.Delete(follower)
		// This covers the commits from before it was listed.
		follower.Wake()
		follower.run(ctx)
	}
}

// Lead sets the one fetch that must run after a commit before the followers
// can see it. They are woken after each of its calls, also one that fails. It
// must be called before [Listener.Run].
func (l *Listener) Lead(name string, fetch Fetch) {
	l.leader = l.newFollower(name, func(ctx context.Context, wokeAt time.Time) (bool, error) {
		defer l.wakeFollowers(wokeAt)
		return fetch(ctx, wokeAt)
	})
	l.leader.Wake()
}

func (l *Listener) newFollower(name string, fetch Fetch) *Follower {
	return &Follower{fetch: fetch, bell: make(chan time.Time, 1), logger: l.options.Logger.With("follower", name)}
}

// ring tells of a commit that may have happened.
func (l *Listener) ring() {
	if l.leader != nil {
		l.leader.Wake()
	} else {
		l.wakeFollowers(time.Now())
	}
}

func (l *Listener) wakeFollowers(at time.Time) {
	for _, follower := range l.followers {
		if !follower.paused.Load() {
			follower.wake(at)
		}
	}
	for guest := range l.guests.Range {
		guest.(*Follower).wake(at)
	}
}

// Wake causes a fetch that begins after this call. It never blocks.
func (f *Follower) Wake() { f.wake(time.Now()) }

// Pause lets commits pass unnoticed until the next [Follower.Wake]. Only the follower's own fetch may call it.
func (f *Follower) Pause() { f.paused.Store(true) }

func (f *Follower) wake(at time.Time) {
	select {
	case f.bell <- at:
	default:
	}
}

func (f *Follower) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case wokeAt := <-f.bell:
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
