package hub

import (
	"context"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
)

// Subscribe starts a subscription with a slot of its own. Whatever is
// committed after it returns reaches the subscription. Ctx bounds this call
// alone. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Subscribe(ctx context.Context, request params.Values) (*Subscription, error) {
	slot, err := h.Reserve(ctx)
	if err != nil {
		return nil, err
	}
	subscription, err := h.subscribe(ctx, request)
	if err != nil {
		slot.Release()
		return nil, err
	}
	subscription.slot = slot
	return subscription, nil
}

func (h *Hub) subscribe(ctx context.Context, request params.Values) (*Subscription, error) {
	query, err := h.syntax.Parse(request)
	if err != nil {
		return nil, h.refuse(err)
	}
	opened, err := h.open(ctx, query)
	if err != nil {
		return nil, h.refuse(err)
	}
	return newSubscription(h, visitorOf(ctx), opened), nil
}

// opening is a query that the source has accepted, and where it starts.
type opening struct {
	// query is within its grant.
	query  driver.Query
	reader driver.Reader
	start  *ownRead
	ending *ending
	seal   string
}

// open holds a query to the grants of ctx, and starts its reader.
func (h *Hub) open(ctx context.Context, query driver.Query) (opening, error) {
	if query.Before != nil {
		return opening{}, params.BadRequest(driver.NameOrder, "only a page, from the route events, can have the newest first; leave it out")
	}
	admitted, err := h.admit(ctx, query)
	if err != nil {
		return opening{}, err
	}
	opened := opening{query: admitted.query}
	if opened.reader, err = h.openReader(opened.query); err != nil {
		return opening{}, err
	}
	if opened.start, err = h.awaitRead(ctx, queryStart, opened.reader.Start); err != nil {
		return opening{}, err
	}
	start := opened.start.batch
	if start.IsEarly && admitted.isPresentOnly {
		return opening{}, errEarlyStart
	}
	opened.seal = admitted.sealer.seal(start.End.Block)
	opened.ending, err = h.settleEnding(ctx, query, start)
	return opened, err
}

func (h *Hub) openReader(query driver.Query) (driver.Reader, error) {
	own, err := h.source.Open(query)
	if err != nil || h.options.History == nil {
		return own, err
	}
	query.Finality = driver.Final
	replica, err := h.options.History.(driver.Source).Open(query)
	return &withReplica{Reader: own, hub: h, replica: replica}, err
}
