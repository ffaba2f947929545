// Package forward delivers a queue's items to a destination.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	// stopGrace is how long the items in flight may take after a stop, before they are given back.
	stopGrace = 5 * time.Second
	// standbyInterval is the pause between tries at an exclusive queue that has a watcher.
	standbyInterval = time.Second
)

// Options configure [Run]. None has a default.
type Options struct {
	// Timeout bounds one send.
	Timeout time.Duration
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// OnStart, unless it is nil, gets the way to ask how the forwarder is doing.
	OnStart func(status func() *reader.ForwarderStatus)
}

type forwarder struct {
	Options
	from    Queue
	to      destination.Destination
	metrics *metrics
	outage  outage
	waiting waitingItems
	// queue is the status as it was last read.
	queue atomic.Pointer[reader.QueueStatus]
	// queueWorks is set if the last read succeeded and showed no error.
	queueWorks atomic.Bool
	// watchFailsUntil is when the last failure of a watcher stops counting against the queue.
	watchFailsUntil atomic.Pointer[time.Time]

	delivered atomic.Int64
	// lastFailure is nil after a delivery.
	lastFailure atomic.Pointer[string]

	// These keep a flood of failures from flooding the log.
	itemLog, outageLog, queueLog, standbyLog rate.Sometimes
}

// Run forwards items until ctx ends, and then finishes or gives back those that it
// holds. It fails only if the queue refuses it for good, or has lost its position.
func Run(ctx context.Context, from Queue, to destination.Destination, options Options) error {
	f := &forwarder{
		Options: options, from: from, to: to,
		waiting:    waitingItems{items: map[int64]waitingItem{}},
		outageLog:  rate.Sometimes{Interval: longestPause},
		itemLog:    rate.Sometimes{First: 20, Interval: time.Second},
		queueLog:   rate.Sometimes{Interval: 5 * time.Second},
		standbyLog: rate.Sometimes{Interval: time.Minute},
	}
	if f.metrics = newMetrics(options.Metrics, f); f.OnStart != nil {
		f.OnStart(f.status)
	}
	defer context.AfterFunc(ctx, func() { f.Logger.Info("stopping; the items in flight are finished or given back") })()

	err := f.awaitStatus(ctx)
	if err == nil {
		err = f.watch(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *forwarder) watch(ctx context.Context) error {
	sending, release := pause.Grace(ctx, stopGrace)
	defer release()
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	following.Go(func() { f.followStatus(ctx) })

	for {
		err := f.from.Watch(ctx, f.reportWatchError, func(w Watcher) error {
			// A watcher ends when the setting exclusive changes, so what is read now holds for all of its life.
			status, err := f.readStatus(ctx)
			if err != nil {
				return err
			}
			f.Logger.Info("forwarding", "from", status.ID, "destination", f.to.String(), "exclusive", status.Exclusive)
			return newPipeline(f, status).run(ctx, sending, w)
		})
		if !isOccupied(err) {
			return err
		}
		f.reportWatchError(err, standbyInterval)
		pause.For(ctx, standbyInterval)
	}
}

func isOccupied(err error) bool {
	refusal, ok := errors.AsType[*reader.Error](err)
	return ok && refusal.Code == reader.CodeConflict
}
