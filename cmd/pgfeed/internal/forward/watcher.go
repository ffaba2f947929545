package forward

import (
	"context"
	"errors"
	"strings"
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
	for {
		permit, err := w.breaker.await(ctx)
		if err != nil {
			return err
		}
		size := min(w.size, int(w.maxBatch.Load()))
		if permit.isTrial {
			size = min(trialBatch, int(w.maxBatch.Load()))
		}
		w.refresh()
		err = w.watch(ctx, permit, size)
		refusal, _ := errors.AsType[*client.Error](err)
		switch {
		case err == nil:
		case refusal != nil && refusal.Code == reader.CodeConflict:
			w.standbyLog.Do(func() { w.Logger.Info("the queue is exclusive and has a watcher; standing by") })
			pause.For(ctx, standbyInterval) // The next permit sees the end of ctx.
		case refusal != nil && refusal.Code == reader.CodeBadRequest && strings.Contains(refusal.Message, "--max-batch") && size > 1:
			w.maxBatch.Store(int64(size / 2))
		default:
			return withoutURL(err)
		}
	}
}

// watch forwards batches until its permit ends. A trial ends once it has sent something. It leaves only
// between pulls, since hanging up on a batch that is on its way would cost the items an attempt.
func (w *watcher) watch(ctx context.Context, permit permit, size int) error {
	var search *trial
	if permit.isTrial {
		search = w.newTrial(permit, size)
	}
	options := w.Client
	options.OnRetry = func(err error, pause time.Duration) {
		w.reportWatchError(err, pause)
		// The server hangs up on its watchers when the setting exclusive changes.
		w.refresh()
	}

	for batch, err := range client.Watch(ctx, w.QueueURL, size, options) {
		switch {
		case err != nil:
			return err
		case permit.period.Err() != nil:
			_ = batch.GiveBack() // If it fails, the items come again all the same.
		case !permit.isTrial:
			w.forward(ctx, permit, batch, batch.Items)
		case search.take(ctx, batch):
			return nil
		}
		if permit.period.Err() != nil {
			break
		}
	}
	return nil
}
