package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/pgfeed/pgfeed/reader"
)

// Item is an event from a queue. It may come more than once.
type Item struct {
	Event
	// ID is the same each time, and unique in its queue.
	ID int64 `json:"id"`
	// Attempt counts the times that it has been leased, from 1.
	Attempt int `json:"attempt"`
}

// Batch is the items of one lease, oldest first. Its methods belong to the body
// of the loop that it came to.
type Batch struct {
	Items []Item

	id      string
	link    *link
	settled bool
	// broken is the failure of the connection.
	broken error
}

// Watch yields a queue's items, up to most at a time, and connects again after
// any passing failure. A batch that the loop's body has not acked is nacked.
//
// An error is the last thing yielded, as with [Stream]. An exclusive queue that
// has another watcher is one, unless this call has watched it before.
func Watch(ctx context.Context, queueURL string, most int, options Options) iter.Seq2[*Batch, error] {
	options.SilenceTimeout = cmp.Or(options.SilenceTimeout, defaultSilence)
	return func(yield func(*Batch, error) bool) {
		to, err := parseOneQueue(queueURL, options)
		if err != nil {
			yield(nil, err)
			return
		}
		watched := false
		err = retry(ctx, options, func(working func()) error {
			l, err := dial(ctx, to, options)
			// The other watcher may be this one's last connection, which the server has yet to give up.
			if refused, ok := errors.AsType[*Error](err); ok && refused.Code == reader.CodeConflict {
				refused.Retry = watched
			}
			if err != nil {
				return err
			}
			defer l.close()
			watched = true
			return l.work(most, options.SilenceTimeout/3, working, func(batch *Batch) bool { return yield(batch, nil) })
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

type object = map[string]any

// work pulls on one connection. It returns nil if deliver asks to stop.
func (l *link) work(most int, wait time.Duration, working func(), deliver func(*Batch) bool) error {
	for {
		answer, err := l.exchange(object{"type": "pull", "max": most, "wait_ms": wait.Milliseconds()}, "")
		if err != nil {
			return err
		}
		if working(); len(answer.Items) == 0 {
			continue
		}
		batch := &Batch{id: answer.Batch, link: l, Items: make([]Item, len(answer.Items))}
		for i, text := range answer.Items {
			if err := json.Unmarshal(text, &batch.Items[i]); err != nil {
				return lastingError{fmt.Errorf("the server sent something that is not an item: %w", err)}
			}
			batch.Items[i].JSON = text
		}
		if !deliver(batch) {
			return nil
		}
		if err := cmp.Or(batch.broken, batch.Nack()); err != nil {
			return err
		}
	}
}

type queueAnswer struct {
	Type, Batch string
	Items       []json.RawMessage
	Error
}

// exchange sends a message and returns its answer. It passes over the news that
// the lease of another batch than the given one had expired.
func (l *link) exchange(message object, batch string) (queueAnswer, error) {
	for err := l.send(message); ; {
		var text []byte
		if err == nil {
			text, err = l.receive()
		}
		if err != nil {
			return queueAnswer{}, err
		}
		var answer queueAnswer
		if err := json.Unmarshal(text, &answer); err != nil {
			return queueAnswer{}, lastingError{fmt.Errorf("the server sent something that is not a pgfeed message: %w", err)}
		}
		if answer.Type != "error" {
			return answer, nil
		}
		if answer.Code != reader.CodeLeaseExpired || answer.Batch == batch {
			return queueAnswer{}, &answer.Error
		}
	}
}

// Ack returns nil once the items are deleted. After an error they may come again, and the loop goes on.
func (b *Batch) Ack() error {
	if b.settled {
		return errors.New("the batch has been acked or nacked already")
	}
	b.settled = true
	_, err := b.link.exchange(object{"type": "ack", "batch": b.id}, b.id)
	if refused, ok := errors.AsType[*Error](err); !ok || refused.Code != reader.CodeLeaseExpired {
		b.broken = err
	}
	return err
}

// Nack offers the items again.
func (b *Batch) Nack() error {
	err := b.tell("nack")
	b.settled = true
	return err
}

// Extend starts the lease again, for work that takes longer than the queue's ack_timeout.
func (b *Batch) Extend() error { return b.tell("extend") }

func (b *Batch) tell(kind string) error {
	if !b.settled {
		b.broken = b.link.send(object{"type": kind, "batch": b.id})
	}
	return b.broken
}
