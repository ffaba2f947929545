package fanout

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

// ErrEnded follows the message "end" of a stream that has asked for end_at. It is no failure.
var ErrEnded = reader.ErrEnded

// Subscription is one client's stream. One goroutine at a time may take its
// messages, and any may close it.
//
// It has no goroutine and no timer. It advances only while its consumer asks
// for messages, and the hub wakes that consumer when asking is worthwhile.
type Subscription struct {
	inner *hub.Subscription
	// out has the messages of the last call, and unread those that a break from All has left.
	out, unread []*reader.Event
	isClosed    atomic.Bool

	// mu guards pump, which is made by the first call of Chan.
	mu   sync.Mutex
	pump *pump
}

// Next waits for the next messages: first "subscribed", then events, forks and
// "progress". The slice is valid until the next call; the events stay valid.
//
// If ctx ends, Next returns its error and may be called again. Any other error
// ends the stream, and is a [*reader.Error] unless it is [ErrEnded] or the subscription was closed.
func (s *Subscription) Next(ctx context.Context) ([]*reader.Event, error) {
	if unread := s.takeUnread(); unread != nil {
		return unread, nil
	}
	return s.sealed(s.inner.Next(ctx))
}

// Poll is [Subscription.Next] without the wait. It returns no messages and no error if there are none yet.
func (s *Subscription) Poll() ([]*reader.Event, error) {
	if unread := s.takeUnread(); unread != nil {
		return unread, nil
	}
	return s.sealed(s.inner.Poll())
}

func (s *Subscription) takeUnread() (unread []*reader.Event) {
	if len(s.unread) > 0 && !s.isClosed.Load() {
		unread, s.unread = s.unread, nil
	}
	return unread
}

func (s *Subscription) sealed(events []*driver.Event, err error) ([]*reader.Event, error) {
	s.out = hub.Emptied(s.out)
	for _, event := range events {
		s.out = append(s.out, &event.WithSeal(s.inner.Seal()).Event)
	}
	return s.out, err
}

// OnWake serves a server with too many subscribers to give each a goroutine.
// After [Subscription.Poll] has returned nothing, the hub calls wake once there
// may be more. Use the two in place of Next, All and Chan.
//
// The hub's own goroutines call wake, possibly several at once. It may poll and
// write what it gets, but must never block, since other subscribers wait meanwhile.
func (s *Subscription) OnWake(wake func()) { s.inner.OnWake(wake) }

// All yields the messages of [Subscription.Next] one by one, and last its
// error, unless that is [ErrEnded]. After a break, it goes on with the next message.
func (s *Subscription) All(ctx context.Context) iter.Seq2[*reader.Event, error] {
	return func(yield func(*reader.Event, error) bool) {
		for {
			events, err := s.Next(ctx)
			if errors.Is(err, ErrEnded) {
				return
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for i, event := range events {
				if !yield(event, nil) {
					s.unread = events[i+1:]
					return
				}
			}
		}
	}
}

// Close ends the subscription, and wakes a call that waits for its messages.
// It may be called more than once, and from any goroutine.
func (s *Subscription) Close() {
	s.mu.Lock()
	p := s.pump
	s.mu.Unlock()
	if p != nil {
		p.stop()
		<-p.done
	}
	s.isClosed.Store(true)
	s.inner.Close()
}
