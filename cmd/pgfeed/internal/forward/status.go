package forward

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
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
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 10*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		_, err := f.readStatus(ctx)
		if refusal, ok := errors.AsType[*reader.Error](err); ok && !refusal.Retry {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) { f.reportQueueError(err) }))
	return err
}

func (f *forwarder) readStatus(ctx context.Context) (reader.QueueStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := f.from.Status(ctx)
	if err == nil {
		f.queue.Store(&status)
	}
	f.queueWorks.Store(err == nil && status.Error == nil)
	return status, err
}

// followStatus reads it now and then until ctx ends, since an idle watcher is slow to learn of trouble.
func (f *forwarder) followStatus(ctx context.Context) {
	for last := time.Now(); pause.For(ctx, recheckInterval); {
		if f.queueIsUp() && time.Since(last) < statusInterval {
			continue
		}
		status, err := f.readStatus(ctx)
		if last = time.Now(); err == nil && status.Error != nil {
			err = status.Error
		}
		if err != nil && ctx.Err() == nil {
			f.logQueueError(err)
		}
	}
}

func (f *forwarder) queueIsUp() bool {
	until := f.watchFailsUntil.Load()
	return f.queueWorks.Load() && (until == nil || time.Now().After(*until))
}

// reportWatchError counts the queue as down until the next try, since its status may be served while watchers are refused.
func (f *forwarder) reportWatchError(err error, pause time.Duration) {
	if isOccupied(err) {
		f.standbyLog.Do(func() { f.Logger.Info("the queue is exclusive and has a watcher; standing by") })
		return
	}
	f.reportQueueError(err)
	f.watchFailsUntil.Store(new(time.Now().Add(pause + reconnectTime)))
}

func (f *forwarder) reportQueueError(err error) {
	f.metrics.queueErrors.Inc()
	f.logQueueError(err)
}

func (f *forwarder) logQueueError(err error) {
	f.queueLog.Do(func() { f.Logger.Warn("trouble with the queue; trying again", "error", destination.WithoutURL(err)) })
}
