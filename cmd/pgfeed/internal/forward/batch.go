package forward

import (
	"context"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

// settleDelay is how long a finished item waits for others of its batch, to share an ack with them.
const settleDelay = 10 * time.Millisecond

// outcome is what became of an item.
type outcome struct {
	id        int64
	delivered bool
	// usesAttempt, delay and reason belong to an item that was not delivered. A delay of 0 leaves it to the queue.
	usesAttempt bool
	delay       time.Duration
	reason      string
	// pause is what an unavailable destination asks of the watcher.
	pause time.Duration
}

// forward sends a batch's items, settles each as it ends, and gives the rest back. It returns how long
// the watcher is to pause. Once ctx has ended, it begins no further item of an exclusive queue.
func (w *watcher) forward(ctx context.Context, batch *client.Batch) (pause time.Duration) {
	sending, abandon := context.WithCancel(w.sending)
	defer abandon()
	// An item that is not sent keeps the zero outcome here.
	results, outcomes := make([]outcome, len(batch.Items)), make(chan outcome, len(batch.Items))
	send := func(i int) {
		results[i] = w.deliver(sending, batch.Items[i])
		outcomes <- results[i]
	}
	go func() {
		defer close(outcomes)
		var sends sync.WaitGroup
		for i := range batch.Items {
			if !w.inOrder {
				sends.Go(func() { send(i) })
			} else if ctx.Err() == nil && sending.Err() == nil && (i == 0 || results[i-1].delivered) {
				send(i)
			}
		}
		sends.Wait()
	}()

	if err := settleWhileExtending(batch, outcomes); err != nil {
		// The items may be with another worker by now.
		abandon()
		w.reportQueueError(err)
		for range outcomes { //nolint:revive // This waits for the senders.
		}
	}
	_ = batch.GiveBack() // If it fails, the items come again all the same.

	for _, result := range results {
		if result.delivered {
			return 0
		}
		pause = max(pause, result.pause)
	}
	return pause
}

// settleWhileExtending returns once outcomes is closed, or the lease is in doubt.
func settleWhileExtending(batch *client.Batch, outcomes <-chan outcome) error {
	interval := batch.Lease / 3
	// The first comes early, since a large batch may have spent much of its lease on the way.
	extension := time.NewTimer(min(interval, time.Second))
	defer extension.Stop()
	var (
		ended []outcome
		due   <-chan time.Time
	)
	for {
		select {
		case result, more := <-outcomes:
			if !more {
				return settle(batch, ended)
			}
			if ended = append(ended, result); len(ended) == 1 {
				due = time.After(settleDelay)
			}
		case <-due:
			if err := settle(batch, ended); err != nil {
				return err
			}
			ended = nil
		case <-extension.C:
			if err := batch.Extend(); err != nil {
				return err
			}
			extension.Reset(interval)
		}
	}
}

// settle sends one message for all the items that ended alike.
func settle(batch *client.Batch, outcomes []outcome) error {
	alike := map[outcome][]int64{}
	for _, result := range outcomes {
		id := result.id
		result.id, result.pause = 0, 0
		alike[result] = append(alike[result], id)
	}
	if err := batch.AckItems(alike[outcome{delivered: true}]...); err != nil {
		return err
	}
	delete(alike, outcome{delivered: true})
	for result, ids := range alike {
		nack := client.Nack{IDs: ids, Reason: result.reason, Unattempted: !result.usesAttempt}
		if result.delay > 0 {
			nack.Delay = &result.delay
		}
		if err := batch.NackWith(nack); err != nil {
			return err
		}
	}
	return nil
}
