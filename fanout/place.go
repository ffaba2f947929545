package fanout

import (
	"context"
	"fmt"
	"sync"

	"github.com/pgfeed/pgfeed/reader"
)

// Place is room for one subscription under the hub's cap. A protocol takes it
// before a handshake, so that it can refuse early, and keeps it while the
// client replaces one subscription with another.
type Place struct {
	hub     *Hub
	release func()
}

// Reserve takes a place, or fails at once with [reader.CodeTooManySubscribers].
func (h *Hub) Reserve() (*Place, error) {
	if h.life.Err() != nil {
		return nil, errShuttingDown
	}
	if !h.places.TryAcquire(1) {
		return nil, h.refuse(&reader.Error{
			Code: reader.CodeTooManySubscribers, Retry: true,
			Message: fmt.Sprintf("the server has its limit of %d subscribers (--max-subscribers); try again later", h.options.MaxSubscribers),
		})
	}
	h.metrics.places.Inc()
	return &Place{hub: h, release: sync.OnceFunc(func() {
		h.metrics.places.Dec()
		h.places.Release(1)
	})}, nil
}

// Release gives the place back. It may be called more than once.
func (p *Place) Release() { p.release() }

// Subscribe starts a subscription that leaves the place taken when it closes.
// Ctx bounds this call alone.
func (p *Place) Subscribe(ctx context.Context, request reader.Request) (*Subscription, error) {
	subscription, err := p.hub.open(ctx, request)
	if err != nil {
		return nil, err
	}
	subscription.tail.addUser()
	subscription.usesTail = true
	return subscription, nil
}

// Subscribe starts a subscription with a place of its own. Whatever is
// committed after it returns reaches the subscription. Ctx bounds this call
// alone. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Subscribe(ctx context.Context, request reader.Request) (*Subscription, error) {
	place, err := h.Reserve()
	if err != nil {
		return nil, err
	}
	subscription, err := place.Subscribe(ctx, request)
	if err != nil {
		place.Release()
		return nil, err
	}
	subscription.place = place
	return subscription, nil
}

// open finds where a request starts.
func (h *Hub) open(ctx context.Context, request reader.Request) (*Subscription, error) {
	own, err := h.source.Open(request)
	if err != nil {
		return nil, h.refuse(err)
	}
	starting := h.beginRead(queryStart, own.Start)
	defer starting.abandon()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-starting.done:
	}
	if starting.err != nil {
		return nil, h.refuse(h.forClient(starting.err))
	}
	return newSubscription(h, own, starting.batch), nil
}
