package queue

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

const readySQL = `leased_until <= now() AND NOT last_chance`

var (
	// itemsSQL takes a queue and its front.
	itemsSQL = `FROM pgfeed.queue_items WHERE queue = $1 AND ` + fromFrontSQL("$2", "$3")

	// Up to $4 items each are split evenly among the $5 pulls that want them.
	shareSQL = `CASE WHEN $5::bigint = 1 THEN $4::bigint ELSE (SELECT (count(*) + $5 - 1) / $5 FROM (
		SELECT ` + itemsSQL + ` AND ` + readySQL + ` ORDER BY place LIMIT $4 * $5) ready) END`

	leaseSQL = `
		WITH picked AS (
			SELECT place, length(message) AS bytes ` + itemsSQL + ` AND ` + readySQL + ` %s ORDER BY place LIMIT ` + shareSQL + ` FOR UPDATE %s
		), leased AS (
			UPDATE pgfeed.queue_items SET batch = $6, leased_until = now() + $7::interval, attempts = attempts + 1,
			                              last_chance = $8 > 0 AND attempts + 1 >= $8
			WHERE queue = $1 AND place = ANY (ARRAY(
				SELECT place FROM (SELECT place, sum(bytes) OVER (ORDER BY place) - bytes AS before FROM picked) sized WHERE before < $9))
			RETURNING place, id, attempts, message
		)
		SELECT * FROM leased ORDER BY place`

	sharedLeaseSQL = fmt.Sprintf(leaseSQL, "", "SKIP LOCKED")

	// A batch always begins with the first item that is not about to be parked, so that one
	// shows whether a batch is out. The lock on the watcher's row keeps a successor from leasing beside it.
	exclusiveLeaseSQL = fmt.Sprintf(leaseSQL, `
		AND (SELECT true FROM pgfeed.queue_watchers WHERE instance = $10 AND number = $11 FOR KEY SHARE)
		AND (SELECT leased_until <= now() `+itemsSQL+` AND NOT (last_chance AND leased_until <= now()) ORDER BY place LIMIT 1 FOR UPDATE)`, "")

	frontSQL = `
		SELECT coalesce(first, last_place + 1), pg_postmaster_start_time(), CASE WHEN first IS NULL THEN failure END, true
		FROM pgfeed.queues LEFT JOIN (SELECT place AS first ` + itemsSQL + ` ORDER BY place LIMIT 1) front ON true
		WHERE id = $1 AND feed <> ''`
)

// lease makes one attempt, and returns the queue's new front.
func (w *Watcher) lease(ctx context.Context, most int, from front, sharers int) (Batch, front, error) {
	var (
		batch   = Batch{ID: rand.Text()}
		places  []int64
		failure *reader.Error
		exists  bool
	)
	sql, arguments := sharedLeaseSQL, []any{w.queue, from.place, from.startedAt, most, sharers, batch.ID, w.ackTimeout, w.maxAttempts, maxBatchBytes}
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
		tx.Queue(frontSQL, arguments[:3]...).Query(scanInto(&from.place, &from.startedAt, &failure, &exists))
	})
	switch {
	case err != nil:
		return Batch{}, from, err
	case !exists:
		return Batch{}, from, errNotFound
	case failure != nil:
		return Batch{}, from, failure
	case places == nil:
		return Batch{}, from, nil
	}
	w.hold(batch, places)
	return batch, from, nil
}
