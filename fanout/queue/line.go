package queue

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// line is what this instance knows of a watched queue. The store's mutex guards it.
type line struct {
	watchers int
	// waiting are the pulls that found nothing, in the order of their turns.
	waiting []signal
	// wakes counts the times that items may have come, so that a pull notices one that it overlapped.
	wakes uint64
	// front is a place below which there is no item. It spares each pull the
	// index entries of all that was acked since the last vacuum.
	front int64
}

// wake gives the turn to the pull that has waited longest. That one passes it on if it finds items.
func (l *line) wake() {
	if l.wakes++; len(l.waiting) > 0 {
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
	var queues, fronts []int64
	s.mu.Lock()
	for queue, l := range s.lines {
		// A pull that is under way has yet to join the line, and must look again.
		if l.wakes++; len(l.waiting) > 0 {
			queues, fronts = append(queues, queue), append(fronts, l.front)
		}
	}
	s.mu.Unlock()
	if queues == nil {
		return false, nil
	}

	var queue int64
	return false, s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			SELECT id FROM unnest($1::bigint[], $2::bigint[]) watched (id, front) JOIN pgfeed.queues q USING (id)
			WHERE failure IS NOT NULL
			   OR (SELECT true FROM pgfeed.queue_items WHERE queue = q.id AND place >= front AND `+readySQL+` ORDER BY place LIMIT 1)`,
			queues, fronts).Query(forEach([]any{&queue}, func() { s.wake(queue) }))
	})
}
