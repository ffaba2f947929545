package queue

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// regrouper gives their groups to the items that lack them, as after a retry or a
// change of group_by. That is apart from the fillers, since a queue that has lost its position has none.
type regrouper struct {
	db       *database
	source   *source
	members  *membership
	failures *failures
	// due starts a round before its time, and onRegrouped hears of a queue whose items may have become ready.
	due         signal
	onRegrouped func(queue int64)
}

func (r *regrouper) run(ctx context.Context) {
	every(ctx, upkeepInterval, r.due, func() {
		for _, q := range r.members.roster().queues {
			if !q.needsRegrouping || !q.isOurs || q.filler != "" && q.filler != r.members.id {
				continue
			}
			more, err := r.regroup(ctx, q.name)
			r.failures.note(work{q.id, cannotRegroup}, err)
			if err != nil && ctx.Err() == nil {
				r.db.logFailure(err)
			} else if more {
				r.due.send()
			}
		}
	})
}

// regroup works on a queue for a moment, so that a large one does not keep the others waiting.
func (r *regrouper) regroup(ctx context.Context, name string) (more bool, err error) {
	q, err := r.db.load(ctx, name)
	if err != nil {
		return false, err
	}
	stored, err := r.db.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return false, err
	}
	selection, err := r.source.parseStored(stored)
	if err != nil {
		return false, err
	}
	// The items may have been queued under other ops than the latest.
	selection.Filter = withoutDerived(selection.Filter)
	grouping, err := r.source.group(ctx, driver.Query{Selection: selection}, q.groupBy)
	more = err == nil
	for began := time.Now(); more && time.Since(began) < upkeepInterval; {
		more, err = r.regroupSome(ctx, q, grouping)
		r.onRegrouped(q.id)
	}
	return more, err
}

const regroupItems = 1000

var regroupSQL = `
	WITH q AS (
		UPDATE pgfeed.queues SET grouped_through = CASE WHEN group_by <> '' OR $4 < last_place THEN $4::bigint END
		WHERE ` + unchangedSQL + ` AND grouped_through = $3 RETURNING id
	), present AS (
		SELECT place, new.group_key, new.row_key, is_last_attempt OR ` + leasedSQL + ` AS is_out,
		       ` + waitsForSQL("(SELECT place FROM pgfeed.queue_items WHERE queue = $1 AND place = ($5)[new.follows])", "$3") + ` AS waits_for
		FROM unnest($5::bigint[], $6::bytea[], $7::bytea[], $8::bytea[], $9::boolean[], $10::bigint[]) new (ordinal, ` + orderColumns + `), LATERAL (
			SELECT place, is_last_attempt, batch, leased_until FROM pgfeed.queue_items WHERE queue = (SELECT id FROM q) AND place = ordinal LIMIT 1) i
	), planned AS MATERIALIZED (
		SELECT *, group_key IS NOT NULL AND is_out IS NOT TRUE AND (waits_for IS NOT NULL
		          OR row_number() OVER (PARTITION BY group_key ORDER BY place) > 1 OR coalesce(` + firstInGroupSQL("present.group_key") + ` <= $3, false)) AS is_blocked
		FROM present
	)
	UPDATE pgfeed.queue_items i SET (group_key, row_key, waits_for) = (p.group_key, p.row_key, p.waits_for),
	       ` + toRegroupedSQL + `
	FROM planned p WHERE queue = ANY (ARRAY[(SELECT id FROM q) + 0 * p.place]) AND i.place BETWEEN p.place AND p.place`

func (r *regrouper) regroupSome(ctx context.Context, q storedQueue, grouping driver.Grouping) (more bool, err error) {
	var (
		from, last, ordinal int64
		ordinals            []int64
		message             []byte
		events              []*driver.Event
	)
	// The last place is read first, so that every item up to it is seen.
	err = r.db.fetch(ctx, pgtx.Query{
		SQL:       `SELECT coalesce(grouped_through, last_place), last_place FROM pgfeed.queues WHERE ` + unchangedSQL,
		Arguments: []any{q.id, q.revision}, Read: scanInto(&from, &last),
	})
	if err == nil {
		err = r.db.fetch(ctx, pgtx.Query{
			SQL: pgtx.WithinBytes("place, message", `SELECT place, message, length(message) AS bytes FROM pgfeed.queue_items
				WHERE queue = $1 AND place > $2 AND place <= $3 ORDER BY place LIMIT `+strconv.Itoa(regroupItems), "place", strconv.Itoa(maxBatchBytes)),
			Arguments: []any{q.id, from, last},
			Read: forEach([]any{&ordinal, &message}, func() {
				ordinals = append(ordinals, ordinal)
				if grouping.Of != nil {
					events = append(events, r.source.hub.Source().(driver.Grouper).Decode(message))
				}
			}),
		})
	}
	if err != nil {
		return false, err
	}
	through := last
	if ordinals != nil {
		through = ordinal
	}
	order := orderOf(grouping, events)
	err = r.db.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue(lockGroupsSQL, q.id)
		// An item that is being acked must not be taken for its group's first.
		tx.Queue(`SELECT count(*) FROM (SELECT FROM pgfeed.queue_items, unnest($2::bigint[]) wanted WHERE `+atWantedSQL+` FOR UPDATE) locked`, q.id, ordinals)
		tx.Queue(regroupSQL, append([]any{q.id, q.revision, from, through, ordinals}, order.columns()...)...)
		tx.Queue(announceSQL)
	})
	return err == nil && through < last, err
}
