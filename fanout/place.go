package fanout

import (
	"context"
	"fmt"
	"maps"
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

// Reserve takes a place, or fails at once with [reader.CodeTooManySubscribers]
// or, for the visitor of ctx, [reader.CodeTooManyRequests].
func (h *Hub) Reserve(ctx context.Context) (*Place, error) {
	if h.life.Err() != nil {
		return nil, errShuttingDown
	}
	visitor := visitorOf(ctx)
	if err := h.visitors.enter(visitor); err != nil {
		return nil, h.refuse(err)
	}
	if !h.places.TryAcquire(1) {
		h.visitors.leave(visitor)
		return nil, h.refuse(&reader.Error{
			Code: reader.CodeTooManySubscribers, Retry: true,
			Message: fmt.Sprintf("the server has its limit of %d subscribers (--max-subscribers); try again later", h.options.MaxSubscribers),
		})
	}
	h.metrics.places.Inc()
	return &Place{hub: h, release: sync.OnceFunc(func() {
		h.metrics.places.Dec()
		h.places.Release(1)
		h.visitors.leave(visitor)
	})}, nil
}

// Release gives the place back. It may be called more than once.
func (p *Place) Release() { p.release() }

// Subscribe starts a subscription that leaves the place taken when it closes.
// Ctx bounds this call alone.
func (p *Place) Subscribe(ctx context.Context, request reader.Request) (*Subscription, error) {
	return p.hub.subscribe(ctx, request)
}

func (h *Hub) subscribe(ctx context.Context, request reader.Request) (*Subscription, error) {
	subscription, err := h.open(ctx, request)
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
	place, err := h.Reserve(ctx)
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

// SubscribeFinal starts a subscription that has no forks and takes no place,
// for what the server itself stores and counts apart, as queues.
func (h *Hub) SubscribeFinal(ctx context.Context, request reader.Request) (*Subscription, error) {
	final := h.finalOnly(request)
	if _, given := request[irreversible]; given && final != nil {
		return nil, reader.BadRequest(irreversible, "only final events can be had here; leave it out")
	}
	if final != nil {
		request = final
	}
	return h.subscribe(ctx, request)
}

const irreversible = "irreversible"

// finalOnly returns the request without forks, or nil if it has none as it is.
func (h *Hub) finalOnly(request reader.Request) reader.Request {
	if own, err := h.source.Open(request); err != nil || !own.Filter().Reversible {
		return nil
	}
	final := reader.Request{}
	maps.Copy(final, request)
	final[irreversible] = []string{"true"}
	return final
}

// open finds where a request starts.
func (h *Hub) open(ctx context.Context, request reader.Request) (*Subscription, error) {
	own, err := h.source.Open(request)
	if err == nil && h.options.History != nil {
		own, err = h.addReplica(own, request)
	}
	if err != nil {
		return nil, h.refuse(err)
	}
	starting := h.beginRead(visitorOf(ctx), queryStart, own.Start)
	defer starting.abandon()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-starting.done:
	}
	if starting.err != nil {
		return nil, h.refuse(h.forClient(starting.err))
	}
	return newSubscription(h, visitorOf(ctx), own, starting), nil
}
