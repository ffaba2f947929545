package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

// A fork below the final block can undo events that are already items.

const orphanBatch = 10_000

// parkOrphansSQL takes the last items first, so that none of them is let go by the parking of one before it in its group.
const parkOrphansSQL = `
	WITH q AS (
		SELECT id FROM pgfeed.queues WHERE ` + unchangedSQL + ` AND cursor = $3 FOR NO KEY UPDATE
	), orphans AS (
		DELETE FROM pgfeed.queue_items WHERE queue = (SELECT id FROM q) AND place = ANY (ARRAY(
			SELECT place FROM pgfeed.queue_items WHERE queue = $1 AND position >= $4 ORDER BY place DESC LIMIT $6))
		RETURNING queue, id, added_at, attempts, message, group_key, $5::bytea, event_id, position
	), parked AS (
		INSERT INTO pgfeed.queue_parked SELECT * FROM orphans
	), explained AS (
		UPDATE pgfeed.queue_parked SET reason = $5 WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM pgfeed.queue_parked WHERE queue = (SELECT id FROM q) AND position >= $4 AND reason IS DISTINCT FROM $5 LIMIT $6))
		RETURNING 1
	)
	SELECT $6 IN ((SELECT count(*) FROM orphans), (SELECT count(*) FROM explained))`

// parkOrphans sets aside the items from a block on, also those that are leased.
func (f *filler) parkOrphans(ctx context.Context, lowest int64) (err error) {
	reason := fmt.Appendf(nil, "it may be an orphan, since the source's final events from block %d on may have changed", lowest)
	for more := true; more && err == nil; {
		err = f.store.transactPatiently(ctx, func(tx *pgx.Batch) {
			tx.Queue(parkOrphansSQL, f.queue, f.revision.Load(), f.cursor, lowest, reason, orphanBatch).Query(scanInto(&more))
		})
	}
	return err
}

// findOrphans verifies the cursor of a full queue, which has no subscription to do that. It returns only an error that tells of orphans.
func (f *filler) findOrphans(ctx context.Context) error {
	if !reader.TraitsOf(f.store.hub.Source()).MayUndoFinal || f.cursor == "" || time.Since(f.checkedAt) < progressInterval {
		return nil
	}
	f.checkedAt = time.Now()
	_, _, err := f.store.findStart(ctx, reader.Request{nameCursor: {f.cursor}})
	if lost, _ := errors.AsType[*reader.Error](err); lost != nil && lost.HasOrphans {
		return err
	}
	return nil
}
