package queue

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

const queueByName = `(SELECT id FROM pgfeed.queues WHERE feed_name = $1 AND name = $2)`

// Parked lists up to limit parked items whose ids follow one. Large items make the list end early.
func (s *Store) Parked(ctx context.Context, name string, afterID int64, limit int) ([]Item, error) {
	return s.list(ctx, name, `pgfeed.queue_parked WHERE queue = `+queueByName+` AND id > $4`, "id", limit, afterID)
}

// Peek lists up to limit of a queue's first items, leased or not, and changes
// nothing. Large items make the list end early.
func (s *Store) Peek(ctx context.Context, name string, limit int) ([]Item, error) {
	return s.list(ctx, name, `pgfeed.queue_items WHERE queue = `+queueByName, "place", limit)
}

func (s *Store) list(ctx context.Context, name, from, order string, limit int, arguments ...any) (items []Item, err error) {
	if err := s.db.onQueue(ctx, name, func(*pgx.Batch) {}); err != nil {
		return nil, err
	}
	var (
		item          Item
		event, reason []byte
	)
	err = s.db.persist(ctx, patience, func() error {
		items = nil
		return s.db.fetch(ctx, pgtx.Query{
			SQL: pgtx.WithinBytes("id, attempts, message, group_key, event_id, reason",
				`SELECT *, length(message) AS bytes FROM `+from+` ORDER BY `+order+` LIMIT $3`, order, strconv.Itoa(maxBatchBytes)),
			Arguments: append([]any{s.db.feed, name, limit}, arguments...),
			Read: forEach([]any{&item.ID, &item.Attempt, &item.Message, &item.Group, &event, &reason}, func() {
				item.EventID, item.Reason = spellEventID(event), string(reason)
				items = append(items, item)
			}),
		})
	})
	return items, s.db.forClient(err)
}

// Retry puts parked items at the end of their queue, with their attempts at
// zero, and returns how many. Nil stands for all.
func (s *Store) Retry(ctx context.Context, name string, ids []int64) (retried int64, err error) {
	err = s.db.onQueue(ctx, name, func(tx *pgx.Batch) {
		tx.Queue(`SELECT FROM pgfeed.queues WHERE feed_name = $1 AND name = $2 FOR NO KEY UPDATE`, s.db.feed, name)
		tx.Queue(`
			WITH taken AS (
				DELETE FROM pgfeed.queue_parked WHERE queue = `+queueByName+` AND coalesce(id = ANY ($3), true) RETURNING *
			), moved AS (
				INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message, event_id, position)
				SELECT queue, last_place + row_number() OVER (ORDER BY taken.id), taken.id, added_at, message, event_id, taken.position
				FROM taken JOIN pgfeed.queues q ON q.id = queue
			)
			UPDATE pgfeed.queues SET last_place = last_place + (SELECT count(*) FROM taken) WHERE feed_name = $1 AND name = $2
			RETURNING (SELECT count(*) FROM taken)`, s.db.feed, name, ids).Query(scanInto(&retried))
		tx.Queue(announceSQL)
	})
	// In a queue with groups, they have yet to get theirs.
	s.upkeepDue.send()
	return retried, err
}

// Discard deletes parked items, and returns how many.
func (s *Store) Discard(ctx context.Context, name string, ids []int64) (discarded int64, err error) {
	err = s.db.onQueue(ctx, name, func(tx *pgx.Batch) {
		tx.Queue(removalSQL(`DELETE FROM pgfeed.queue_parked WHERE queue = `+queueByName+` AND id = ANY ($3)`),
			s.db.feed, name, ids).Query(scanInto(&discarded))
	})
	return discarded, err
}

// DiscardAll deletes all of a queue's parked items, and returns how many.
func (s *Store) DiscardAll(ctx context.Context, name string) (discarded int64, err error) {
	err = s.db.onQueue(ctx, name, func(tx *pgx.Batch) {
		tx.Queue(removalSQL(`DELETE FROM pgfeed.queue_parked WHERE queue = `+queueByName), s.db.feed, name).Query(scanInto(&discarded))
	})
	return discarded, err
}

// removalSQL makes a DELETE of one queue's items count against its depth, and return their number.
func removalSQL(deletion string) string {
	return `
		WITH gone AS (` + deletion + ` RETURNING queue), counted AS (
			INSERT INTO pgfeed.queue_removals AS r SELECT queue, pg_backend_pid() % 32, count(*) FROM gone GROUP BY queue
			ON CONFLICT (queue, stripe) DO UPDATE SET removed = r.removed + excluded.removed)
		SELECT count(*) FROM gone`
}
