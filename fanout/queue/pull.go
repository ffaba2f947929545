package queue

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

// A batch ends with the item that brings it to this size.
const maxBatchBytes = 8 << 20

// Item is a stored message of a stream.
type Item struct {
	// ID is the same each time that the item is offered, and unique in its queue.
	ID int64
	// Attempt counts the times that it has been leased, from 1.
	Attempt int
	Message []byte
}

// Batch is the items of one lease, oldest first.
type Batch struct {
	ID    string
	Items []Item
}

// Pull leases up to most items. If none comes within wait, the batch is empty.
// A queue whose stream has ended gives that error once it is drained.
func (w *Watcher) Pull(ctx context.Context, most int, wait time.Duration) (batch Batch, err error) {
	s := w.store
	if most < 1 || most > s.options.MaxBatch {
		return Batch{}, reader.BadRequest("max", "it must be from 1 to %d (--max-batch)", s.options.MaxBatch)
	}
	if err := w.checkRoomForLease(); err != nil {
		return Batch{}, err
	}
	turn, deadline := newSignal(), time.After(wait)
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.line.leave(turn, len(batch.Items) > 0)
	}()

	for woken := false; ; woken = true {
		s.mu.Lock()
		wakes, front, sharers := w.line.wakes, w.line.front, len(w.line.waiting)
		s.mu.Unlock()
		if !woken {
			sharers++
		}
		// A lease that is cut short might be taken without anyone knowing.
		batch, front, err = w.lease(context.WithoutCancel(ctx), most, front, sharers)
		if err != nil {
			return Batch{}, s.forClient(err)
		}

		s.mu.Lock()
		w.line.front = max(w.line.front, front)
		if len(batch.Items) == 0 {
			if f := s.fillers[w.queue]; f != nil {
				f.hungry.send()
			}
			w.line.join(turn, wakes)
		}
		s.mu.Unlock()
		if len(batch.Items) > 0 || wait <= 0 {
			return batch, nil
		}

		select {
		case <-turn:
		case <-deadline:
			return Batch{}, nil
		case <-ctx.Done():
			return Batch{}, ctx.Err()
		case <-w.life.Done():
			return Batch{}, context.Cause(w.life)
		}
	}
}

const (
	readySQL = `leased_until <= now() AND NOT last_chance`
	itemsSQL = `FROM pgfeed.queue_items WHERE queue = $1 AND place >= $2`

	// The items are split evenly among the $4 pulls that want them.
	shareSQL = `CASE WHEN $4 = 1 THEN $3 ELSE (SELECT (count(*) + $4 - 1) / $4 FROM (
		SELECT ` + itemsSQL + ` AND ` + readySQL + ` ORDER BY place LIMIT $3::bigint * $4::bigint) ready) END`

	leaseSQL = `
		WITH picked AS (
			SELECT place, length(message) AS bytes ` + itemsSQL + ` AND ` + readySQL + ` %s ORDER BY place LIMIT ` + shareSQL + ` FOR UPDATE %s
		), leased AS (
			UPDATE pgfeed.queue_items SET batch = $5, leased_until = now() + $6::interval, attempts = attempts + 1,
			                              last_chance = $7 > 0 AND attempts + 1 >= $7
			WHERE queue = $1 AND place = ANY (ARRAY(
				SELECT place FROM (SELECT place, sum(bytes) OVER (ORDER BY place) - bytes AS before FROM picked) sized WHERE before < $8))
			RETURNING place, id, attempts, message
		)
		SELECT * FROM leased ORDER BY place`
)

var (
	sharedLeaseSQL = fmt.Sprintf(leaseSQL, "", "SKIP LOCKED")

	// A batch always begins at the front, so the first item shows whether one is
	// out. The lock on the watcher's row keeps a successor from leasing beside it.
	exclusiveLeaseSQL = fmt.Sprintf(leaseSQL, `
		AND (SELECT true FROM pgfeed.queue_watchers WHERE instance = $9 AND number = $10 FOR KEY SHARE)
		AND (SELECT leased_until <= now() `+itemsSQL+` ORDER BY place LIMIT 1 FOR UPDATE)`, "")
)

// lease makes one attempt, and returns the queue's new front.
func (w *Watcher) lease(ctx context.Context, most int, front int64, sharers int) (Batch, int64, error) {
	var (
		batch   = Batch{ID: rand.Text()}
		places  []int64
		failure *reader.Error
		exists  bool
	)
	sql, arguments := sharedLeaseSQL, []any{w.queue, front, most, sharers, batch.ID, w.ackTimeout, w.maxAttempts, maxBatchBytes}
	if w.exclusive {
		sql, arguments = exclusiveLeaseSQL, append(arguments, w.store.instance, w.number)
	}
	err := w.store.transact(ctx, func(tx *pgx.Batch) {
		var (
			place int64
			item  Item
		)
		tx.Queue(sql, arguments...).Query(forEach([]any{&place, &item.ID, &item.Attempt, &item.Message}, func() {
			places, batch.Items = append(places, place), append(batch.Items, item)
		}))
		tx.Queue(`
			SELECT true, coalesce(first, last_place + 1), CASE WHEN first IS NULL THEN failure END
			FROM pgfeed.queues LEFT JOIN (SELECT place AS first `+itemsSQL+` ORDER BY place LIMIT 1) front ON true WHERE id = $1`,
			w.queue, front).Query(scanInto(&exists, &front, &failure))
	})
	switch {
	case err != nil:
		return Batch{}, 0, err
	case !exists:
		return Batch{}, 0, errNotFound
	case failure != nil:
		return Batch{}, 0, failure
	case places == nil:
		return Batch{}, front, nil
	}
	w.hold(batch, places)
	return batch, front, nil
}
