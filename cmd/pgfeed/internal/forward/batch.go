package forward

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/lease"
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
	sending, stop := lease.Keep(w.sending, batch)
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

	last, err := settleAsTheyEnd(batch, outcomes)
	if err = cmp.Or(err, stop()); err == nil {
		err = settle(batch, last)
	}
	if err != nil {
		// The items may be with another worker by now.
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

// settleAsTheyEnd returns once all have ended, or the lease is in doubt. It leaves
// the last outcomes to its caller, since a batch that is settled cannot be extended.
func settleAsTheyEnd(batch *client.Batch, outcomes <-chan outcome) (ended []outcome, err error) {
	var due <-chan time.Time
	for left := len(batch.Items); left > 0; {
		select {
		case result, more := <-outcomes:
			if !more {
				return ended, nil
			}
			if ended, left = append(ended, result), left-1; len(ended) == 1 {
				due = time.After(settleDelay)
			}
		case <-due:
			if err := settle(batch, ended); err != nil {
				return nil, err
			}
			ended = nil
		}
	}
	return ended, nil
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
