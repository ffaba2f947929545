package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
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
	return func(yield func(*Batch, error) bool) {
		err := WatchWith(ctx, queueURL, options, func(w *Watcher) error {
			for {
				batch, err := w.Pull(ctx, most)
				if err != nil {
					return err
				} else if batch == nil {
					continue
				}
				carryOn := yield(batch, nil)
				// This also waits for a call from another goroutine.
				if err = batch.Nack(); !carryOn {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// WatchWith is [Watch] for a worker that pulls while it holds earlier batches. It calls work for each connection,
// and closes that when work returns. It connects again if work's error is a passing one, and otherwise returns it.
func WatchWith(ctx context.Context, queueURL string, options Options, work func(*Watcher) error) error {
	options.SilenceTimeout = cmp.Or(options.SilenceTimeout, defaultSilence)
	to, err := parseOneQueue(queueURL, options)
	if err != nil {
		return err
	}
	d, stalls := &dialer{to: to, options: options}, new(rate.Sometimes)
	return retry(ctx, options, func(working func()) error {
		// Only the handshake ends with ctx, so that finished work can still be acked.
		connection, hangUp := context.WithCancel(context.WithoutCancel(ctx))
		defer hangUp()
		detach := context.AfterFunc(ctx, hangUp)
		l, err := d.dial(connection)
		detach()
		// The other watcher may be this one's last connection, which the server has yet to give up.
		if refused, ok := errors.AsType[*Error](err); ok && refused.Code == reader.CodeConflict {
			refused.Retry = d.connected
		}
		if err != nil {
			return err
		}
		w := &Watcher{exchange: &exchange{link: l, calls: map[string]chan queueAnswer{}}, options: options, watching: ctx, working: working, stallReports: stalls}
		var reading sync.WaitGroup
		defer reading.Wait()
		defer l.close()
		reading.Go(func() { l.end(w.exchange.run()) })
		return work(w)
	})
}

// Watcher is one connection to a queue. One goroutine at a time may pull, while others settle its batches.
type Watcher struct {
	exchange *exchange
	options  Options
	// watching is the context of the WatchWith.
	watching     context.Context
	working      func()
	stallReports *rate.Sometimes
}

// Context ends when the connection does. Its batches may then be with other workers.
func (w *Watcher) Context() context.Context { return w.exchange.ctx }

// Pull leases up to most items. It returns nil if the queue has had none for some seconds.
func (w *Watcher) Pull(ctx context.Context, most int) (*Batch, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	began, wait := time.Now(), w.options.SilenceTimeout/3
	message := object{"type": "pull", "max": most, "wait_ms": wait.Milliseconds()}
	if w.options.MaxBytes != 0 {
		message["max_bytes"] = w.options.MaxBytes
	}
	// A pull that went on waiting would lease again whatever is given back before the hang-up.
	defer context.AfterFunc(ctx, func() { _ = w.exchange.send(object{"type": "cancel"}) })()
	pulling, release := pause.Grace(ctx, pullGrace)
	defer release()
	answer, err := w.exchange.call(pulling, message, "", "items", "nop")
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	w.working()
	if answer.Stalled {
		w.awaitStalled(ctx, answer.Reason, max(0, min(wait, stalledPullInterval)-time.Since(began)))
		return nil, nil
	}
	if *w.stallReports = (rate.Sometimes{}); len(answer.Items) == 0 {
		return nil, nil
	}
	batch, err := newBatch(w.watching, w.exchange, answer)
	if err == nil && ctx.Err() != nil {
		_ = batch.GiveBack() // If it fails, hanging up releases the items.
		return nil, context.Cause(ctx)
	}
	return batch, err
}

// awaitStalled reports a stall now and then, and pauses before the next pull.
func (w *Watcher) awaitStalled(ctx context.Context, reason string, period time.Duration) {
	w.stallReports.Interval = stallReportInterval
	if report := w.options.OnRetry; report != nil {
		w.stallReports.Do(func() {
			report(&Error{Code: reader.CodeUnavailable, Retry: true, Message: "the queue is stalled: " + reason}, period)
		})
	}
	pause.For(ctx, period)
}
