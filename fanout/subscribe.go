package fanout

import (
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// These are the names in a request that the hub itself reads or writes.
const (
	nameIrreversible = "irreversible"
	nameProgress     = "progress"
	nameEndAt        = "end_at"
)

// Subscribe starts a subscription with a slot of its own. Whatever is
// committed after it returns reaches the subscription. Ctx bounds this call
// alone. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Subscribe(ctx context.Context, request reader.Request) (*Subscription, error) {
	slot, err := h.Reserve(ctx)
	if err != nil {
		return nil, err
	}
	subscription, err := h.subscribe(ctx, request, forClient)
	if err != nil {
		slot.Release()
		return nil, err
	}
	subscription.slot = slot
	return subscription, nil
}

// SubscribeFinal starts a subscription that has no forks and takes no slot. It
// is for what the server itself stores and counts apart, such as queues.
// If it starts now, it waits until it would get nothing that was committed earlier.
func (h *Hub) SubscribeFinal(ctx context.Context, request reader.Request) (*Subscription, error) {
	if _, given := request[nameProgress]; given {
		return nil, reader.BadRequest(nameProgress, "only a stream has progress messages; leave it out")
	}
	for began := time.Now(); ; {
		subscription, err := h.subscribe(ctx, request, forStorage)
		if !errors.Is(err, errEarlyStart) || time.Since(began) > h.options.QueryTimeout || !pause.For(ctx, 100*time.Millisecond) {
			return subscription, err
		}
	}
}

// Resolve spells a request so that it keeps its meaning while it is stored, as
// [reader.Resolver] describes. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Resolve(ctx context.Context, request reader.Request) (reader.Request, error) {
	resolver, ok := h.source.(reader.Resolver)
	if !ok {
		return request, nil
	}
	var resolved reader.Request
	_, err := h.awaitRead(ctx, queryStart, func(ctx context.Context) (_ reader.Batch, err error) {
		resolved, err = resolver.Resolve(ctx, request)
		return reader.Batch{}, err
	})
	if err != nil {
		return nil, err
	}
	return resolved, nil
}

// purpose says who gets a subscription's events.
type purpose bool

const (
	forClient purpose = false
	// forStorage has only final events, and none from before its start.
	forStorage purpose = true
)

func (h *Hub) subscribe(ctx context.Context, request reader.Request, use purpose) (*Subscription, error) {
	opened, err := h.open(ctx, request, use)
	if err != nil {
		return nil, err
	}
	return newSubscription(h, visitorOf(ctx), opened), nil
}

// opening is a request that the source has accepted, and where it starts.
type opening struct {
	reader reader.Reader
	start  *ownRead
	quiet  bool
	ending *ending
	seal   string
}

func (h *Hub) open(ctx context.Context, request reader.Request, use purpose) (opened opening, err error) {
	var admitted admission
	request, err = opened.takeOwnNames(request)
	if err == nil {
		admitted, err = h.admit(ctx, request)
	}
	if err == nil {
		opened.reader, err = h.openReader(admitted.request, use)
	}
	if err == nil {
		opened.start, err = h.awaitRead(ctx, queryStart, opened.reader.Start)
	}
	if err != nil {
		return opening{}, h.refuse(err)
	}

	start := opened.start.batch
	if start.IsEarly && (use == forStorage || admitted.isPresentOnly) {
		return opening{}, h.refuse(errEarlyStart)
	}
	opened.seal = admitted.sealer.seal(start.End.Block)
	if opened.ending != nil {
		cursor, _ := request.Text("cursor") // The source has checked it.
		err = h.settleEnding(ctx, opened.ending, start, cursor != "")
	}
	return opened, h.refuse(err)
}

// openReader takes a request that has only the source's names.
func (h *Hub) openReader(request reader.Request, use purpose) (reader.Reader, error) {
	own, err := h.source.Open(request)
	if err != nil {
		return nil, err
	}
	final, hasForks := request, own.Filter().Reversible
	if hasForks {
		final = withoutForks(request)
	}
	if hasForks && use == forStorage {
		if _, given := request[nameIrreversible]; given {
			return nil, reader.BadRequest(nameIrreversible, "only final events can be had here; leave it out")
		}
		own, err = h.source.Open(final)
	}
	if err != nil || h.options.History == nil {
		return own, err
	}
	replica, err := h.options.History.Open(final)
	return &withReplica{Reader: own, hub: h, replica: replica}, err
}

func withoutForks(request reader.Request) reader.Request {
	final := reader.Request{}
	maps.Copy(final, request)
	final[nameIrreversible] = []string{"true"}
	return final
}

// takeOwnNames returns a request without the names that do not concern the source.
func (o *opening) takeOwnNames(request reader.Request) (rest reader.Request, err error) {
	progress, err := request.Text(nameProgress)
	if err != nil {
		return nil, err
	}
	o.quiet = strings.EqualFold(progress, "quiet")
	if !o.quiet && progress != "" {
		return nil, reader.BadRequest(nameProgress, "%.64q is not quiet; leave it out for every progress message", progress)
	}
	isBackward, err := isNewestFirst(request)
	switch cursor, _ := cursorOf(request); {
	case err != nil:
		return nil, err
	case isBackward:
		return nil, reader.BadRequest(nameOrder, "only a page, from the route events, can have the newest first; leave it out")
	case cursor != nil && cursor.Source == backwardSource:
		return nil, errBackwardCursor
	}
	o.ending, err = parseEnding(request)
	rest = reader.Request{}
	maps.Copy(rest, request)
	delete(rest, nameProgress)
	delete(rest, nameEndAt)
	delete(rest, nameOrder)
	return rest, err
}

// awaitRead runs a query that a caller is waiting for. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) awaitRead(ctx context.Context, kind queryKind, query func(context.Context) (reader.Batch, error)) (*ownRead, error) {
	read := h.beginRead(visitorOf(ctx), kind, nil, query)
	defer read.abandon()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(h.options.QueryTimeout):
		// The reads that have the turns are getting no answer either.
		return nil, describe(context.DeadlineExceeded)
	case <-read.done:
		return read, h.forClient(read.err)
	}
}
