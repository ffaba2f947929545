package forward

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

const fakeLease = 30 * time.Second

// fakeQueue is a queue as docs/queues.md describes it. It runs on synctest's clock.
type fakeQueue struct {
	t        *testing.T
	settings client.QueueStatus

	mu            sync.Mutex
	items, parked []*fakeItem
	lastID        int64
	// requests counts what would cost Postgres a transaction.
	requests int
	changed  chan struct{}
}

type fakeItem struct {
	ID      int64   `json:"id"`
	EventID string  `json:"event_id"`
	Attempt int     `json:"attempt"`
	Group   *string `json:"group,omitempty"`

	isLeased bool
	due      time.Time
	reason   string
}

// add queues items, whose ids count from 1. The group is empty in a queue without groups.
func (q *fakeQueue) add(count int, group string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for range count {
		q.lastID++
		item := &fakeItem{ID: q.lastID, EventID: fmt.Sprint("evt_", q.lastID)}
		if group != "" {
			item.Group = &group
		}
		q.items = append(q.items, item)
	}
	q.announce()
}

func (q *fakeQueue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}

type queueState struct {
	depth, leased, requests int
	// attempts are those that the items still in the queue have used up.
	attempts int
	parked   []fakeItem
}

func (q *fakeQueue) state() queueState {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := queueState{depth: len(q.items), requests: q.requests}
	for _, item := range q.items {
		if state.attempts += item.Attempt; item.isLeased {
			state.attempts--
			state.leased++
		}
	}
	for _, item := range q.parked {
		state.parked = append(state.parked, *item)
	}
	return state
}

// lease offers the items that have waited before the others. It also returns how soon to look again.
func (q *fakeQueue) lease(most int, wait time.Duration) (batch []*fakeItem, _ time.Duration, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var fresh []*fakeItem
	now, isTaken := time.Now(), map[string]bool{}
	for _, item := range q.items {
		if item.Group != nil {
			if isTaken[*item.Group] {
				continue
			}
			isTaken[*item.Group] = true
		}
		isWaiting := !item.isLeased && item.due.After(now)
		if isWaiting {
			wait = min(wait, item.due.Sub(now))
		}
		if q.settings.Exclusive && (item.isLeased || isWaiting) {
			break
		}
		switch {
		case item.isLeased || isWaiting:
		case !item.due.IsZero() && !q.settings.Exclusive:
			batch = append(batch, item)
		case len(fresh) < most:
			fresh = append(fresh, item)
		}
	}
	slices.SortStableFunc(batch, func(a, b *fakeItem) int { return a.due.Compare(b.due) })
	batch = append(batch, fresh...)
	batch = batch[:min(most, len(batch))]
	for _, item := range batch {
		item.isLeased = true
		item.Attempt++
	}
	return batch, wait, q.changed
}

func (q *fakeQueue) pull(ctx context.Context, most int, until time.Time) []*fakeItem {
	for ctx.Err() == nil && time.Now().Before(until) {
		batch, wait, changed := q.lease(most, time.Until(until))
		if len(batch) > 0 {
			return batch
		}
		select {
		case <-time.After(wait):
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

func (q *fakeQueue) Status(context.Context) (client.QueueStatus, error) { return q.settings, nil }

func (q *fakeQueue) Watch(ctx context.Context, _ func(error, time.Duration), work func(Watcher) error) error {
	err := work(q)
	if q.mu.Lock(); slices.ContainsFunc(q.items, func(item *fakeItem) bool { return item.isLeased }) {
		q.t.Error("a watcher has left with items")
	}
	q.mu.Unlock()
	return cmp.Or(ctx.Err(), err)
}

func (q *fakeQueue) Context() context.Context { return context.Background() }

func (q *fakeQueue) Pull(ctx context.Context, most int) (*Batch, error) {
	if q.count(); most > q.settings.MaxBatch {
		q.t.Errorf("a pull wants %d items", most)
	}
	held := q.pull(ctx, most, time.Now().Add(10*time.Second))
	if len(held) == 0 {
		return nil, ctx.Err()
	}
	batch := &Batch{Length: fakeLease, Lease: &fakeHold{q, held, time.Now()}}
	for _, item := range held {
		body, _ := json.Marshal(item)
		batch.Items = append(batch.Items, Item{item.ID, item.Attempt, destination.Message{ID: item.EventID, Key: item.Group, Body: body}})
	}
	return batch, nil
}

func (q *fakeQueue) count() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.requests++
}

type fakeHold struct {
	q     *fakeQueue
	items []*fakeItem
	since time.Time
}

func (h *fakeHold) AckItems(ids ...int64) error { return h.settle(true, client.Nack{IDs: ids}) }

func (h *fakeHold) NackWith(nack client.Nack) error { return h.settle(false, nack) }

func (h *fakeHold) Extend() error {
	err := h.settle(false, client.Nack{IDs: []int64{}})
	h.q.mu.Lock()
	defer h.q.mu.Unlock()
	h.since = time.Now()
	return err
}

func (h *fakeHold) settle(isAck bool, nack client.Nack) error {
	q := h.q
	q.count()
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.announce()
	if time.Since(h.since) > fakeLease {
		q.t.Error("a lease has run out")
	}
	h.items = slices.DeleteFunc(h.items, func(item *fakeItem) bool {
		if nack.IDs != nil && !slices.Contains(nack.IDs, item.ID) {
			return false
		}
		isGone, delay := isAck, *cmp.Or(nack.Delay, new(time.Duration))
		switch {
		case isGone:
		case nack.Unattempted:
			item.Attempt--
		case int64(item.Attempt) == q.settings.MaxAttempts:
			isGone, item.reason, q.parked = true, nack.Reason, append(q.parked, item)
		case delay == 0 && q.settings.Backoff != "":
			delay = fakeBackoff
		}
		if item.isLeased = false; delay > 0 {
			item.due = time.Now().Add(delay)
		}
		if i := slices.Index(q.items, item); isGone {
			q.items = slices.Delete(q.items, i, i+1)
		}
		return true
	})
	return nil
}

// fakeBackoff is the only back-off that the queue knows.
const fakeBackoff, fakeBackoffSetting = 20 * time.Second, "20s..20s"
