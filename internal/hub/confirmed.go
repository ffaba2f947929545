package hub

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/pgfeed/pgfeed/internal/driver"
)

// confirmedTails has a tail for each number of confirmations that some subscription has. Clients choose
// those numbers, so these tails take turns with the subscribers' own reads, and share a part of the buffer.
type confirmedTails struct {
	mu       sync.Mutex
	byNumber map[int64]*tail
}

func (c *confirmedTails) list() []*tail {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.byNumber))
}

func (c *confirmedTails) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.byNumber)
}

// tails returns all that the hub has.
func (h *Hub) tails() []*tail { return append(h.confirmed.list(), h.headTail, h.finalTail) }

// useTail returns the tail for a query, with one more user.
func (h *Hub) useTail(query driver.Query, visitor string) *tail {
	if query.Confirmations == 0 {
		t := h.tailFor(query)
		t.addUser()
		return t
	}
	c := &h.confirmed
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byNumber[query.Confirmations]
	if t == nil {
		t = newTail(h, false)
		t.confirmations, t.visitor = query.Confirmations, visitor
		follower, run := h.listener.FollowAWhile("confirmed", t.pass)
		life, end := context.WithCancel(h.life)
		t.follower, t.end, c.byNumber[query.Confirmations] = follower, end, t
		h.spawn(func() { run(life) })
	}
	t.addUser()
	return t
}

// retire ends a tail with confirmations, unless it has got a user meanwhile.
func (c *confirmedTails) retire(t *tail) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.users.Load() == 0 && c.byNumber[t.confirmations] == t {
		delete(c.byNumber, t.confirmations)
		t.end()
	}
}

// query runs one of the tail's reads.
func (t *tail) query(ctx context.Context, read func(context.Context) (driver.Batch, error)) (driver.Batch, error) {
	if t.confirmations > 0 {
		give, err := t.hub.turns.Take(ctx, t.visitor)
		if err != nil {
			return driver.Batch{}, err
		}
		defer give()
	}
	return t.hub.query(ctx, queryTail, read)
}

func (t *tail) newReader() driver.Tail {
	if t.confirmations > 0 {
		return t.hub.source.(driver.Confirmer).ConfirmedTail(t.confirmations)
	}
	return t.hub.source.Tail(t.reversible)
}
