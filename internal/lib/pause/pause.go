// Package pause has the waits between tries, each of which a context can cut short.
package pause

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// For waits, and reports whether ctx outlasted that.
func For(ctx context.Context, period time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(period):
		return true
	}
}

// Growing returns pauses that grow from 50 ms to the longest.
func Growing(longest time.Duration) *backoff.ExponentialBackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, longest
	return pauses
}

// Grace returns a context that ends a period after ctx does, or at once on release.
func Grace(ctx context.Context, period time.Duration) (_ context.Context, release func()) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unregister := context.AfterFunc(ctx, func() { time.AfterFunc(period, cancel) })
	return graced, func() {
		unregister()
		cancel()
	}
}
