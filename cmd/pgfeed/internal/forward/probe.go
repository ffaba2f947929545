package forward

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

// idleAfter is longer than any pause between trials, so an item that keeps failing is never taken for silence.
const idleAfter = longestTrialPause + 3*time.Second

// probeWhileIdle keeps the destination's state true while there is no item to tell it: before
// the first, after another forwarder has taken them all, and on standby.
func (f *forwarder) probeWhileIdle(ctx context.Context) {
	first, began := f.breaker.current(), time.Now()
	if err := f.probe(ctx); err != nil && ctx.Err() == nil && !f.history.deliveredSince(began) {
		f.markDown(first, 0, "reason", err.Error())
	}
	untilIdle := func() time.Duration { return time.Until(f.history.quietSince().Add(idleAfter)) }
	// An item that is in flight or has just failed says more than a probe.
	isIdle := func() bool { return f.inFlight.Load() == 0 && untilIdle() <= 0 }
	for pause.For(ctx, longestTrialPause) && pause.For(ctx, min(untilIdle(), longestTrialPause)) {
		if now := f.breaker.current(); now.isTrial && isIdle() && f.passesProbe(ctx, now) && isIdle() {
			f.markUp(now)
		}
	}
}

// passesProbe reports whether the destination answers. It does not ask once the trial is moot, or while a Retry-After lasts.
func (f *forwarder) passesProbe(ctx context.Context, trial permit) bool {
	if ctx.Err() != nil || trial.period.Err() != nil || time.Now().Before(f.history.quietSince()) {
		return false
	}
	err := f.probe(ctx)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		f.Logger.Warn("a probe failed", "reason", err.Error())
	}
	return err == nil
}

func (f *forwarder) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	f.metrics.probes.Inc()
	return f.destination.Probe(ctx)
}
