package hub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// These calls are for what the server itself stores, such as queues. They take no slot, and their errors are a [*reader.Error] or ctx's.

// SubscribeToStore starts a subscription. If it starts now, it waits until it would get nothing that was committed earlier.
func (h *Hub) SubscribeToStore(ctx context.Context, query driver.Query) (*Subscription, error) {
	opened, err := h.openToStore(ctx, query)
	if err != nil {
		return nil, err
	}
	return newSubscription(h, visitorOf(ctx), opened), nil
}

// Locate returns where such a subscription would start, and its filter as the database spells it, which keeps its meaning whatever is tracked later.
func (h *Hub) Locate(ctx context.Context, query driver.Query) (reader.Cursor, filter.Filter, error) {
	opened, err := h.openToStore(ctx, query)
	if err != nil {
		return reader.Cursor{}, nil, err
	}
	at := newPosition(opened.start.batch.End)
	at.moveOver(opened.start.batch)
	return at.cursor, opened.reader.Filter(), nil
}

func (h *Hub) openToStore(ctx context.Context, query driver.Query) (opening, error) {
	query.IsForQueue = true
	for began := time.Now(); ; {
		opened, err := h.open(ctx, query)
		if err != nil || !opened.start.batch.IsEarly {
			return opened, h.refuse(err)
		}
		if time.Since(began) > h.options.QueryTimeout || !pause.For(ctx, 100*time.Millisecond) {
			return opening{}, h.refuse(errEarlyStart)
		}
	}
}

// Resolve spells a filter that was stored as [driver.Resolver] describes.
func (h *Hub) Resolve(ctx context.Context, f filter.Filter) (filter.Filter, error) {
	resolver, ok := h.source.(driver.Resolver)
	if !ok {
		return f, nil
	}
	return inTurn(ctx, h, func(ctx context.Context) (filter.Filter, error) { return resolver.Resolve(ctx, f) })
}

// Origin names the source's database, and its chain where a database can have several. A standby has its primary's.
func (h *Hub) Origin(ctx context.Context) (string, error) {
	var database string
	err := h.pool.QueryRow(ctx, "SELECT system_identifier || ' ' || current_database() FROM pg_control_system()").Scan(&database)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(database+" "+h.source.Traits().Chain))), h.forClient(err)
}

// Holds reports whether the source has the history that led to a cursor, and can go on from there.
// A cursor that stands on no event shows nothing, and counts only with orBlank.
func (h *Hub) Holds(ctx context.Context, cursor reader.Cursor, orBlank bool) (bool, error) {
	opened, err := h.openToStore(ctx, driver.Query{Start: driver.After(cursor)})
	if err != nil && reader.Classify(err) == reader.LostPosition {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	start := opened.start.batch
	return start.State != driver.Ahead && start.State != driver.Held && (orBlank || !start.IsBlank), nil
}
