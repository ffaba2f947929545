package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

var (
	// itemsSQL takes a queue and its scanStart.
	itemsSQL = `FROM pgfeed.queue_items WHERE queue = $1 AND ` + fromStartSQL("$2", "$3")
	freshSQL = itemsSQL + ` AND (SELECT group_by = '' FROM q) AND NOT is_scheduled AND ` + readySQL + ` ORDER BY place`
	// Several items of a group can be scheduled only if they were out as it was formed.
	dueSQL = `FROM pgfeed.queue_items i WHERE queue = $1 AND is_scheduled AND ` + readySQL + ` AND leased_until >= %s
		AND ((SELECT group_by = '' FROM q) OR place + 0 <= (SELECT grouped_through FROM q) AND (attempts = 0 OR place + 0 = ` + firstInGroupSQL("i.group_key") + `))
		ORDER BY leased_until, place`

	// The queue's row is there only at the revision $7, so a watcher never leases by earlier settings.
	// The lease counts from when its rows are locked. A batch that is not a small result comes
	// back as one row, with what is needed to fetch it after the commit.
	leaseSQL = `
		WITH q AS (
			SELECT ack_timeout, max_attempts, backoff_first, backoff_longest, group_by, grouped_through FROM pgfeed.queues WHERE id = $1 AND revision = $7
		), %s, leased AS (
			UPDATE pgfeed.queue_items SET ` + toLeasedSQL + `
			FROM unnest(ARRAY(
				SELECT place FROM (SELECT place, bytes, sum(bytes) OVER earlier - bytes AS before, count(*) OVER earlier AS count FROM picked WINDOW earlier AS (ORDER BY place)) sized
				WHERE before < ` + strconv.Itoa(maxBatchBytes) + ` AND (count = 1 OR before + bytes + count * ` + strconv.Itoa(envelopeBytes) + ` <= $9::bigint))) wanted
			WHERE ` + atWantedSQL + `
			RETURNING place, id, attempts, message, group_key, event_id, is_scheduled, leased_until
		), large AS (
			SELECT min(place) FILTER (WHERE NOT is_scheduled) AS first, max(place) FILTER (WHERE NOT is_scheduled) AS last, max(leased_until) AS until
			FROM leased HAVING sum(length(message) + coalesce(length(group_key), 0) + 92) > ` + strconv.Itoa(pgtx.SmallResultBytes) + `
		)
		SELECT *, (SELECT max(due) FROM picked) FROM (
			SELECT place, id, attempts, message, group_key, event_id, 0::bigint, NULL::timestamptz FROM leased WHERE NOT EXISTS (SELECT FROM large)
			UNION ALL SELECT coalesce(first, 0), 0, 0, NULL, NULL, NULL, coalesce(last, 0), until FROM large) results ORDER BY place`

	// Up to $4 items each are split evenly among the $5 pulls that want them. Those that have had to wait come first.
	sharedLeaseSQL = fmt.Sprintf(leaseSQL, `
		share AS (
			SELECT CASE WHEN $5::bigint = 1 THEN $4::bigint ELSE (SELECT (count(*) + $5 - 1) / $5 FROM (
				(SELECT `+fmt.Sprintf(dueSQL, "$10")+` LIMIT $4 * $5) UNION ALL (SELECT `+freshSQL+` LIMIT $4 * $5) LIMIT $4 * $5) ready) END AS most
		), due AS (
			SELECT place, length(message) AS bytes, leased_until AS due `+fmt.Sprintf(dueSQL, "$10")+` LIMIT (SELECT most FROM share) FOR UPDATE SKIP LOCKED
		), fresh AS (
			SELECT place, length(message), NULL::timestamptz `+freshSQL+` LIMIT (SELECT most - (SELECT count(*) FROM due) FROM share) FOR UPDATE SKIP LOCKED
		), picked AS (SELECT * FROM due UNION ALL SELECT * FROM fresh)`)

	// A batch begins with the first item, and ends before the first that is out or waits.
	// The lock on the watcher's row keeps a successor from leasing beside it.
	exclusiveLeaseSQL = fmt.Sprintf(leaseSQL, `
		first_items AS (
			SELECT place, length(message) AS bytes, `+readySQL+` AS is_ready `+itemsSQL+` AND EXISTS (SELECT FROM q) AND $5::bigint > 0
			AND (SELECT true FROM pgfeed.queue_watchers WHERE instance = $10 AND number = $11 FOR KEY SHARE)
			AND (SELECT `+readySQL+` `+itemsSQL+` ORDER BY place LIMIT 1) ORDER BY place LIMIT $4 FOR UPDATE
		), picked AS (
			SELECT place, bytes, NULL::timestamptz AS due FROM first_items WHERE (place < (SELECT min(place) FROM first_items WHERE NOT is_ready)) IS NOT FALSE
		)`)

	// A queue with groups does not go by places, and leaves it at the start.
	scanStartSQL = `
		SELECT CASE WHEN group_by = '' THEN coalesce((SELECT place ` + itemsSQL + ` AND (q.exclusive OR NOT is_scheduled) ORDER BY place LIMIT 1), last_place + 1) ELSE 0 END,
		       pg_postmaster_start_time(), now() - interval '1 second', revision, ` + settingsColumns + `
		FROM pgfeed.queues q WHERE id = $1 AND feed_name <> ''`

	// outlookSQL says why a pull has found nothing: the queue has ended, an item is ready all the same, or one will be.
	outlookSQL = `
		WITH q AS (SELECT exclusive, group_by, grouped_through, failure FROM pgfeed.queues WHERE id = $1 AND feed_name <> '')
		SELECT CASE WHEN failure IS NOT NULL THEN CASE WHEN NOT EXISTS (SELECT FROM pgfeed.queue_items WHERE queue = $1) THEN failure END END,
		       coalesce(NOT exclusive AND (SELECT true ` + fmt.Sprintf(dueSQL, "'-infinity'") + ` LIMIT 1), false),
		       coalesce(group_by = '' AND (SELECT ` + readySQL + ` ` + itemsSQL + ` ORDER BY place LIMIT 1), false),
		       coalesce((SELECT leased_until - now() FROM pgfeed.queue_items WHERE queue = $1 AND is_scheduled AND leased_until > now() AND leased_until < 'infinity'
		                 ORDER BY leased_until, place LIMIT 1), '0')
		FROM q`

	largeBatchSQL = `
		SELECT place, id, attempts, message, group_key, event_id FROM pgfeed.queue_items WHERE queue = $1 AND place BETWEEN $2 AND $3 AND NOT is_scheduled AND batch = $5
		UNION ALL (
			SELECT place, id, attempts, message, group_key, event_id FROM pgfeed.queue_items
			WHERE queue = $1 AND is_scheduled AND leased_until BETWEEN $4 AND $4 AND batch = $5 ORDER BY leased_until, place)
		ORDER BY place`
	// recallLargeSQL takes the same, and a NULL.
	recallLargeSQL = changeSQL(toReleasedSQL("NULL::interval", "false")+`, `+unattemptedSQL,
		`unnest(ARRAY(SELECT place FROM (`+largeBatchSQL+`) large)) wanted WHERE `+atWantedSQL+` AND batch = $5`)
)

