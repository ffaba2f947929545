package forward

import (
	"context"
	"time"
)

// evidenceWait is how long a failed item is held to see whether a later one gets through.
const evidenceWait = time.Second

// try is what was known of an item when it was sent.
type try struct {
	item  int64
	event string
	// isFirst is set if no failure of the event is remembered.
	isFirst bool
	// wasOvertaken is set if another item has been delivered since its previous failure.
	wasOvertaken bool
}

// judge reports whether a failure uses up an attempt. Unless the answer blames the item, that takes
// another item that gets through. A probe is no such sign, since it may pass while every item fails.
func (w *watcher) judge(ctx context.Context, permit permit, this try, failed *failure) (usesAttempt bool) {
	if failed.fault == itemAtFault {
		if permit.isTrial {
			w.markUp(permit)
		}
		return true
	}
	failedAt := w.history.addFailure(this.event, failed)
	details := []any{"item", this.item, "event", this.event, "reason", failed.reason}

	if permit.isTrial {
		// A Retry-After may concern only some items, so it holds all only if an untried one gets it too.
		var hold time.Duration
		if this.isFirst && permit.period.Err() == nil {
			hold = failed.retryAfter
		}
		w.markDown(permit, hold, details...)
		// The item may have been sent before the outage ended, so only its next failure can count.
		return false
	}
	works := this.wasOvertaken || !w.inOrder && w.awaitDelivery(ctx, permit, failedAt)
	if ctx.Err() != nil || permit.period.Err() != nil {
		return false
	}
	if !works {
		w.markDown(permit, 0, details...)
	}
	return works && failed.fault != destinationAtFault
}

// awaitDelivery reports whether an item that was sent after a given time is soon delivered.
func (w *watcher) awaitDelivery(ctx context.Context, permit permit, since time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, evidenceWait)
	defer cancel()
	defer context.AfterFunc(permit.period, cancel)()
	return w.history.awaitDeliverySince(ctx, since)
}

func (f *forwarder) markDown(permit permit, hold time.Duration, details ...any) {
	if f.breaker.markDown(permit, hold) {
		f.Logger.Error("the destination is down; waiting for it without using up attempts", details...)
	} else if permit.isTrial && !f.breaker.isUp() {
		f.outageLog.Do(func() { f.Logger.Error("the destination is still down", details...) })
	}
}

func (f *forwarder) markUp(permit permit) {
	if f.breaker.markUp(permit) {
		f.Logger.Info("the destination is up again")
	}
}
