package fanout

import (
	"context"
	"iter"

	"github.com/pgfeed/pgfeed/reader"
)

// All yields the messages of [Subscription.Next] one by one, and last its
// error. After a break, it goes on with the next message.
func (s *Subscription) All(ctx context.Context) iter.Seq2[*reader.Event, error] {
	return func(yield func(*reader.Event, error) bool) {
		for {
			events, err := s.Next(ctx)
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

// pump is the goroutine behind a subscription's channel.
type pump struct {
	stop func()
	done chan struct{}
	err  error
}

// Chan returns the messages on a channel, which closes when the stream or ctx
// ends, or on [Subscription.Close]. [Subscription.Err] then says why. The
// channel has no buffer: a receiver that is slow falls back and loses nothing.
//
// Call it once, in place of Next and All.
func (s *Subscription) Chan(ctx context.Context) <-chan *reader.Event {
	ctx, stop := context.WithCancel(ctx)
	messages, p := make(chan *reader.Event), &pump{stop: stop, done: make(chan struct{})}
	s.pump = p
	go func() {
		defer close(messages)
		defer close(p.done)
		for event, err := range s.All(ctx) {
			if p.err = err; err != nil {
				return
			}
			select {
			case messages <- event:
				continue
			case <-ctx.Done():
				p.err = ctx.Err()
			case <-s.hub.life.Done():
				p.err = errShuttingDown
			}
			return
		}
	}()
	return messages
}

// Err returns why the channel of [Subscription.Chan] has closed, or nil if it has not.
func (s *Subscription) Err() error {
	if s.pump == nil {
		return nil
	}
	select {
	case <-s.pump.done:
		return s.pump.err
	default:
		return nil
	}
}
