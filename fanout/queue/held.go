package queue

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// lease finds a batch's items again. The database alone says whether it still holds.
type lease struct {
	// ordinals has those of the items that are not settled yet, by id.
	ordinals map[int64]int64
	// forgetAt is no earlier than its end.
	forgetAt time.Time
}

// One watcher holds at most this much unacked.
const (
	maxLeases      = 1000
	maxLeasedItems = 100_000
)

func (w *Watcher) checkRoomForLease() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	isFull := func() bool { return len(w.leases) >= maxLeases || w.leased >= maxLeasedItems }
	if !isFull() {
		return nil
	}
	for batch, l := range w.leases {
		if time.Now().After(l.forgetAt) {
			w.leased -= len(l.ordinals)
			delete(w.leases, batch)
		}
	}
	if isFull() {
		return params.BadRequest("pull", "a watcher may hold %d batches or %d items; ack some first", maxLeases, maxLeasedItems)
	}
	return nil
}

// newBatchID begins with the watcher's name and a dot, which shows in the database who holds an item. Nobody holds one that is timed.
func (w *Watcher) newBatchID() string {
	if w.isTimed {
		return rand.Text()[:16]
	}
	return w.name() + "." + strconv.FormatInt(w.batches.Add(1), 10)
}

func (w *Watcher) hold(batch Batch, ordinals []int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := &lease{ordinals: make(map[int64]int64, len(ordinals)), forgetAt: time.Now().Add(w.AckTimeout())}
	w.leases[batch.ID], w.leased = l, w.leased+len(ordinals)
	for i, item := range batch.Items {
		l.ordinals[item.ID] = ordinals[i]
		if item.Attempt > 1 {
			w.all.metrics.redelivered.Inc()
		}
	}
}

// held returns a batch's lease, and the ordinals of some of its items by id, or of all for nil.
func (w *Watcher) held(batch string, ids []int64) (l *lease, chosen map[int64]int64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l = w.leases[batch]
	if l == nil {
		return nil, nil, errLeaseExpired
	}
	if ids == nil {
		return l, maps.Clone(l.ordinals), nil
	}
	chosen = make(map[int64]int64, len(ids))
	for _, id := range ids {
		ordinal, isHeld := l.ordinals[id]
		if !isHeld {
			return nil, nil, &reader.Error{Code: reader.CodeLeaseExpired, Message: fmt.Sprintf("ids: %d is not in that batch, or is settled already; nothing was changed", id)}
		}
		chosen[id] = ordinal
	}
	return l, chosen, nil
}

// forget takes settled items out of their lease. The caller holds the watcher's mutex.
func (w *Watcher) forget(batch string, settled map[int64]int64) {
	l := w.leases[batch]
	before := len(l.ordinals)
	for id := range settled {
		delete(l.ordinals, id)
	}
	w.leased -= before - len(l.ordinals)
	if len(l.ordinals) == 0 {
		delete(w.leases, batch)
	}
}
