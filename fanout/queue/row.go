package queue

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// storedQueue is a queue's row.
type storedQueue struct {
	id, revision, filterRevision int64
	kind                         string
	settings
	isAnonymous, isCanonical bool
	// The queue has all through its position, and takes nothing up to filteredAfter.
	position, filteredAfter int64
	cursor                  string
	failure                 *lostPosition
}

func (db *database) load(ctx context.Context, name string) (q storedQueue, err error) {
	if checkName(name) != nil {
		return q, errNotFound
	}
	err = db.persist(ctx, patience, func() error {
		return db.fetch(ctx, pgtx.Query{
			SQL: `SELECT id, revision, filter_revision, source, is_anonymous, is_canonical, position, filtered_after, cursor, failure, ` + settingsColumns + `
			      FROM pgfeed.queues WHERE feed_name = $1 AND name = $2`,
			Arguments: []any{db.feed, name},
			Read: scanInto(append([]any{
				&q.id, &q.revision, &q.filterRevision, &q.kind, &q.isAnonymous, &q.isCanonical, &q.position, &q.filteredAfter, &q.cursor, &q.failure,
			}, q.fields()...)...),
		})
	})
	if err == nil && q.id == 0 {
		return q, errNotFound
	}
	return q, db.forClient(err)
}

// onQueue runs a transaction about one queue, and fails if there is none of that name.
func (db *database) onQueue(ctx context.Context, name string, queue func(*pgx.Batch)) error {
	if checkName(name) != nil {
		return errNotFound
	}
	var found bool
	err := db.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue("SELECT true FROM pgfeed.queues WHERE feed_name = $1 AND name = $2", db.feed, name).Query(scanInto(&found))
		queue(tx)
	})
	if err == nil && !found {
		return errNotFound
	}
	return db.forClient(err)
}

const (
	// nextRevisionSQL follows the clock, so that a revision which a failover has lost is not given to another change.
	nextRevisionSQL = `greatest(revision + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)`

	// unchangedSQL takes a queue's id and revision, and unchangedFilterSQL also its filter's revision, or NULL for any.
	unchangedSQL       = `id = $1 AND revision = $2 AND feed_name <> ''`
	unchangedFilterSQL = unchangedSQL + ` AND coalesce(filter_revision = $3, true)`

	lockQueueSQL = `SELECT FROM pgfeed.queues WHERE id = $1 FOR NO KEY UPDATE`
)
