package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// A batch ends with the item that brings it to this size.
const maxBatchBytes = 8 << 20

// envelopeBytes is about what an item has beside its message, as a worker gets it.
const envelopeBytes = 100

// limit bounds a batch. Bytes is 0 for no bound but the server's.
type limit struct{ most, bytes int }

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
	return w.PullWithin(ctx, most, 0, wait)
}

// PullWithin is [Watcher.Pull] for items that together take up to about maxBytes, unless that is 0. The first is leased whatever its size.
func (w *Watcher) PullWithin(ctx context.Context, most, maxBytes int, wait time.Duration) (Batch, error) {
	if most < 1 || most > w.all.maxBatch {
		return Batch{}, params.BadRequest("max", "it must be from 1 to %d (--max-batch)", w.all.maxBatch)
	}
	if err := cmp.Or(w.checkOpen(), context.Cause(w.life), w.checkRoomForLease()); err != nil {
		return Batch{}, err
	}
	pulling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()

	turn := newSignal()
	batch, err := w.pull(pulling, turn, limit{most, max(maxBytes, 0)}, time.Now().Add(wait))
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = cmp.Or(ctx.Err(), w.checkOpen(), context.Cause(w.life), err)
	}

	w.all.mu.Lock()
	w.pulls.leave(turn, len(batch.Items) > 0)
	w.all.mu.Unlock()
	if known := w.all.members.roster(); err == nil && len(batch.Items) == 0 && batch.Stall == nil && known.instances != nil {
		batch.Stall = known.stallOf(w.queue)
	}
	return batch, err
}

// pull tries to lease, and again whenever its turn comes, until it has items or its time is up.
func (w *Watcher) pull(ctx context.Context, turn signal, within limit, until time.Time) (Batch, error) {
	for isWaiting := false; ; isWaiting = true {
		w.all.mu.Lock()
		wakes, a := w.pulls.wakes, attempt{limit: within, start: w.pulls.start, sharers: len(w.pulls.waiting)}
		w.all.mu.Unlock()
		if !isWaiting {
			a.sharers++
		}
		batch, err := w.leasePatiently(ctx, &a, until)
		if err != nil || batch.Stall != nil {
			return batch, err
		}

		w.all.mu.Lock()
		w.pulls.start = a.start
		if len(batch.Items) == 0 {
			w.pulls.join(turn, wakes)
		}
		w.all.mu.Unlock()
		if len(batch.Items) == 0 {
			w.all.onEmptied(w.queue)
		}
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
	err := w.all.db.persist(ctx, max(patience, time.Until(until)), func() error {
		err := w.lease(leasing, a)
		for err == nil && a.isStale && len(a.batch.Items) == 0 && ctx.Err() == nil {
			err = w.lease(leasing, a)
		}
		return err
	})
	switch {
	case wasRefused(err):
		// The worker keeps its connection, and with it the batches that it holds.
		w.all.db.logFailure(err)
		return Batch{Stall: unavailable(cannotLease + ": " + cause(err))}, nil
	case ctx.Err() != nil:
		_ = w.settle(leasing, a.batch.ID, nil, recall) // If it fails, the lease runs out.
		return Batch{}, ctx.Err()
	}
	return a.batch, w.all.db.forClient(err)
}
