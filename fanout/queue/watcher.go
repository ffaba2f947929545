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

	"github.com/pgfeed/pgfeed/reader"
)

// Watcher is one worker on one queue. It may pull in one goroutine while it
// acks, nacks and extends in others.
type Watcher struct {
	store         *Store
	number, queue int64
	// rules are as its last pull found them.
	rules atomic.Pointer[rules]
	// line is set, under the store's mutex, once the watcher has its row.
	line *line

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

// rules are a queue's settings at one revision.
type rules struct {
	settings
	revision int64
}

// Watch begins to watch a queue. On an exclusive one that has a watcher, it
// fails with [reader.CodeConflict]. Ctx bounds this call alone.
func (s *Store) Watch(ctx context.Context, name string) (*Watcher, error) {
	if s.life.Err() != nil {
		return nil, errStopped
	}
	if err := s.checkChain(); err != nil {
		return nil, err
	}
	w := &Watcher{store: s, leases: map[string]*lease{}}
	w.life, w.end = context.WithCancelCause(s.life)
	s.mu.Lock()
	s.lastWatcher++
	w.number, s.watchers[s.lastWatcher] = s.lastWatcher, w
	s.mu.Unlock()

	admitted, found := false, &rules{}
	err := s.onQueue(ctx, name, func(tx *pgx.Batch) {
		// An update would keep the heartbeat waiting for as long as this waits for the queue.
		tx.Queue(`INSERT INTO pgfeed.instances VALUES ($1, now()) ON CONFLICT DO NOTHING`, s.instance)
		tx.Queue(`
			WITH q AS (SELECT * FROM pgfeed.queues WHERE feed = $1 AND name = $2 FOR KEY SHARE), admitted AS (
				INSERT INTO pgfeed.queue_watchers SELECT $3, $4, id, CASE WHEN exclusive THEN id END FROM q ON CONFLICT DO NOTHING RETURNING 1)
			SELECT id, EXISTS (SELECT FROM admitted), revision, `+settingsColumns+` FROM q`, s.options.Feed, name, s.instance, w.number).
			Query(scanInto(append([]any{&w.queue, &admitted, &found.revision}, found.fields()...)...))
	})
	w.rules.Store(found)
	if err == nil && !admitted {
		err = errOccupied
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		w.end(nil)
		delete(s.watchers, w.number)
		return nil, err
	}
	if s.lines[w.queue] == nil {
		s.lines[w.queue] = &line{}
	}
	w.line = s.lines[w.queue]
	w.line.watchers++
	return w, nil
}

var errOccupied = &reader.Error{
	Code: reader.CodeConflict, Message: "the queue is exclusive and has a watcher; try again when that one has gone",
}

// name is unique among the watchers of all instances.
func (w *Watcher) name() string { return w.store.instance + "-" + strconv.FormatInt(w.number, 10) }

var errClosed = errors.New("queue: the watcher is closed")

// checkOpen fails once the watcher is closed or its store has stopped.
func (w *Watcher) checkOpen() error {
	if w.closed.Load() {
		return errClosed
	}
	return context.Cause(w.store.life)
}

// Context ends when the watcher is closed, or with a [*reader.Error] as its
// cause when it can no longer watch.
func (w *Watcher) Context() context.Context { return w.life }

// AckTimeout is how long a lease lasts.
func (w *Watcher) AckTimeout() time.Duration { return w.rules.Load().ackTimeout }

// Close ends the watcher, and nacks the batches that it holds. A pull that waits
// returns, and later calls fail. If the store has stopped, it is [Watcher.Dismiss].
func (w *Watcher) Close() {
	if w.store.life.Err() != nil {
		w.Dismiss()
		return
	}
	w.close(&nack)
}

// Dismiss is [Watcher.Close] for a worker that is not to blame, as when the
// server shuts down. Its batches are given back without using up an attempt.
func (w *Watcher) Dismiss() { w.close(&giveBack) }

func (w *Watcher) close(how *settlement) {
	s := w.store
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
		_ = s.persist(ctx, finishingTime, func() error {
			return s.transact(ctx, func(tx *pgx.Batch) {
				for batch, ordinals := range leases {
					tx.Queue(how.sql, w.argumentsOf(how, batch, ordinals, closedAt, Nack{Reason: "its watcher left without settling it"})...)
				}
				w.announceRelease(tx, how)
			})
		})
	}
	_ = s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1 AND number = $2`, ""), s.instance, w.number)
	})

	s.mu.Lock()
	delete(s.watchers, w.number)
	w.line.watchers--
	if w.line.watchers == 0 {
		delete(s.lines, w.queue)
	}
	s.mu.Unlock()
	s.wake(w.queue)
}
