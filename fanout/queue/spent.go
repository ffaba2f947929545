package queue

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const (
	// holderSQL is the name of an item's last watcher, or NULL for a lease that ends by its time alone.
	holderSQL = `CASE WHEN batch LIKE '%.%' THEN split_part(batch, '.', 1) END`

	// parkSQL sets aside each item whose last attempt has been nacked, or has run
	// out in the hands of nobody or of one of the watchers $1.
	parkSQL = `
		WITH spent AS (
			DELETE FROM pgfeed.queue_items WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM pgfeed.queue_items i
				WHERE ` + spentSQL + ` AND (` + releasedSQL + ` OR ` + holderSQL + ` IS NULL OR ` + holderSQL + ` = ANY ($1))
				  AND (SELECT true FROM pgfeed.queues WHERE id = i.queue FOR KEY SHARE SKIP LOCKED)
				FOR UPDATE SKIP LOCKED))
			RETURNING queue, id, added_at, attempts, message, group_key, CASE WHEN ` + releasedSQL + ` THEN reason ELSE 'its lease ran out' END, event_id, position)
		INSERT INTO pgfeed.queue_parked SELECT * FROM spent`

	// A watcher that went without a word lost its server or its database, and the item is not to blame.
	pardonSQL = `
		UPDATE pgfeed.queue_items SET ` + toPardonedSQL + ` WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM pgfeed.queue_items i WHERE ` + spentSQL + ` AND NOT ` + releasedSQL + ` AND batch LIKE '%.%'
			  AND NOT EXISTS (SELECT FROM pgfeed.queue_watchers WHERE queue = i.queue AND instance || '-' || number = ` + holderSQL + `)
			FOR UPDATE SKIP LOCKED))`
)

// endLastAttempts parks the items whose last lease has run out, or offers them once more.
func (ws *watchers) endLastAttempts(ctx context.Context, admitted map[int64]*Watcher) error {
	names := []string{}
	for _, w := range admitted {
		// Its ack may be what is waiting for the database.
		if w.settling.Load() == 0 && w.life.Err() == nil {
			names = append(names, w.name())
		}
	}
	return ws.db.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(parkSQL, names)
		tx.Queue(pardonSQL)
	})
}