var errItemsLocked = unavailable("another transaction has locked them")

// attempt is one try of a pull, and what it leaves for the next.
type attempt struct {
	limit
	sharers int
	start   scanStart

	batch    Batch
	ordinals []int64
	// isStale says that the next try may do better at once, and dueIn that it may after that time, unless that is 0.
	isStale bool
	dueIn   time.Duration
}

// lease takes a batch, if it can.
func (w *Watcher) lease(ctx context.Context, a *attempt) error {
	began, leasing := time.Now(), work{w.queue, cannotLease}
	if w.isVisitor && w.settings.Load().needsWatcher() {
		return errNeedsWatcher
	}
	from, seesAll := a.start.usable(w.settings.Load().revision)
	a.start, a.batch, a.ordinals, a.isStale, a.dueIn = from, Batch{ID: w.newBatchID()}, nil, false, 0
	err := w.take(ctx, a)
	if err == nil && a.ordinals == nil && !a.isStale {
		err = w.lookAhead(ctx, a, seesAll)
	}
	if err != nil || a.ordinals == nil {
		a.batch = Batch{}
	}
	switch _, isRefusal := errors.AsType[*reader.Error](err); {
	case errors.Is(err, errItemsLocked):
		// Mostly another pull is taking them just now, and a success follows at once.
		w.all.failures.note(leasing, err)
		return nil
	case isRefusal:
		w.all.failures.note(leasing, nil)
	default:
		w.all.failures.note(leasing, err)
	}
	if err != nil || a.ordinals == nil {
		return err
	}

	w.hold(a.batch, a.ordinals)
	if err = w.renewIfLate(ctx, a.batch.ID, began); err != nil {
		a.batch = Batch{}
	}
	if errors.Is(err, errLeaseExpired) {
		return nil
	}
	return err
}

