package forward

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/lease"
)

const (
	// settleDelay is how long a finished item waits for others of its batch, to share an ack with them.
	settleDelay = 50 * time.Millisecond
	// turnPatience is how long items wait to be sent before they are given back, since another forwarder may be faster.
	turnPatience = time.Second
	// maxSendBytes is under what most receivers take. One item may be larger.
	maxSendBytes = 1_000_000
)

// verdict is how an item is to be settled. The zero one gives it back.
type verdict struct {
	isDelivered, usesAttempt bool
	// A delay of 0 leaves it to the queue.
	delay  time.Duration
	reason string
}

// outcome is what became of an item.
type outcome struct {
	number int64
	verdict
	// endsSend marks the last of its send.
	endsSend bool
}

// divide returns the items of each send.
func divide(items []Item, most int) (sends [][]Item, allBytes int) {
	first, bytes := 0, 0
	for i, item := range items {
		if i-first == most || i > first && bytes+len(item.Body) > maxSendBytes {
			sends, first, bytes = append(sends, items[first:i]), i, 0
		}
		bytes, allBytes = bytes+len(item.Body)+1, allBytes+len(item.Body)
	}
	return append(sends, items[first:]), allBytes
}

// begin has a batch's items sent, and each settled as it ends.
func (p *pipeline) begin(ctx, sending context.Context, batch *Batch) {
	if p.inOrder {
		// Kafka keeps the order of one key only.
		for i := range batch.Items {
			batch.Items[i].Key = cmp.Or(batch.Items[i].Key, &p.status.ID)
		}
	}
	sends, bytes := divide(batch.Items, p.limits.Batch)
	p.add(1, holding{len(sends), 1, len(batch.Items), bytes})
	leased, stop := lease.Keep(sending, batch.Length, batch.Extend)
	outcomes := make(chan outcome, len(batch.Items))
	p.tasks.Go(func() { p.dispatch(ctx, leased, sends, outcomes) })
	p.tasks.Go(func() {
		defer p.add(-1, holding{0, 1, len(batch.Items), bytes})
		p.settleAsTheyEnd(batch, outcomes, stop)
	})
}

// dispatch starts each send once it has a slot. Every item gets an outcome.
func (p *pipeline) dispatch(ctx, leased context.Context, sends [][]Item, outcomes chan<- outcome) {
	waiting, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	var hasFailed atomic.Bool
	if p.turn.Acquire(waiting, 1) == nil {
		defer p.turn.Release(1)
		for ; len(sends) > 0 && p.slots.Acquire(waiting, 1) == nil; sends = sends[1:] {
			if leased.Err() != nil || hasFailed.Load() {
				p.slots.Release(1)
				break
			}
			items := sends[0]
			p.tasks.Go(func() {
				defer p.slots.Release(1)
				if !p.deliver(ctx, leased, items, outcomes) && p.inOrder {
					hasFailed.Store(true)
				}
			})
		}
	}
	for _, items := range sends {
		giveBack(items, outcomes)
	}
}

func giveBack(restOfSend []Item, outcomes chan<- outcome) {
	for i, item := range restOfSend {
		outcomes <- outcome{number: item.Number, endsSend: i == len(restOfSend)-1}
	}
}

// settleAsTheyEnd returns once all have ended. Stop ends the lease's extensions, and the sends.
func (p *pipeline) settleAsTheyEnd(batch *Batch, outcomes <-chan outcome, stop func() error) {
	var (
		ended []outcome
		due   <-chan time.Time
		err   error
	)
	for left := len(batch.Items); left > 0; {
		select {
		case result := <-outcomes:
			if ended, left = append(ended, result), left-1; len(ended) == 1 {
				due = time.After(settleDelay)
			}
			if left > 0 {
				continue
			}
			// A batch that is settled cannot be extended.
			err = cmp.Or(err, stop())
		case <-due:
		}
		if err == nil {
			err = settle(batch, ended)
		}
		if err != nil {
			// The items may be with another worker by now.
			_ = stop()
		}
		p.release(ended)
		ended = ended[:0]
	}
	if err != nil {
		p.reportQueueError(err)
		_ = batch.NackWith(client.Nack{Unattempted: true}) // If it fails, the items come again all the same.
	}
}

func (p *pipeline) release(ended []outcome) {
	sends, delivered := 0, 0
	for _, result := range ended {
		if result.endsSend && result.isDelivered {
			delivered++
		}
		if result.endsSend {
			sends++
		}
	}
	p.noteDelivered(delivered)
	p.add(-1, holding{sends: sends})
}

// settle sends one message for all the items that ended alike, and acks first.
func settle(batch *Batch, outcomes []outcome) error {
	var delivered []int64
	failed := map[verdict][]int64{}
	for _, result := range outcomes {
		if result.isDelivered {
			delivered = append(delivered, result.number)
		} else {
			failed[result.verdict] = append(failed[result.verdict], result.number)
		}
	}
	if delivered != nil {
		if err := batch.AckItems(delivered...); err != nil {
			return err
		}
	}
	for how, ids := range failed {
		nack := client.Nack{IDs: ids, Reason: how.reason, Unattempted: !how.usesAttempt}
		if how.delay > 0 {
			nack.Delay = &how.delay
		}
		if err := batch.NackWith(nack); err != nil {
			return err
		}
	}
	return nil
}
