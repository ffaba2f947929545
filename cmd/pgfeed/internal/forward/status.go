package forward

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	// statusInterval is how soon a change of the queue's back-off, or a silent server, is noticed.
	statusInterval = 30 * time.Second
	statusTimeout  = 10 * time.Second
	// recheckInterval takes the place of statusInterval while the queue is down.
	recheckInterval = time.Second
	// reconnectTime is how long a watcher's next try is given to fail too, before the queue counts as up.
	reconnectTime = 2 * time.Second
)

// awaitStatus outlasts a server that is away when the forwarder starts.
func (f *forwarder) awaitStatus(ctx context.Context) error {
	if err := checkQueueURL(f.QueueURL); err != nil {
		return err
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 10*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := f.readStatus(ctx)
		if refusal, ok := errors.AsType[*client.Error](err); ok && !refusal.Retry {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) { f.reportQueueError(err) }))
	return err
}

// checkQueueURL has the client read the URL, in a call that is cancelled before it connects.
func checkQueueURL(queueURL string) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := client.PeekQueue(ctx, queueURL, 1, client.Options{}); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (f *forwarder) readStatus(ctx context.Context) error {
	_, err, _ := f.statusReads.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		queues, err := client.ListQueues(ctx, f.QueueURL, f.Client)
		if err == nil {
			f.queue.Store(&queues[0])
		}
		f.queueWorks.Store(err == nil && queues[0].Error == nil)
		return nil, err
	})
	return err
}

// followStatus calls refresh now and then until ctx ends, since an idle watcher is slow to learn of trouble.
func (f *forwarder) followStatus(ctx context.Context, refresh func()) {
	for last := time.Now(); pause.For(ctx, recheckInterval); {
		if !f.queueWorks.Load() || time.Since(last) >= statusInterval {
			refresh()
			last = time.Now()
		}
	}
}

// refreshStatus reads the status, and logs why if the queue is down.
func (f *forwarder) refreshStatus(ctx context.Context) {
	err := f.readStatus(ctx)
	if stopped := f.queue.Load().Error; err == nil && stopped != nil {
		err = stopped
	}
	if err != nil && ctx.Err() == nil {
		f.logQueueError(err)
	}
}

func (f *forwarder) queueIsUp() bool {
	until := f.watchFailsUntil.Load()
	return f.queueWorks.Load() && (until == nil || time.Now().After(*until))
}

// reportWatchError counts the queue as down until the next try, since its status may be served while watchers are refused.
func (f *forwarder) reportWatchError(err error, pause time.Duration) {
	f.reportQueueError(err)
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code != reader.CodeConflict {
		f.watchFailsUntil.Store(new(time.Now().Add(pause + reconnectTime)))
	}
}

func (f *forwarder) reportQueueError(err error) {
	f.metrics.queueErrors.Inc()
	f.logQueueError(err)
}

func (f *forwarder) logQueueError(err error) {
	f.queueLog.Do(func() { f.Logger.Warn("trouble with the queue; trying again", "error", withoutURL(err)) })
}
