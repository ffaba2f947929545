package queue

import (
	"context"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/params"
)

// editSQL writes the values $6 to $8 unless they break a limit, and then gives the filter the revision $4.
// Positions never go back, so a filler that has reached one change need not look for another before it.
const editSQL = `
	WITH q AS (
		SELECT greatest(changed_after, $5::bigint, 0) AS after, filter_values, filter_bytes, removed_bytes FROM pgfeed.queues WHERE ` + unchangedFilterSQL + `
	), given AS MATERIALIZED (
		SELECT name, value, is_added, (
			SELECT ctid FROM pgfeed.queue_filters f WHERE queue = $1 AND f.name = v.name AND digest = sha256(v.value) AND removed_after IS NULL LIMIT 1) AS address
		FROM q, unnest($6::bytea[], $7::bytea[], $8::boolean[]) v (name, value, is_added)
	), effective AS (
		SELECT *, CASE WHEN is_added THEN 1 ELSE -1 END AS sign FROM given WHERE is_added = (address IS NULL)
	), outcome AS (
		SELECT after, filter_values + added AS filter_values, filter_bytes + added_bytes AS filter_bytes, removed_bytes + removed AS removed_bytes, differs, (
			SELECT name FROM (SELECT name, count(*) FROM effective WHERE $3::bigint IS NULL GROUP BY name HAVING NOT bool_or(is_added)) shrunk
			WHERE (SELECT true FROM pgfeed.queue_filters f WHERE queue = $1 AND f.name = shrunk.name AND removed_after IS NULL OFFSET count LIMIT 1) IS NULL
			LIMIT 1) AS emptied
		FROM q, (SELECT coalesce(sum(sign), 0), coalesce(sum(sign * length(value)), 0), coalesce(sum(length(value)) FILTER (WHERE NOT is_added), 0), count(*) > 0
		         FROM effective) sums (added, added_bytes, removed, differs)
	), verdict AS (
		SELECT *, filter_values > $10 OR filter_bytes > $11 AS is_large, removed_bytes > $12 AS has_many_changes FROM outcome
	), allowed AS (
		SELECT * FROM verdict WHERE emptied IS NULL AND NOT is_large AND NOT has_many_changes AND (differs OR $9)
	), added AS (
		INSERT INTO pgfeed.queue_filters SELECT $1, name, value, sha256(value), $4, after FROM allowed, effective WHERE is_added
	), removed AS (
		UPDATE pgfeed.queue_filters SET removed_after = (SELECT after FROM allowed) WHERE ctid = ANY (ARRAY(SELECT address FROM allowed, effective WHERE NOT is_added))
	), counted AS (
		UPDATE pgfeed.queues SET (filter_revision, changed_after, filter_values, filter_bytes, removed_bytes, is_canonical)
		                       = ($4, a.after, a.filter_values, a.filter_bytes, a.removed_bytes, true)
		FROM allowed a WHERE id = $1
	)
	SELECT emptied, is_large, has_many_changes FROM verdict`

// write gives the filter a revision, and sets refusal if it does not. Without isForced, an edit that changes nothing writes nothing.
func (e *edit) write(tx *pgx.Batch, q storedQueue, revision int64, isForced bool, refusal *error) {
	var (
		expected                *int64
		emptied                 []byte
		isLarge, hasManyChanges bool
	)
	if e.isWhole {
		expected = &q.filterRevision
	}
	*refusal = errChangedMeanwhile
	tx.Queue(editSQL, q.id, q.revision, expected, revision, e.after, e.values.names, e.values.texts, e.values.isAdded, isForced,
		maxFilterValues, maxFilterBytes, maxRemovedBytes,
	).Query(forEach([]any{&emptied, &isLarge, &hasManyChanges}, func() {
		switch *refusal = nil; {
		case emptied != nil:
			*refusal = params.BadRequest(string(emptied), "the list would be empty, and nothing was changed; keep a value in it, or delete the queue")
		case isLarge:
			*refusal = errLargeFilter
		case hasManyChanges:
			*refusal = errManyChanges
		}
	}))
}

// write takes nil for a filter that stays as it is.
func (ed *editor) write(ctx context.Context, q storedQueue, e *edit, set settings) error {
	var (
		refusal        error
		filterRevision *int64
		// Values that are only added or removed restart neither the filler nor the watchers, and never conflict with one another.
		needsRevision = e == nil || e.isWhole || set != q.settings
		hasRevision   bool
	)
	err := ed.db.transactPatiently(ctx, func(tx *pgx.Batch) {
		if needsRevision {
			// This lock also keeps a watcher from being admitted by the earlier settings.
			tx.Queue(`SELECT FROM pgfeed.queues WHERE id = $1 FOR UPDATE`, q.id)
		} else {
			tx.Queue(lockQueueSQL, q.id)
		}
		if e != nil {
			filterRevision = new(rand.Int64())
			e.write(tx, q, *filterRevision, needsRevision, &refusal)
		}
		if !needsRevision {
			return
		}
		if set.exclusive != q.exclusive {
			// The watchers connect again, and are admitted by the new rule.
			tx.Queue(`DELETE FROM pgfeed.queue_watchers WHERE queue = (SELECT id FROM pgfeed.queues WHERE `+unchangedFilterSQL+`)`, q.id, q.revision, filterRevision)
		}
		tx.Queue(`
			UPDATE pgfeed.queues SET (`+settingsColumns+`) = ($4, $5::interval, $6, $7, $8, $9, $10, $11::text), revision = `+nextRevisionSQL+`,
			       grouped_through = CASE group_by WHEN $11 THEN grouped_through ELSE 0 END, watched_at = CASE idle_ttl WHEN $5 THEN watched_at ELSE now() END
			WHERE `+unchangedFilterSQL+` RETURNING true`, append([]any{q.id, q.revision, filterRevision}, set.fields()...)...).Query(scanInto(&hasRevision))
		tx.Queue(announceSQL)
	})
	switch {
	case err != nil:
		return ed.db.forClient(err)
	case refusal == nil && needsRevision && !hasRevision:
		return errChangedMeanwhile
	}
	return refusal
}
