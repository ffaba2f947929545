package forward

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// standbyInterval is the pause between tries at an exclusive queue that has a watcher.
const standbyInterval = time.Second

// watcher is one connection to the queue, and has one batch at a time.
type watcher struct {
	*forwarder
	size    int
	inOrder bool
	// refresh reads the queue's status, and stops all watchers if they no longer suit it.
	refresh func()
	// sending outlasts a stop by stopGrace.
	sending context.Context
}

// run returns ctx's error, or one that another try cannot mend.
func (w *watcher) run(ctx context.Context) error {
	for ctx.Err() == nil {
		size := min(w.size, int(w.maxBatch.Load()))
		w.refresh()
		err := w.watch(ctx, size)
		refusal, _ := errors.AsType[*client.Error](err)
		switch {
		case refusal != nil && refusal.Code == reader.CodeConflict:
			w.standbyLog.Do(func() { w.Logger.Info("the queue is exclusive and has a watcher; standing by") })
			pause.For(ctx, standbyInterval)
		case refusal != nil && refusal.Field == "max" && size > 1:
			w.maxBatch.Store(int64(size / 2))
		default:
			return withoutURL(err)
		}
	}
	return ctx.Err()
}

// watch forwards batches until the queue refuses it or ctx ends.
func (w *watcher) watch(ctx context.Context, size int) error {
	options := w.Client
	options.OnRetry = func(err error, pause time.Duration) {
		w.reportWatchError(err, pause)
		// The server hangs up on its watchers when the setting exclusive changes.
		w.refresh()
	}

	for batch, err := range client.Watch(ctx, w.QueueURL, size, options) {
		if err != nil {
			return err
		}
		if period := w.forward(ctx, batch); period > 0 {
			// The watcher holds no item meanwhile, and any other's delivery ends the pause.
			select {
			case <-time.After(period):
			case <-w.outage.nextDelivery():
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}
