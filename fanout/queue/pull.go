package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// A batch ends with the item that brings it to this size.
const maxBatchBytes = 8 << 20

// Item is a stored message of a stream.
type Item struct {
	// ID is the same each time that the item is offered, and unique in its queue.
	ID int64
	// EventID names its event, the same in any of the feed's queues. Receivers recognise duplicates by it.
	EventID string
	// Attempt counts the times that it has been leased, from 1.
	Attempt int
	Message []byte
	// Group is nil unless its queue has group_by.
	Group []byte
	// Reason is the last failure of an item that is listed, if it has had one.
	Reason string
}

// Batch is the items of one lease, oldest first.
type Batch struct {
	ID    string
	Items []Item
	// Stall is set on an empty batch while the queue is stalled, and says why.
	Stall *reader.Error
}

// Pull leases up to most items. If none comes within wait, the batch is empty.
// A queue whose stream has ended gives that error once it is drained.
// While the database refuses to lease, a pull keeps trying for at least 10 s.
func (w *Watcher) Pull(ctx context.Context, most int, wait time.Duration) (Batch, error) {
	s := w.store
	if most < 1 || most > s.options.MaxBatch {
		// The forwarder knows this error by the name of the flag.
		return Batch{}, reader.BadRequest("max", "it must be from 1 to %d (--max-batch)", s.options.MaxBatch)
	}
	if err := cmp.Or(w.checkOpen(), context.Cause(w.life), w.checkRoomForLease()); err != nil {
		return Batch{}, err
	}
	pulling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()

	turn := newSignal()
	batch, err := w.pull(pulling, turn, most, time.Now().Add(wait))
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = cmp.Or(ctx.Err(), w.checkOpen(), context.Cause(w.life), err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	w.line.leave(turn, len(batch.Items) > 0)
	if err == nil && len(batch.Items) == 0 && batch.Stall == nil && s.roster.instances != nil {
		batch.Stall = s.roster.stallOf(w.queue)
	}
	return batch, err
}

// pull tries to lease, and again whenever its turn comes, until it has items or its time is up.
func (w *Watcher) pull(ctx context.Context, turn signal, most int, until time.Time) (Batch, error) {
	s := w.store
	for isInLine := false; ; isInLine = true {
		s.mu.Lock()
		wakes, a := w.line.wakes, attempt{most: most, front: w.line.front, sharers: len(w.line.waiting)}
		s.mu.Unlock()
		if !isInLine {
			a.sharers++
		}
		batch, err := w.leasePatiently(ctx, &a, until)
		if err != nil || batch.Stall != nil {
			return batch, err
		}

		s.mu.Lock()
		w.line.front = a.front
		if len(batch.Items) == 0 {
			if f := s.fillers[w.queue]; f != nil {
				f.emptied.send()
			}
			w.line.join(turn, wakes)
		}
		s.mu.Unlock()
		if len(batch.Items) > 0 || !time.Now().Before(until) {
			return batch, nil
		}

		var due <-chan time.Time
		if a.dueIn > 0 {
			due = time.After(a.dueIn)
		}
		select {
		case <-turn:
		case <-due:
		case <-time.After(time.Until(until)):
			return Batch{}, nil
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		}
	}
}

// leasePatiently outlasts a database that refuses to lease, or answers with a stall.
func (w *Watcher) leasePatiently(ctx context.Context, a *attempt, until time.Time) (Batch, error) {
	// A lease that is cut short might be taken without anyone knowing.
	leasing, cancel := pause.Grace(ctx, finishingTime)
	defer cancel()
	err := w.store.persist(ctx, max(patience, time.Until(until)), func() error {
		err := w.lease(leasing, a)
		for err == nil && a.isStale && len(a.batch.Items) == 0 && ctx.Err() == nil {
			err = w.lease(leasing, a)
		}
		return err
	})
	switch {
	case wasRefused(err):
		// The worker keeps its connection, and with it the batches that it holds.
		w.store.logFailure(err)
		return Batch{Stall: unavailable(cannotLease + ": " + cause(err))}, nil
	case ctx.Err() != nil:
		_ = w.settle(leasing, a.batch.ID, &recall, Nack{}) // If it fails, the lease runs out.
		return Batch{}, ctx.Err()
	}
	return a.batch, w.store.forClient(err)
}
