package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/pgfeed/pgfeed/reader"
)

// settleGrace bounds a call on a batch once the context of its Watch has ended.
const settleGrace = 5 * time.Second

// Item is an event from a queue. It may come more than once. Once it is parked, its Reason is
// its last failure, unless it is a "reset", whose JSON has that as "failure".
type Item struct {
	Event
	// ID is the same each time, and unique in its queue.
	ID int64 `json:"id"`
	// EventID names its event, the same in any of the feed's queues. Recognise duplicates by it.
	EventID string `json:"event_id"`
	// Attempt counts the times that it has been leased, from 1, apart from those
	// that it was given back. From [PeekQueue] it is 0 before the first.
	Attempt int `json:"attempt"`
	// Group is nil unless the queue has group_by.
	Group *string `json:"group"`
}

func decodeItems(texts []json.RawMessage) ([]Item, error) {
	items := make([]Item, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal(text, &items[i]); err != nil {
			return nil, lastingError{fmt.Errorf("the server sent something that is not an item: %w", err)}
		}
		items[i].JSON = text
	}
	return items, nil
}

// Batch is the items of one lease, oldest first. Any goroutine may call its
// methods, until the body of the loop that it came to returns, or its [Watcher] ends.
type Batch struct {
	Items []Item
	// Lease is how long the lease lasts from its start, or from [Batch.Extend]:
	// the queue's ack_timeout.
	Lease time.Duration

	id   string
	link *exchange
	// watching is the context of the Watch.
	watching context.Context

	// mu lets one call at a time be under way.
	mu sync.Mutex
	// unsettled has the ids of the items that have been neither acked nor nacked.
	unsettled map[int64]bool
}

func newBatch(watching context.Context, l *exchange, answer queueAnswer) (*Batch, error) {
	items, err := decodeItems(answer.Items)
	if err != nil {
		return nil, err
	}
	b := &Batch{
		Items: items, Lease: time.Duration(answer.LeaseMillis) * time.Millisecond,
		id: answer.Batch, link: l, watching: watching, unsettled: make(map[int64]bool, len(items)),
	}
	for _, item := range items {
		b.unsettled[item.ID] = true
	}
	return b, nil
}

// Ack returns nil once the items that were not settled yet are deleted. After an error they may come again, and the loop goes on.
func (b *Batch) Ack() error { return b.ack(nil) }

// AckItems is [Batch.Ack] for some of the items. The lease of the others goes on.
func (b *Batch) AckItems(ids ...int64) error {
	if len(ids) == 0 {
		return nil
	}
	return b.ack(ids)
}

func (b *Batch) ack(ids []int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.unsettled) == 0 {
		return errors.New("the batch has been acked or nacked already")
	}
	message, err := b.settle("ack", ids)
	if err != nil {
		return err
	}
	return b.useLink(func() error {
		_, err := b.link.call(context.Background(), message, b.id, "acked")
		return err
	})
}

// settle notes some items as settled, or all for nil, and returns the message for that.
func (b *Batch) settle(kind string, ids []int64) (object, error) {
	message, left := object{"type": kind, "batch": b.id}, map[int64]bool{}
	if ids != nil {
		left = maps.Clone(b.unsettled)
	}
	for _, id := range ids {
		if !b.unsettled[id] {
			return nil, fmt.Errorf("the item %d is not in the batch, or has been acked or nacked already", id)
		}
		delete(left, id)
	}
	if len(left) > 0 {
		message["ids"] = ids
	}
	b.unsettled = left
	return message, nil
}

// Nack says which of a batch's items have failed, and how.
type Nack struct {
	// IDs are some of the batch's, or nil for all that are not settled yet.
	IDs []int64
	// Delay, unless it is nil, takes the place of the queue's back-off. It may be up to 30 days.
	Delay *time.Duration
	// Reason shows if an item is parked.
	Reason string
	// Unattempted says that the items are not to blame, and use up no attempt.
	Unattempted bool
}

// Nack offers the items that are not settled yet again, after the queue's back-off.
func (b *Batch) Nack() error { return b.NackWith(Nack{}) }

// GiveBack offers them again without using up an attempt, for work that was never begun.
func (b *Batch) GiveBack() error { return b.NackWith(Nack{Unattempted: true}) }

// NackWith is [Batch.Nack] or [Batch.GiveBack] with the details.
func (b *Batch) NackWith(details Nack) error {
	// The server would end the connection for good.
	if details.Delay != nil && *details.Delay > 30*24*time.Hour {
		return errors.New("the delay is over the limit of 30 days")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if details.IDs == nil && len(b.unsettled) == 0 || details.IDs != nil && len(details.IDs) == 0 {
		return context.Cause(b.link.ctx)
	}
	message, err := b.settle("nack", details.IDs)
	if err != nil {
		return err
	}
	details.addTo(message)
	return b.useLink(func() error { return b.link.send(message) })
}

func (n Nack) addTo(message object) {
	const longestReason = 1024
	if n.Unattempted {
		message["attempted"] = false
	}
	if n.Delay != nil {
		message["delay_ms"] = max(0, n.Delay.Milliseconds())
	}
	if n.Reason != "" {
		message["reason"] = n.Reason[:min(len(n.Reason), longestReason)]
	}
}

// Extend starts the lease again, for work that takes longer than [Batch.Lease].
// After any error the items may be with another worker. The code is
// [reader.CodeLeaseExpired] if the lease had run out, or the batch was settled.
func (b *Batch) Extend() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.unsettled) == 0 {
		return &Error{Code: reader.CodeLeaseExpired, Message: "the batch has been acked or nacked already"}
	}
	return b.useLink(func() error {
		_, err := b.link.call(context.Background(), object{"type": "extend", "batch": b.id, "confirm": true}, b.id, "extended")
		return err
	})
}

func (b *Batch) useLink(call func() error) error {
	if b.link.ctx.Err() != nil {
		return context.Cause(b.link.ctx)
	}
	defer b.link.endAfter(b.watching, settleGrace)()
	return call()
}
