package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

// deliver makes one send, gives each of its items an outcome, and reports whether all were delivered.
// If it finds the destination unavailable, it pauses before it gives up its slot.
func (p *pipeline) deliver(ctx, leased context.Context, items []Item, outcomes chan<- outcome) (areDelivered bool) {
	results, took := p.send(leased, items)
	if !p.limits.IsAtomic || len(items) == 1 || results[0] == nil || leased.Err() != nil || !destination.FailureOf(results[0]).IsRejected {
		return p.conclude(ctx, leased, items, results, took, nil, outcomes)
	}
	p.itemLog.Do(func() {
		p.Logger.Warn("a batch was rejected; sending its items one by one", "items", len(items), "reason", results[0])
	})
	for areDelivered = true; len(items) > 0 && ctx.Err() == nil && leased.Err() == nil; items = items[1:] {
		results, took = p.send(leased, items[:1])
		if results[0] != nil && (p.inOrder || !destination.FailureOf(results[0]).IsRejected) {
			return p.conclude(ctx, leased, items[:1], results, took, items[1:], outcomes)
		}
		how, _ := p.judge(leased, items[0], results[0], took)
		outcomes <- outcome{items[0].Number, how, len(items) == 1}
		areDelivered = areDelivered && how.isDelivered
	}
	giveBack(items, outcomes)
	return areDelivered && len(items) == 0
}

// conclude ends a send, of which some items have results and the rest are unsent.
func (p *pipeline) conclude(ctx, leased context.Context, items []Item, results []error, took time.Duration, unsent []Item, outcomes chan<- outcome) (areDelivered bool) {
	verdicts, pause := make([]verdict, len(items)), time.Duration(0)
	for i, item := range items {
		var wanted time.Duration
		verdicts[i], wanted = p.judge(leased, item, results[i], took)
		pause = max(pause, wanted)
	}
	var delivery <-chan struct{}
	if pause > 0 && !slices.Contains(results, nil) {
		// The slot stays taken, so nothing is pulled for it.
		delivery = p.outage.nextDelivery()
		p.add(1, holding{sends: 1})
		defer p.add(-1, holding{sends: 1})
	}
	for i, item := range items {
		outcomes <- outcome{item.Number, verdicts[i], i == len(items)-1 && len(unsent) == 0}
	}
	giveBack(unsent, outcomes)
	if delivery != nil {
		select {
		case <-time.After(pause):
		case <-delivery:
		case <-ctx.Done():
		}
	}
	return !slices.ContainsFunc(verdicts, func(how verdict) bool { return !how.isDelivered })
}

func (f *forwarder) send(ctx context.Context, items []Item) (results []error, took time.Duration) {
	messages := make([]destination.Message, len(items))
	for i, item := range items {
		messages[i] = item.Message
	}
	f.metrics.inFlight.Add(float64(len(items)))
	defer f.metrics.inFlight.Sub(float64(len(items)))
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	began := time.Now()
	results = f.to.Send(ctx, messages)
	took = time.Since(began)
	f.metrics.sendSeconds.Observe(took.Seconds())
	for i, err := range results {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			failed := destination.FailureOf(err)
			failed.Reason = fmt.Sprintf("timed out after %s: %s", f.Timeout, failed.Reason)
			results[i] = &failed
		}
	}
	if slices.Contains(results, nil) && f.outage.end(began) {
		f.Logger.Info("the destination is up again")
	}
	return results, took
}

// judge says how to settle an item, and for how long an unavailable destination is to be spared.
func (p *pipeline) judge(leased context.Context, item Item, result error, took time.Duration) (how verdict, pause time.Duration) {
	if result == nil {
		p.waiting.forget(item.Number)
		p.delivered.Add(1)
		p.lastFailure.Store(nil)
		return verdict{isDelivered: true}, 0
	}
	if leased.Err() != nil {
		// The forwarder itself has cut the send short.
		return verdict{}, 0
	}
	failed := destination.FailureOf(result)
	if failed.IsRejected {
		p.waiting.forget(item.Number)
		how = verdict{usesAttempt: true, reason: failed.Reason, delay: rejectedDelay(p.queue.Load().Backoff, item.Attempt, failed.RetryAfter)}
	} else {
		how.delay, pause = p.backOff(item.Number, failed, took)
	}
	p.reportFailure(item, failed)
	return how, pause
}

// backOff returns how long an unavailable item waits, and how long its slot pauses.
func (p *pipeline) backOff(number int64, failed destination.Failure, took time.Duration) (delay, pause time.Duration) {
	age := p.outage.age()
	delay, pause = shortestDelay, pauseAfter(failed, age)
	// No other item could pass one that is unreachable, so it need not make room.
	if !failed.IsUnreachable {
		perItem := (took + max(pause, searchPause)) / time.Duration(p.limits.Sends*p.limits.Batch)
		// Whole seconds let the items of a batch share a nack.
		delay = (p.waiting.delay(number, age, failed.RetryAfter, perItem) + time.Second - 1).Truncate(time.Second)
	}
	p.outage.extend(delay + longestPause + p.Timeout)
	return delay, pause
}

func (f *forwarder) reportFailure(item Item, failed destination.Failure) {
	f.lastFailure.Store(&failed.Reason)
	f.metrics.failed.WithLabelValues(strconv.FormatBool(failed.IsRejected)).Inc()
	details := []any{"item", item.Number, "event", item.ID, "attempt", item.Attempt, "counted", failed.IsRejected, "reason", failed.Reason}
	switch {
	case failed.IsRejected || f.outage.destinationIsUp():
		f.itemLog.Do(func() { f.Logger.Warn("an item failed", details...) })
	case f.outage.report():
		f.Logger.Error("the destination is down; waiting for it without using up attempts", details...)
	default:
		f.outageLog.Do(func() { f.Logger.Error("the destination is still down", details...) })
	}
}
