package hub

import (
	"context"
	"errors"
	"time"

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
	s := newSubscription(h, visitorOf(ctx), opened)
	s.asked = &query
	h.subscribedAt.Store(time.Now().UnixNano())
	return s, nil
}

// opening is a query that the source has accepted, and where it starts.
type opening struct {
	admission
	reader driver.Reader
	start  *ownRead
	ending *ending
	seal   string
}

// open holds a query to what ctx allows, and starts its reader.
func (h *Hub) open(ctx context.Context, query driver.Query) (opened opening, err error) {
	if query.Before != nil {
		return opening{}, params.BadRequest(driver.NameOrder, "only a page, from the route events, can have the newest first; leave it out")
	}
	err = h.withFreshAnswers(ctx, func(since time.Time) (err error) {
		query.AskedAt = time.Now()
		opened, err = h.openOnce(ctx, query, since)
		return err
	}, 5)
	if errors.Is(err, driver.ErrAccessChanged) {
		err = errRestlessAccess
	}
	return opened, err
}

func (h *Hub) openOnce(ctx context.Context, query driver.Query, since time.Time) (opened opening, err error) {
	if opened.admission, err = h.admit(ctx, query, since); err != nil {
		return opening{}, err
	}
	if opened.reader, err = h.openReader(opened.query); err != nil {
		return opening{}, err
	}
	if opened.start, err = h.awaitRead(ctx, queryStart, opened.reader.Start); err != nil {
		return opening{}, err
	}
	start := opened.start.batch
	if start.IsEarly && opened.query.IsPresentOnly {
		return opening{}, errEarlyStart
	}
	opened.seal = opened.sealer.seal(start.End.Block)
	opened.ending, err = h.settleEnding(ctx, query, start)
	return opened, err
}

func (h *Hub) openReader(query driver.Query) (driver.Reader, error) {
	own, err := h.source.Open(query)
	// A replica may not know yet that a user's access has changed.
	if err != nil || h.options.History == nil || query.Watches != nil {
		return own, err
	}
	query.Finality = driver.Final
	replica, err := h.options.History.(driver.Source).Open(query)
	return &withReplica{Reader: own, hub: h, replica: replica}, err
}
