package changelog

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

const (
	// The pause between two audits in the background grows with their cost, within these bounds.
	minAuditPause, maxAuditPause = 500 * time.Millisecond, 3 * time.Second
	pausePerAuditTime            = 50
	// cacheAge is how long a segment that nobody reads stays in memory.
	cacheAge = 2 * time.Minute
	// maintainTimeout ends a call on a dead link. Every read waits for a call that is loading the catalog.
	maintainTimeout = 30 * time.Second
)

// Maintain audits, prunes and merges beside the sequencer, so that no commit waits for that.
func (s *source) Maintain(ctx context.Context) {
	defer s.maintainedAt.Store(0)
	u := upkeep{source: s, merger: store.Merger{Log: s.log}, warnings: rate.Sometimes{Interval: time.Minute}}
	for {
		began := time.Now()
		auditing, cancel := context.WithTimeout(ctx, maintainTimeout)
		more, err := s.audit(auditing, nil)
		cancel()
		period := min(max(minAuditPause, pausePerAuditTime*time.Since(began)), maxAuditPause)
		// A failure is left for the sequencer to meet, where it shows as a stall.
		if err == nil {
			s.maintainedAt.Store(time.Now().UnixNano())
			more = u.run(ctx) || more
		}
		if s.log.Trim(cacheAge); more {
			period = minAuditPause / 10
		}
		if !pause.For(ctx, period) {
			return
		}
	}
}

func (a *auditor) isMaintained() bool {
	return time.Since(time.Unix(0, a.maintainedAt.Load())) < maxAuditPause+2*time.Second
}

// Retention implements [driver.Retainer].
func (s *source) Retention(ctx context.Context) (time.Duration, error) {
	state, err := s.log.Recent(ctx, 0)
	if err != nil {
		return 0, s.explain(ctx, err)
	}
	return state.Retention(), nil
}

// Retain implements [driver.Retainer].
func (s *source) Retain(ctx context.Context, retention time.Duration) error {
	return s.explain(ctx, s.log.Retain(ctx, retention))
}

// upkeep keeps the log small.
type upkeep struct {
	*source
	merger store.Merger
	// retainedIn is the epoch in which it has stored its retention.
	retainedIn string
	pruneAt    time.Time
	warnings   rate.Sometimes
}

// run works for a moment. It reports its own failure, which stops no delivery.
func (u *upkeep) run(ctx context.Context) (more bool) {
	const moment = 250 * time.Millisecond
	if u.log.Known().IsStandby {
		return false
	}
	var err error
	for began := time.Now(); time.Since(began) < moment; {
		if more, err = u.next(ctx); err != nil || !more {
			break
		}
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrStale) && !pgcode.Is(err, pgcode.ReadOnlyTransaction) {
		u.warnings.Do(func() { u.options.Logger.Warn("the change log cannot be pruned or merged, and grows", "error", err) })
	}
	return err == nil && more
}

func (u *upkeep) next(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, maintainTimeout)
	defer cancel()
	state := u.log.Known()
	if retain := u.options.Retain; retain != 0 && u.retainedIn != state.Epoch {
		if err := u.log.Retain(ctx, retain); err != nil {
			return false, err
		}
		u.retainedIn = state.Epoch
		return true, nil
	}
	if time.Now().Before(u.pruneAt) {
		return u.merger.Merge(ctx)
	}
	if more, err = u.log.Prune(ctx); !more {
		u.pruneAt = time.Now().Add(min(state.Retention()/10, time.Minute))
	}
	return more, err
}
