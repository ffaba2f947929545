package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
)

const (
	probeInterval = time.Second
	// lagLimit is how long this instance's database may stay behind another's,
	// as a standby does that has lost its primary.
	lagLimit = 10 * time.Second
)

var (
	errSourceSilent = unavailable("the source's database does not answer")
	errSourceLags   = unavailable("the source's database has fallen behind another server's")
)

// sourceHealth is whether this instance can fill queues from its source. The
// queues may be in another database, so its heartbeat says nothing of that.
type sourceHealth struct {
	hub     *hub.Hub
	members *membership
	answers watchdog.Watchdog

	mu    sync.Mutex
	final int64
	// target is how far another instance was at behindSince, which is zero unless this one has yet to get there.
	target      int64
	behindSince time.Time
}

func (h *sourceHealth) run(ctx context.Context) {
	every(ctx, probeInterval, nil, func() {
		known := h.members.roster()
		// The final block of another chain would make the others seem behind.
		if !slices.ContainsFunc(known.queues, func(q rosterEntry) bool { return !q.isOfOtherOrigin }) {
			h.answers.End(nil)
			return
		}
		h.answers.Begin()
		status, err := h.hub.Status(ctx)
		h.answers.End(err)
		if err == nil {
			h.note(status.Final, known.furthestFinal())
		}
	})
}

func (h *sourceHealth) note(final, furthest int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.final = final
	switch {
	case final >= furthest:
		h.behindSince = time.Time{}
	case h.behindSince.IsZero() || final >= h.target:
		h.target, h.behindSince = furthest, time.Now()
	}
}

// failure returns why the source is of no use, or nil.
func (h *sourceHealth) failure() error {
	if err := h.answers.Stall(watchdog.Grace); errors.Is(err, watchdog.ErrNoAnswer) {
		return errSourceSilent
	} else if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.behindSince.IsZero() && time.Since(h.behindSince) > lagLimit {
		return errSourceLags
	}
	return nil
}

// usableFinal is what the heartbeat says of the source.
func (h *sourceHealth) usableFinal() *int64 {
	if h.failure() != nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return new(h.final)
}
