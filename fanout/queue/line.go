package queue

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// line is what this instance knows of a watched queue. The store's mutex guards it.
type line struct {
	watchers int
	// waiting are the pulls that found nothing, in the order of their turns.
	waiting []signal
	// wakes counts the times that items may have come, so that a pull notices one that it overlapped.
	wakes uint64
	front front
}

// front spares each pull the index entries of all that was acked since the last vacuum.
type front struct {
	// Below the ordinal a queue has no item, but for those that are scheduled. Ordinals order its items, and are stored in
	// the column "place". A failover can take them back, so it holds only for one run of Postgres, and for one revision of the queue.
	ordinal, revision int64
	startedAt         time.Time
	// Scheduled items are looked for from due on. A slow commit may put one before that, so now and then a pull looks at all.
	due          pgtype.Timestamptz
	sawAllDuesAt time.Time
}

var beforeAllDues = pgtype.Timestamptz{InfinityModifier: pgtype.NegativeInfinity, Valid: true}

// usable returns the front as the next lease may take it, and whether that will see every scheduled item.
func (f front) usable(revision int64) (_ front, seesAll bool) {
	const fullLookInterval = 250 * time.Millisecond
	if f.revision != revision {
		f = front{revision: revision}
	}
	if time.Since(f.sawAllDuesAt) < fullLookInterval {
		return f, false
	}
	f.due, f.sawAllDuesAt = beforeAllDues, time.Now()
	return f, true
}

func fromFrontSQL(ordinal, startedAt string) string {
	return `place >= CASE WHEN pg_postmaster_start_time() = ` + startedAt + ` THEN ` + ordinal + `::bigint ELSE 0 END`
}

// wake gives the turn to the pull that has waited longest. That one passes it on if it finds items.
func (l *line) wake() {
	l.wakes++
	if len(l.waiting) > 0 {
		l.waiting[0].send()
	}
}

func (l *line) join(turn signal, wakesSeen uint64) {
	if !slices.Contains(l.waiting, turn) {
		l.waiting = append(l.waiting, turn)
	}
	if l.wakes != wakesSeen {
		l.waiting[0].send()
	}
}

func (l *line) leave(turn signal, foundItems bool) {
	i := slices.Index(l.waiting, turn)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	if foundItems || i == 0 {
		l.wake()
	}
}

func (s *Store) wake(queue int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.lines[queue]; l != nil {
		l.wake()
	}
}

// wakeWaiting asks in one query which of the watched queues have something to give or to say.
func (s *Store) wakeWaiting(ctx context.Context, _ time.Time) (more bool, err error) {
	var (
		queues, fronts, revisions []int64
		starts                    []time.Time
	)
	s.mu.Lock()
	for queue, l := range s.lines {
		// A pull that is under way has yet to join the line, and must look again.
		l.wakes++
		if len(l.waiting) > 0 {
			queues, fronts, starts = append(queues, queue), append(fronts, l.front.ordinal), append(starts, l.front.startedAt)
			revisions = append(revisions, l.front.revision)
		}
	}
	s.mu.Unlock()
	if queues == nil {
		return false, nil
	}

	var queue int64
	return false, s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			SELECT id FROM unnest($1::bigint[], $2::bigint[], $3::timestamptz[], $4::bigint[]) watched (id, front, started_at, seen) JOIN pgfeed.queues q USING (id)
			WHERE failure IS NOT NULL OR revision <> seen
			   OR (SELECT true FROM pgfeed.queue_items WHERE queue = q.id AND is_scheduled AND `+readySQL+` ORDER BY leased_until, place LIMIT 1)
			   OR (SELECT true FROM pgfeed.queue_items
			       WHERE q.group_by = '' AND queue = q.id AND `+fromFrontSQL("front", "started_at")+` AND `+readySQL+` ORDER BY place LIMIT 1)`,
			queues, fronts, starts, revisions).Query(forEach([]any{&queue}, func() { s.wake(queue) }))
	})
}
