package hub

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Slot is room for one subscription under the hub's cap. A protocol takes it
// before a handshake, so that it can refuse early, and keeps it while the
// client replaces one subscription with another.
type Slot struct {
	hub      *Hub
	visitor  string
	released atomic.Bool
}

// Reserve takes a slot, or fails at once with [reader.CodeTooManySubscribers]
// or, for the visitor of ctx, [reader.CodeTooManyRequests].
func (h *Hub) Reserve(ctx context.Context) (*Slot, error) {
	if h.hasStopped() {
		return nil, ErrShuttingDown
	}
	visitor := visitorOf(ctx)
	if err := h.visitors.enter(visitor); err != nil {
		return nil, h.refuse(err)
	}
	if !h.slots.TryAcquire(1) {
		h.visitors.leave(visitor)
		return nil, h.refuse(&reader.Error{
			Code: reader.CodeTooManySubscribers, Retry: true,
			Message: fmt.Sprintf("the server has its limit of %d subscribers (--max-subscribers); try again later", h.options.MaxSubscribers),
		})
	}
	h.metrics.slots.Inc()
	return &Slot{hub: h, visitor: visitor}, nil
}

// Release gives the slot back. It may be called more than once.
func (s *Slot) Release() {
	wasReleased := s.released.Swap(true)
	if wasReleased {
		return
	}
	s.hub.metrics.slots.Dec()
	s.hub.slots.Release(1)
	s.hub.visitors.leave(s.visitor)
}

// Transfer counts the slot for the visitor of ctx from now on, as when a handshake has shown who the
// client is. It fails as [Hub.Reserve] does at that visitor's cap. No other call of the slot may be under way.
func (s *Slot) Transfer(ctx context.Context) error {
	visitor := visitorOf(ctx)
	if visitor == s.visitor || s.released.Load() {
		return nil
	}
	if err := s.hub.visitors.enter(visitor); err != nil {
		return s.hub.refuse(err)
	}
	s.hub.visitors.leave(s.visitor)
	s.visitor = visitor
	return nil
}

// Subscribe starts a subscription that leaves the slot taken when it closes.
// Ctx bounds this call alone. A slot that has been released takes a new one, as [Hub.Subscribe] does.
func (s *Slot) Subscribe(ctx context.Context, request params.Values) (*Subscription, error) {
	if s.released.Load() {
		return s.hub.Subscribe(ctx, request)
	}
	return s.hub.subscribe(ctx, request)
}

const (
	// maxStarts bounds the goroutines of clients that subscribe at once, as all do after a restart.
	maxStarts = 256
	// listsOfAPage start together, so that they share the answers that their user's access depends on.
	listsOfAPage = 8
)

// Schedule runs start in a goroutine once it is the visitor's turn to subscribe. Start gets an error if it has waited in a line that stands still.
// Withdraw reports whether it has kept start from running. No call of [Slot.Transfer] may be under way.
func (s *Slot) Schedule(start func(late error)) (withdraw func() bool) {
	h, askedAt := s.hub, time.Now()
	ticket := h.starts.Ask(s.visitor, false, func(give func()) {
		var late error
		if min(time.Since(askedAt), time.Since(time.Unix(0, h.subscribedAt.Load()))) > h.options.QueryTimeout {
			late = describe(context.DeadlineExceeded)
		}
		go func() {
			defer give()
			start(late)
		}()
	})
	return func() bool { return h.starts.Withdraw(ticket) }
}
