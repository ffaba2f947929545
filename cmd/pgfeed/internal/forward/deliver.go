package forward

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

const (
	// A failed item waits between these, unless the queue's back-off or Retry-After says otherwise.
	shortestDelay = time.Second
	longestDelay  = time.Minute
)

// deliver sends one item. If that fails, it decides between the item and the destination.
func (w *watcher) deliver(ctx context.Context, permit permit, item client.Item) outcome {
	message := Message{ID: item.EventID, Key: item.Group, Body: item.JSON}
	if w.inOrder && message.Key == nil {
		// Kafka keeps the order of one key only.
		message.Key = &w.queue.Load().ID
	}
	sentAt, failedBefore := time.Now(), w.history.lastFailure(message.ID)
	this := try{item: item.ID, event: message.ID, isFirst: failedBefore.IsZero(), wasOvertaken: w.history.deliveredSince(failedBefore)}
	failed := w.send(ctx, message)
	if failed == nil {
		w.history.addDelivery(message.ID, sentAt)
		w.metrics.delivered.Inc()
		if permit.isTrial {
			w.markUp(permit)
		}
		return outcome{id: item.ID, delivered: true}
	}
	if ctx.Err() != nil {
		return outcome{id: item.ID}
	}

	result := outcome{id: item.ID, reason: failed.reason, usesAttempt: w.judge(ctx, permit, this, failed)}
	switch {
	case failed.retryAfter > 0 || !result.usesAttempt:
		result.delay = max(failed.retryAfter, shortestDelay)
	case w.queue.Load().Backoff == "":
		result.delay = min(shortestDelay<<min(max(item.Attempt-1, 0), 10), longestDelay)
	}
	w.metrics.failed.WithLabelValues(strconv.FormatBool(result.usesAttempt)).Inc()
	if result.usesAttempt {
		w.history.forget(message.ID)
	}
	if result.usesAttempt || w.breaker.isUp() {
		w.itemLog.Do(func() {
			w.Logger.Warn("an item failed", "item", item.ID, "event", message.ID, "attempt", item.Attempt, "counted", result.usesAttempt, "reason", failed.reason)
		})
	}
	return result
}

func (f *forwarder) send(ctx context.Context, message Message) *failure {
	if err := f.slots.Acquire(ctx, 1); err != nil {
		return &failure{fault: destinationAtFault, reason: err.Error()}
	}
	defer f.slots.Release(1)
	f.inFlight.Add(1)
	defer f.inFlight.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	began := time.Now()
	err := f.destination.Send(ctx, message)
	f.metrics.sendSeconds.Observe(time.Since(began).Seconds())
	if err == nil {
		return nil
	}
	failed, ok := errors.AsType[*failure](err)
	if !ok {
		failed = &failure{fault: destinationAtFault, reason: err.Error()}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		failed = &failure{fault: failed.fault, retryAfter: failed.retryAfter, reason: fmt.Sprintf("timed out after %s: %s", f.Timeout, failed.reason)}
	}
	return failed
}
