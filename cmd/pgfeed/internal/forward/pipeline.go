package forward

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/pgfeed/pgfeed/reader"
)

// pipeline is the work on one watcher. It pulls, sends and acks at the same time.
type pipeline struct {
	*forwarder
	window
	// status is the queue's when the watcher was opened.
	status reader.QueueStatus
	// A send needs one of the slots. Batches take turns to get those, so that they end one by one.
	slots, turn *semaphore.Weighted
	tasks       sync.WaitGroup
}

func newPipeline(f *forwarder, status reader.QueueStatus) *pipeline {
	limits := f.to.Limits()
	if status.Exclusive {
		if limits.Sends = 1; !limits.IsAtomic {
			limits.Batch = 1
		}
	}
	return &pipeline{
		forwarder: f, status: status, slots: semaphore.NewWeighted(int64(limits.Sends)), turn: semaphore.NewWeighted(1),
		window: window{limits: limits, inOrder: status.Exclusive, changed: make(chan struct{}, 1)},
	}
}

// run begins no send once ctx has ended, and cuts short those under way when sending does. The watcher's end does both.
func (p *pipeline) run(ctx, sending context.Context, w Watcher) error {
	ctx, stop := context.WithCancelCause(ctx)
	sending, cutShort := context.WithCancel(sending)
	defer cutShort()
	defer context.AfterFunc(w.Context(), func() {
		stop(context.Cause(w.Context()))
		cutShort()
	})()
	defer p.tasks.Wait()
	defer stop(nil)
	for {
		most, err := p.await(ctx)
		if err != nil {
			return err
		}
		batch, err := w.Pull(ctx, min(most, p.status.MaxBatch))
		if err != nil {
			return err
		} else if batch != nil {
			p.begin(ctx, sending, batch)
		}
	}
}
