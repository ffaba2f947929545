// Package forward delivers a queue's items to a webhook, a Kafka topic or a
// JetStream subject. It lies under cmd so that the library links none of their clients.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

const (
	// maxWatchers bounds the connections to the queue. A slow item keeps one of them busy.
	maxWatchers = 16
	// exclusiveBatch is the size of a pull from an exclusive queue, whose items are sent one by one.
	exclusiveBatch = 100
	// stopGrace is how long the items in flight may take after a stop, before they are given back.
	stopGrace = 5 * time.Second
)

// Options configure [Run]. None has a default.
type Options struct {
	QueueURL string
	Client   client.Options
	// Timeout bounds the sending of one item.
	Timeout time.Duration
	// Concurrency is the most items that are in flight at once.
	Concurrency int
	Logger      *slog.Logger
	Metrics     prometheus.Registerer
}

type forwarder struct {
	Options
	destination Destination
	metrics     *metrics
	outage      outage
	waiting     waitingItems

	// queue is the status as it was last read, and statusReads merges the reads that overlap.
	queue       atomic.Pointer[client.QueueStatus]
	statusReads singleflight.Group
	// queueWorks is set if the last read succeeded and showed no error.
	queueWorks atomic.Bool
	// watchFailsUntil is when the last failure of a watcher stops counting against the queue.
	watchFailsUntil atomic.Pointer[time.Time]
	// maxBatch is lowered until the server accepts it.
	maxBatch atomic.Int64

	// These keep a flood of failures from flooding the log.
	itemLog, outageLog, queueLog, standbyLog rate.Sometimes
}

func newForwarder(destination Destination, options Options) *forwarder {
	f := &forwarder{
		Options: options, destination: destination,
		waiting:    waitingItems{items: map[int64]waitingItem{}},
		outageLog:  rate.Sometimes{Interval: longestPause},
		itemLog:    rate.Sometimes{First: 20, Interval: time.Second},
		queueLog:   rate.Sometimes{Interval: 5 * time.Second},
		standbyLog: rate.Sometimes{Interval: time.Minute},
	}
	f.metrics = newMetrics(options.Metrics, f)
	f.maxBatch.Store(int64(max(options.Concurrency, exclusiveBatch)))
	return f
}

var errExclusiveChanged = errors.New("the queue's setting exclusive has changed")

// Run forwards items until ctx ends, and then finishes or gives back those that it
// holds. It fails only if the queue refuses it for good, or has lost its position.
func Run(ctx context.Context, destination Destination, options Options) error {
	f := newForwarder(destination, options)
	sending, release := pause.Grace(ctx, stopGrace)
	defer release()
	defer context.AfterFunc(ctx, func() { f.Logger.Info("stopping; the items in flight are finished or given back") })()

	err := f.awaitStatus(ctx)
	if err == nil {
		f.Logger.Info("forwarding", "queue", f.queue.Load().ID, "destination", destination.String())
		err = f.runWatchers(ctx, sending)
	}
	for errors.Is(err, errExclusiveChanged) {
		f.Logger.Info("watching anew", "exclusive", f.queue.Load().Exclusive)
		err = f.runWatchers(ctx, sending)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// runWatchers divides the concurrency among the watchers. Each sends its whole
// batch at once, so no item is leased and then left to wait.
func (f *forwarder) runWatchers(ctx, sending context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	exclusive, watchers, items := f.queue.Load().Exclusive, min(f.Concurrency, maxWatchers), f.Concurrency
	if exclusive {
		watchers, items = 1, exclusiveBatch
	}
	refresh := func() {
		if f.refreshStatus(ctx); f.queue.Load().Exclusive != exclusive {
			stop(errExclusiveChanged)
		}
	}

	var group errgroup.Group
	for i := range watchers {
		w := &watcher{forwarder: f, size: (items + i) / watchers, inOrder: exclusive, refresh: refresh, sending: sending}
		group.Go(func() error {
			stop(w.run(ctx))
			return context.Cause(ctx)
		})
	}
	f.followStatus(ctx, refresh)
	return group.Wait()
}
