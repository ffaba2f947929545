package fanout

import (
	"context"
	"errors"

	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

// pump is the goroutine behind a subscription's channel.
type pump struct {
	messages chan *reader.Event
	stop     func()
	// done closes when err is set and the subscription is closed.
	done chan struct{}
	err  error
}

// Chan returns the messages on a channel, which closes when the stream or ctx
// ends, or on [Subscription.Close]. [Subscription.Err] then says why, and the
// subscription is closed, so a GraphQL resolver needs only to return the channel.
//
// The channel has no buffer. A receiver that is slow falls back and loses
// nothing, and the cursor of the last message received resumes without a gap.
//
// Use it in place of Next and All. A second call returns the same channel.
func (s *Subscription) Chan(ctx context.Context) <-chan *reader.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pump != nil {
		return s.pump.messages
	}
	ctx, stop := context.WithCancel(ctx)
	p := &pump{messages: make(chan *reader.Event), stop: stop, done: make(chan struct{})}
	s.pump = p
	go func() {
		defer close(p.messages)
		defer close(p.done)
		defer s.inner.Close()
		defer stop()
		p.err = s.sendAll(ctx, p.messages)
		if errors.Is(p.err, context.Canceled) {
			// Close gives one error, whether it came before this goroutine or after.
			p.err = context.Canceled
		}
	}()
	return p.messages
}

func (s *Subscription) sendAll(ctx context.Context, messages chan<- *reader.Event) error {
	for {
		events, err := s.Next(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			select {
			case messages <- event:
			case <-ctx.Done():
				return ctx.Err()
			case <-s.inner.HubStopped():
				return hub.ErrShuttingDown
			}
		}
	}
}

// Err returns why the channel of [Subscription.Chan] has closed, or nil if it has not.
func (s *Subscription) Err() error {
	s.mu.Lock()
	p := s.pump
	s.mu.Unlock()
	if p == nil {
		return nil
	}
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}
