package queue

import (
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// waitList has the pulls of one queue on this instance. The mutex of [watchers] guards it.
type waitList struct {
	watchers int
	// waiting are the pulls that found nothing, in the order of their turns.
	waiting []signal
	// wakes counts the times that items may have come, so that a pull notices one that it overlapped.
	wakes uint64
	start scanStart
}

// scanStart is where a pull begins to look. It spares each pull the index entries of all that was acked since the last vacuum.
type scanStart struct {
	// Below the ordinal a queue has no item, but for those that are scheduled. Ordinals order its items, and are stored in
	// the column "place". A failover can take them back, so it holds only for one run of Postgres, and for one revision of the queue.
	ordinal, revision int64
	startedAt         time.Time
	// Scheduled items are looked for from due on. A slow commit may put one before that, so now and then a pull looks at all.
	due          pgtype.Timestamptz
	sawAllDuesAt time.Time
}

var beforeAllDues = pgtype.Timestamptz{InfinityModifier: pgtype.NegativeInfinity, Valid: true}

// usable returns the start as the next lease may take it, and whether that will see every scheduled item.
func (f scanStart) usable(revision int64) (_ scanStart, seesAll bool) {
	const fullLookInterval = 250 * time.Millisecond
	if f.revision != revision {
		f = scanStart{revision: revision}
	}
	if time.Since(f.sawAllDuesAt) < fullLookInterval {
		return f, false
	}
	f.due, f.sawAllDuesAt = beforeAllDues, time.Now()
	return f, true
}

func fromStartSQL(ordinal, startedAt string) string {
	return `place >= CASE WHEN pg_postmaster_start_time() = ` + startedAt + ` THEN ` + ordinal + `::bigint ELSE 0 END`
}

// wake gives the turn to the pull that has waited longest. That one passes it on if it finds items.
func (l *waitList) wake() {
	l.wakes++
	if len(l.waiting) > 0 {
		l.waiting[0].send()
	}
}

func (l *waitList) join(turn signal, wakesSeen uint64) {
	if !slices.Contains(l.waiting, turn) {
		l.waiting = append(l.waiting, turn)
	}
	if l.wakes != wakesSeen {
		l.waiting[0].send()
	}
}

func (l *waitList) leave(turn signal, foundItems bool) {
	i := slices.Index(l.waiting, turn)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	if foundItems || i == 0 {
		l.wake()
	}
}