func (w *Watcher) take(ctx context.Context, a *attempt) error {
	var (
		known, present       = w.settings.Load(), &revisedSettings{revision: -1}
		next                 = a.start
		ordinal, lastOrdinal int64
		until, lastDue       pgtype.Timestamptz
		item                 Item
		event                []byte
	)
	collect := func() {
		item.EventID = spellEventID(event)
		a.ordinals, a.batch.Items = append(a.ordinals, ordinal), append(a.batch.Items, item)
	}
	columns := []any{&ordinal, &item.ID, &item.Attempt, &item.Message, &item.Group, &event}
	// The items of one batch share their jitter, so that they come back together.
	jitter := 1 + rand.Float64()/4
	arguments := []any{w.queue, a.start.ordinal, a.start.startedAt, a.most, a.sharers, a.batch.ID, known.revision, jitter, cmp.Or(a.bytes, math.MaxInt)}
	err := w.all.db.transact(ctx, func(tx *pgx.Batch) {
		read := forEach(slices.Concat(columns, []any{&lastOrdinal, &until, &lastDue}), collect)
		if known.exclusive {
			tx.Queue(exclusiveLeaseSQL, append(arguments, w.all.members.id, w.number)...).Query(read)
		} else {
			tx.Queue(sharedLeaseSQL, append(arguments, a.start.due)...).Query(read)
		}
		tx.Queue(scanStartSQL, arguments[:3]...).Query(scanInto(append([]any{&next.ordinal, &next.startedAt, &next.due, &present.revision}, present.fields()...)...))
	})
	switch {
	case err != nil:
		return err
	case present.revision < 0:
		return errNotFound
	case present.revision != known.revision:
		w.settings.Store(present)
		a.isStale = true
	default:
		if lastDue.Valid {
			next.due = lastDue
		}
		a.start = next
	}
	if !until.Valid {
		return nil
	}
	large := []any{w.queue, ordinal, lastOrdinal, until, a.batch.ID}
	err = w.all.db.persist(ctx, patience, func() error {
		a.ordinals, a.batch.Items = nil, nil
		return w.all.db.fetch(ctx, pgtx.Query{SQL: largeBatchSQL, Arguments: large, Read: forEach(columns, collect)})
	})
	if err != nil {
		finishing, cancel := pause.Grace(ctx, finishingTime)
		defer cancel()
		// No worker has seen the items. If this fails too, their lease runs out.
		_ = w.all.db.transact(finishing, func(tx *pgx.Batch) { tx.Queue(recallLargeSQL, append(large, nil)...) })
	}
	return err
}

// lookAhead follows a try that has found nothing.
func (w *Watcher) lookAhead(ctx context.Context, a *attempt, sawAllDues bool) error {
	var (
		failure             *lostPosition
		isDue, firstIsReady bool
	)
	err := w.all.db.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(outlookSQL, w.queue, a.start.ordinal, a.start.startedAt).Query(scanInto(&failure, &isDue, &firstIsReady, &a.dueIn))
	})
	switch {
	case err != nil:
		return err
	case failure != nil:
		return failure.shown()
	case isDue && !sawAllDues:
		a.start.sawAllDuesAt, a.isStale = time.Time{}, true
	case isDue || firstIsReady:
		// It may also have come due between the two statements.
		a.dueIn = lockedPause
		return errItemsLocked
	}
	return nil
}

const lockedPause = 50 * time.Millisecond

// renewIfLate gives the worker its whole lease, although the commit or the
// fetch has used up a part of it. A lease that it has used up wholly is given back.
func (w *Watcher) renewIfLate(ctx context.Context, batch string, began time.Time) error {
	const unnoticeable = 100 * time.Millisecond
	if time.Since(began) < max(unnoticeable, w.AckTimeout()/10) {
		return nil
	}
	began = time.Now()
	err := w.settle(ctx, batch, nil, renewal(w.AckTimeout()))
	if err == nil && time.Since(began) > max(unnoticeable, w.AckTimeout()) {
		err = errLeaseExpired
	}
	if err != nil {
		_ = w.settle(ctx, batch, nil, recall) // If this fails too, the lease runs out.
	}
	return err
}
