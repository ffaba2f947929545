package hub

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/reader"
)

const stallCheckInterval = 250 * time.Millisecond

// These reads have succeeded, and yet the stream cannot go on.
var (
	errHeld = &reader.Error{
		Code: reader.CodeUnavailable, Retry: true,
		Message: "the database is in the midst of a change, such as a takeover, that its writer has not finished",
	}
	errWentBack = &reader.Error{
		Code: reader.CodeUnavailable, Retry: true,
		Message: "the database has gone back behind what was delivered, as after a failover, a restore, a reindex or a deep reorg",
	}
)

// obstacle returns what keeps a stream from going on after a read, or nil.
func obstacle(read driver.Batch, err error) error {
	switch {
	case err != nil:
		return err
	case read.State == driver.Held:
		return errHeld
	case read.State == driver.Ahead:
		return errWentBack
	}
	return nil
}

// stallOf describes the stall of some work, or returns nil if it has none.
func stallOf(work string, w *watchdog.Watchdog) *reader.Error {
	err := w.Stall(watchdog.Grace)
	// An ordinary takeover, or a writer's restart, takes about as long as the grace.
	if errors.Is(err, errHeld) || errors.Is(err, errWentBack) {
		err = w.Stall(2 * watchdog.Grace)
	}
	if err == nil {
		return nil
	}
	cause := "the database " + pgcode.Summary(err)
	if coded, ok := errors.AsType[*reader.Error](err); ok {
		cause = coded.Message
	}
	return &reader.Error{Code: reader.CodeUnavailable, Retry: true, IsBlocked: reader.Classify(describe(err)) == reader.Blocked, Message: work + ": " + cause}
}

const (
	cannotNumber = "changes cannot be numbered"
	cannotRead   = "new events cannot be read"
)

// watchStalls publishes each tail's stall until ctx ends. A read that never
// returns can report nothing, so this looks at the clock.
func (h *Hub) watchStalls(ctx context.Context) {
	ticker := time.NewTicker(stallCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		before, numbering := h.stall(), stallOf(cannotNumber, &h.numbering)
		for _, t := range h.tails() {
			t.setStall(cmp.Or(numbering, stallOf(cannotRead, &t.watchdog)))
		}
		if now := h.stall(); now != nil && before == nil {
			h.options.Logger.Error("delivery has stalled", "reason", now.Message)
		} else if now == nil && before != nil {
			h.options.Logger.Info("delivery goes on")
		}
	}
}

// setStall wakes the subscribers when a stall begins or ends, so that they hear of it at once.
func (t *tail) setStall(stall *reader.Error) {
	before := t.stall.Swap(stall)
	if (before == nil) == (stall == nil) {
		return
	}
	wakeAll(t.hub.subscriptions.list())
}

// stall says what keeps the hub from delivering, or is nil.
func (h *Hub) stall() (stall *reader.Error) {
	for _, t := range h.tails() {
		stall = cmp.Or(stall, t.stall.Load())
	}
	return stall
}

// stall says what keeps this subscription from going on, or is nil.
func (s *Subscription) stall() *reader.Error {
	if s.state != following && !s.atTip {
		if own := stallOf(cannotRead, &s.watchdog); own != nil || s.getsOnAlone() {
			return own
		}
	}
	return s.tail.stall.Load()
}

// getsOnAlone reports whether a subscriber that is catching up does so without the tail.
// While reads hang, its turn may be long in coming, which its watchdog cannot see.
func (s *Subscription) getsOnAlone() bool {
	if s.state == reading {
		return !s.watchdog.HasFailed() && time.Since(s.read.askedAt) < watchdog.Grace
	}
	return s.state != waiting
}

// isLive reports whether the subscriber has all that has been committed.
func (s *Subscription) isLive() bool { return s.atTip && s.tail.isDelivering() }

// isDelivering reports whether a commit would reach the tail's subscribers.
func (t *tail) isDelivering() bool { return t.hub.state.Load() == hubRunning && t.stall.Load() == nil }
