package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// Watcher is one worker on one queue. It may pull in one goroutine while it
// acks, nacks and extends in others.
type Watcher struct {
	all           *watchers
	number, queue int64
	// isTimed says that its leases end by their time alone, since no worker is connected. A visitor is such a watcher that has no row.
	isTimed, isVisitor bool
	// settings are as its last pull found them.
	settings atomic.Pointer[revisedSettings]
	// pulls is set, under the mutex of all, once the watcher has its row.
	pulls *waitList

	life context.Context
	end  context.CancelCauseFunc

	// batches numbers its batches, and settling counts its acks, nacks and extensions under way.
	batches, settling atomic.Int64
	closed            atomic.Bool

	mu     sync.Mutex
	leases map[string]*lease
	// leased counts the items of the leases.
	leased int
}

// revisedSettings are a queue's at one revision.
type revisedSettings struct {
	settings
	revision int64
}

// name is unique among the watchers of all instances.
func (w *Watcher) name() string { return w.all.members.id + "-" + strconv.FormatInt(w.number, 10) }

var errClosed = errors.New("queue: the watcher is closed")

// checkOpen fails once the watcher is closed or its store has stopped.
func (w *Watcher) checkOpen() error {
	if w.closed.Load() {
		return errClosed
	}
	return context.Cause(w.all.life)
}

// Context ends when the watcher is closed, or with a [*reader.Error] as its
// cause when it can no longer watch.
func (w *Watcher) Context() context.Context { return w.life }

// AckTimeout is how long a lease lasts.
func (w *Watcher) AckTimeout() time.Duration { return w.settings.Load().ackTimeout }

// Close ends the watcher, and nacks the batches that it holds. A pull that waits
// returns, and later calls fail. If the store has stopped, it is [Watcher.Dismiss].
func (w *Watcher) Close() {
	if w.all.life.Err() != nil {
		w.Dismiss()
		return
	}
	w.close(nack(nil, "its watcher left without settling it"))
}

// Dismiss is [Watcher.Close] for a worker that is not to blame, as when the
// server shuts down. Its batches are given back without using up an attempt.
func (w *Watcher) Dismiss() { w.close(giveBack(nil)) }

func (w *Watcher) close(how settlement) {
	wasClosed := w.closed.Swap(true)
	if wasClosed {
		return
	}
	w.end(nil)
	w.mu.Lock()
	leases := make(map[string][]int64, len(w.leases))
	for batch, l := range w.leases {
		leases[batch] = slices.Collect(maps.Values(l.ordinals))
	}
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), finishingTime)
	defer cancel()
	// If these fail, the leases run out and the upkeep removes the row. They are
	// apart because the second may need the queue's lock.
	if len(leases) > 0 {
		closedAt := time.Now()
		_ = w.all.db.persist(ctx, finishingTime, func() error {
			return w.all.db.transact(ctx, func(tx *pgx.Batch) {
				for batch, ordinals := range leases {
					tx.Queue(how.sql, how.arguments(w.queue, batch, ordinals, closedAt)...)
				}
				w.announceRelease(tx, how)
			})
		})
	}
	_ = w.all.db.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1 AND number = $2`, ""), w.all.members.id, w.number)
	})

	w.all.remove(w)
}
