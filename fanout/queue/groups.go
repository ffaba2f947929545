package queue

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// Only the first item of a group can be leased. The others are blocked, and a trigger
// unblocks the next when it goes. So no pull looks at an item that it cannot have.
// A change that moves a row is also blocked by one item of another group, which order.go finds.

const lockGroupsSQL = `SELECT pg_advisory_xact_lock(pgfeed.groups_lock($1))`

// firstInGroupSQL is the place of a group's first item, or NULL. With BETWEEN, only the index on groups gives that order.
func firstInGroupSQL(group string) string {
	return `(SELECT place FROM pgfeed.queue_items peer WHERE peer.queue = $1 AND peer.group_key BETWEEN ` + group + ` AND ` + group + `
	         ORDER BY peer.group_key, peer.place LIMIT 1)`
}

// group has the source check group_by. For a queue without that, the result has no Of.
func (s *Store) group(ctx context.Context, request reader.Request, groupBy string) (reader.Grouping, error) {
	if groupBy == "" {
		return reader.Grouping{Request: request}, nil
	}
	grouper, ok := s.hub.Source().(reader.Grouper)
	if !ok {
		return reader.Grouping{}, reader.BadRequest("group_by", "this source's events have no groups; for order, make the queue exclusive")
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	grouping, err := grouper.Group(ctx, request, groupBy)
	return grouping, s.forClient(err)
}

// keepRegrouping gives their groups to the items that lack them, as after a retry or a
// change of group_by. That is apart from the fillers, since a queue that has lost its position has none.
func (s *Store) keepRegrouping(ctx context.Context) {
	every(ctx, upkeepInterval, s.regroupDue, func() {
		s.mu.Lock()
		known := s.roster
		s.mu.Unlock()
		for _, q := range known.queues {
			if !q.needsRegrouping || !q.isOurs || q.filler != "" && q.filler != s.instance {
				continue
			}
			more, err := s.regroup(ctx, q.name)
			s.note(work{q.id, cannotRegroup}, err)
			if err != nil && ctx.Err() == nil {
				s.logFailure(err)
			} else if more {
				s.regroupDue.send()
			}
		}
	})
}

// regroup works on a queue for a moment, so that a large one does not keep the others waiting.
func (s *Store) regroup(ctx context.Context, name string) (more bool, err error) {
	q, err := s.load(ctx, name)
	if err != nil {
		return false, err
	}
	filter, err := s.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return false, err
	}
	// The items may have been queued under other ops than the latest.
	delete(filter, nameOps)
	grouping, err := s.group(ctx, filter, q.groupBy)
	more = err == nil
	for began := time.Now(); more && time.Since(began) < upkeepInterval; {
		more, err = s.regroupSome(ctx, q, grouping)
		s.wake(q.id)
	}
	return more, err
}

const regroupItems = 1000

// An item that is out keeps its lease, and one that waits keeps its delay unless it is blocked.
var regroupSQL = `
	WITH q AS (
		UPDATE pgfeed.queues SET grouped_through = CASE WHEN group_by <> '' OR $4 < last_place THEN $4::bigint END
		WHERE ` + unchangedSQL + ` AND grouped_through = $3 RETURNING id
	), present AS (
		SELECT place, new.group_key, new.row_key, is_last_attempt OR batch <> '' AND leased_until > now() AND leased_until < 'infinity' AS is_out,
		       ` + waitsForSQL("(SELECT place FROM pgfeed.queue_items WHERE queue = $1 AND place = ($5)[new.follows])", "$3") + ` AS waits_for
		FROM unnest($5::bigint[], $6::bytea[], $7::bytea[], $8::bytea[], $9::boolean[], $10::bigint[]) new (ordinal, ` + orderColumns + `), LATERAL (
			SELECT place, is_last_attempt, batch, leased_until FROM pgfeed.queue_items WHERE queue = (SELECT id FROM q) AND place = ordinal LIMIT 1) i
	), planned AS MATERIALIZED (
		SELECT *, group_key IS NOT NULL AND is_out IS NOT TRUE AND (waits_for IS NOT NULL
		          OR row_number() OVER (PARTITION BY group_key ORDER BY place) > 1 OR coalesce(` + firstInGroupSQL("present.group_key") + ` <= $3, false)) AS is_blocked
		FROM present
	)
	UPDATE pgfeed.queue_items i SET (group_key, row_key, waits_for) = (p.group_key, p.row_key, p.waits_for),
	       is_scheduled = NOT is_blocked AND (i.is_scheduled OR p.group_key IS NOT NULL), batch = CASE WHEN is_out THEN i.batch ELSE left(i.batch, 0) END,
	       leased_until = CASE WHEN is_out THEN i.leased_until WHEN is_blocked THEN 'infinity' ELSE greatest(nullif(i.leased_until, 'infinity'), now()) END
	FROM planned p WHERE queue = (SELECT id FROM q) AND i.place = ANY ($5) AND i.place = p.place`

func (s *Store) regroupSome(ctx context.Context, q storedQueue, grouping reader.Grouping) (more bool, err error) {
	var (
		from, last, ordinal int64
		ordinals            []int64
		message             []byte
		messages            [][]byte
	)
	// The last place is read first, so that every item up to it is seen.
	err = s.fetch(ctx, pgtx.Query{
		SQL:       `SELECT coalesce(grouped_through, last_place), last_place FROM pgfeed.queues WHERE ` + unchangedSQL,
		Arguments: []any{q.id, q.revision}, Read: scanInto(&from, &last),
	})
	if err == nil {
		err = s.fetch(ctx, pgtx.Query{
			SQL: pgtx.WithinBytes("place, message", `SELECT place, message, length(message) AS bytes FROM pgfeed.queue_items
				WHERE queue = $1 AND place > $2 AND place <= $3 ORDER BY place LIMIT `+strconv.Itoa(regroupItems), "place", strconv.Itoa(maxBatchBytes)),
			Arguments: []any{q.id, from, last},
			Read:      forEach([]any{&ordinal, &message}, func() { ordinals, messages = append(ordinals, ordinal), append(messages, message) }),
		})
	}
	if err != nil {
		return false, err
	}
	through := last
	if ordinals != nil {
		through = ordinal
	}
	order := orderOf(grouping, messages)
	err = s.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue(lockGroupsSQL, q.id)
		// An item that is being acked must not be taken for its group's first.
		tx.Queue(`SELECT count(*) FROM (SELECT FROM pgfeed.queue_items WHERE queue = $1 AND place = ANY ($2) FOR UPDATE) locked`, q.id, ordinals)
		tx.Queue(regroupSQL, append([]any{q.id, q.revision, from, through, ordinals}, order.columns()...)...)
		tx.Queue(announceSQL)
	})
	return err == nil && through < last, err
}
