package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	// pullGrace is how long a cancelled Watch waits for a batch that may be on
	// its way. Hanging up on one would cost its items an attempt.
	pullGrace = 250 * time.Millisecond
	// stalledPullInterval keeps a stalled queue that answers at once from being polled in a loop.
	stalledPullInterval = time.Second
	stallReportInterval = time.Minute
)

// Watch yields a queue's items, up to most at a time, and connects again after
// any passing failure. Items that the loop's body has not settled are nacked.
//
// Once ctx ends no further batch is yielded, but the body can still ack or
// extend the one that it has. Each such call then waits 5 s at most.
//
// An error is the last thing yielded, as with [Stream]. An exclusive queue that
// has another watcher is one, unless this call has watched it before.
func Watch(ctx context.Context, queueURL string, most int, options Options) iter.Seq2[*Batch, error] {
	options.SilenceTimeout = cmp.Or(options.SilenceTimeout, defaultSilence)
	return func(yield func(*Batch, error) bool) {
		to, err := parseOneQueue(queueURL, options)
		if err == nil {
			w := &watcher{dialer: dialer{to: to, options: options}, most: most}
			err = retry(ctx, options, func(working func()) error {
				return w.watch(ctx, working, func(batch *Batch) bool { return yield(batch, nil) })
			})
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// watcher is one call of [Watch].
type watcher struct {
	dialer
	most int
	// stallReports is nil while the queue is not stalled.
	stallReports *rate.Sometimes
}

// watch pulls on one connection. It returns nil if deliver asks to stop.
func (w *watcher) watch(ctx context.Context, working func(), deliver func(*Batch) bool) error {
	// Only the handshake ends with ctx, so that finished work can still be acked.
	connection, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	detach := context.AfterFunc(ctx, hangUp)
	l, err := w.dial(connection)
	detach()
	// The other watcher may be this one's last connection, which the server has yet to give up.
	if refused, ok := errors.AsType[*Error](err); ok && refused.Code == reader.CodeConflict {
		refused.Retry = w.connected
	}
	if err != nil {
		return err
	}
	defer l.close()

	for ctx.Err() == nil {
		batch, err := w.pull(ctx, l)
		if err != nil {
			return err
		}
		working()
		if batch == nil {
			continue
		}
		if ctx.Err() != nil {
			_ = batch.GiveBack() // If it fails, hanging up releases the items.
			break
		}
		carryOn := deliver(batch)
		// This also waits for a call from another goroutine, and keeps later ones off the link.
		err = batch.Nack()
		if !carryOn {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// pull returns nil if the queue had nothing to give.
func (w *watcher) pull(ctx context.Context, l *link) (*Batch, error) {
	defer l.endAfter(ctx, pullGrace)()
	began, wait := time.Now(), w.options.SilenceTimeout/3
	answer, err := l.exchange(object{"type": "pull", "max": w.most, "wait_ms": wait.Milliseconds()}, "", "items", "nop")
	switch {
	case err != nil:
		return nil, err
	case answer.Stalled:
		w.awaitStalled(ctx, answer.Reason, max(0, min(wait, stalledPullInterval)-time.Since(began)))
		return nil, nil
	}
	w.stallReports = nil
	if len(answer.Items) == 0 {
		return nil, nil
	}
	return newBatch(ctx, l, answer)
}

// awaitStalled reports a stall now and then, and pauses before the next pull.
func (w *watcher) awaitStalled(ctx context.Context, reason string, pause time.Duration) {
	if w.stallReports == nil {
		w.stallReports = &rate.Sometimes{Interval: stallReportInterval}
	}
	if report := w.options.OnRetry; report != nil {
		w.stallReports.Do(func() {
			report(&Error{Code: reader.CodeUnavailable, Retry: true, Message: "the queue is stalled: " + reason}, pause)
		})
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}
