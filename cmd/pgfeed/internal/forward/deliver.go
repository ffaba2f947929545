package forward

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

// deliver sends one item, and says how to settle it.
func (w *watcher) deliver(ctx context.Context, item client.Item) outcome {
	message := Message{ID: item.EventID, Key: item.Group, Body: item.JSON}
	if w.inOrder && message.Key == nil {
		// Kafka keeps the order of one key only.
		message.Key = &w.queue.Load().ID
	}
	failed, took := w.send(ctx, message)
	if failed == nil {
		w.waiting.forget(item.ID)
		w.metrics.delivered.Inc()
		if w.outage.end() {
			w.Logger.Info("the destination is up again")
		}
		return outcome{id: item.ID, delivered: true}
	}
	if ctx.Err() != nil {
		// The forwarder itself has cut the send short.
		return outcome{id: item.ID}
	}

	result := outcome{id: item.ID, usesAttempt: failed.rejected}
	if failed.rejected {
		w.waiting.forget(item.ID)
		result.reason, result.delay = failed.reason, rejectedDelay(w.queue.Load().Backoff, item.Attempt, failed.retryAfter)
	} else {
		result.delay, result.pause = w.backOff(item.ID, failed, took)
	}
	w.reportFailure(item, message, failed)
	return result
}

// send returns nil if the message was delivered.
func (f *forwarder) send(ctx context.Context, message Message) (_ *failure, took time.Duration) {
	f.metrics.inFlight.Inc()
	defer f.metrics.inFlight.Dec()
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	began := time.Now()
	err := f.destination.Send(ctx, message)
	took = time.Since(began)
	f.metrics.sendSeconds.Observe(took.Seconds())
	if err == nil {
		return nil, took
	}
	failed := failureOf(err)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		failed.reason = fmt.Sprintf("timed out after %s: %s", f.Timeout, failed.reason)
	}
	return &failed, took
}

// backOff returns how long an unavailable item waits, and how long its watcher pauses.
func (f *forwarder) backOff(id int64, failed *failure, took time.Duration) (delay, pause time.Duration) {
	age := f.outage.age()
	delay, pause = shortestDelay, pauseAfter(*failed, age)
	// No other item could pass one that is unreachable, so it need not make room.
	if !failed.unreachable {
		atOnce := min(int64(f.Concurrency), maxWatchers*f.maxBatch.Load())
		perItem := (took + max(pause, searchPause)) / time.Duration(atOnce)
		// Whole seconds let the items of a batch share a nack.
		delay = (f.waiting.delay(id, age, failed.retryAfter, perItem) + time.Second - 1).Truncate(time.Second)
	}
	f.outage.extend(delay + longestPause + f.Timeout)
	return delay, pause
}

func (f *forwarder) reportFailure(item client.Item, message Message, failed *failure) {
	f.metrics.failed.WithLabelValues(strconv.FormatBool(failed.rejected)).Inc()
	details := []any{"item", item.ID, "event", message.ID, "attempt", item.Attempt, "counted", failed.rejected, "reason", failed.reason}
	switch {
	case failed.rejected || f.outage.destinationIsUp():
		f.itemLog.Do(func() { f.Logger.Warn("an item failed", details...) })
	case f.outage.report():
		f.Logger.Error("the destination is down; waiting for it without using up attempts", details...)
	default:
		f.outageLog.Do(func() { f.Logger.Error("the destination is still down", details...) })
	}
}
