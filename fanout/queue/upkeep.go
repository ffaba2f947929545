package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/listener"
)

const upkeepInterval = time.Second

// keepUp does all that no request and no commit sets off. Its steps pass over
// rows that are locked, and one that fails does not keep the others from running.
func (s *Store) keepUp(ctx context.Context, waiting *listener.Follower) {
	var fillers sync.WaitGroup
	defer fillers.Wait()

	every(ctx, upkeepInterval, s.upkeepDue, func() {
		round, cancel := context.WithTimeout(ctx, deadAfter)
		defer cancel()
		// A watcher that comes after this is not in the roster's snapshot, and is not judged by it.
		admitted := s.admittedWatchers()
		var r roster
		err := s.fetch(round, r.queryInstances(s.options.Feed, s.hub.Kind()), r.queryQueues(s.options.Feed, s.hub.Kind(), s.origin.Load()))
		if err == nil {
			s.mu.Lock()
			s.roster = r
			s.mu.Unlock()
			taken, claimErr := s.claim(round, s.choose(r))
			s.noteClaims(r, taken, claimErr)
			s.fillOnly(ctx, r, taken, &fillers)
			s.regroupDue.send()
			err = errors.Join(claimErr, s.reconcileWatchers(round, r, admitted), s.endLastAttempts(round, admitted))
		}
		if s.beats.areSteady() {
			err = errors.Join(err, s.removeDead(round), s.deleteIdle(round, r), s.clearAway(round))
		}
		if err != nil && ctx.Err() == nil {
			s.logFailure(err)
		}
		// Nothing announces a lease that has run out.
		waiting.Wake()
	})
}

// fillOnly runs a filler for each queue that this instance had or has just taken, and stops the others.
func (s *Store) fillOnly(ctx context.Context, r roster, taken []int64, running *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unwanted := maps.Clone(s.fillers)
	for _, q := range r.queues {
		if q.hasFailed || q.filler != s.instance && !slices.Contains(taken, q.id) {
			continue
		}
		delete(unwanted, q.id)
		// A filler whose queue has been changed can add nothing, but may wait long before it tries.
		if old := s.fillers[q.id]; old == nil || old.revision.Load() != q.revision {
			if old != nil {
				old.stop()
			}
			filling, stop := context.WithCancel(ctx)
			f := newFiller(s, q, stop, r.fillerStall(q))
			s.fillers[q.id] = f
			running.Go(func() { f.run(filling) })
		} else {
			old.noteFilter(q.filterRevision)
		}
	}
	for queue, f := range unwanted {
		f.stop()
		delete(s.fillers, queue)
	}
	if len(taken) > 0 {
		// The stalls that came with them must go on showing.
		s.beatDue.send()
	}
}

// dropWatchersSQL removes watchers, and starts the idle time of their queues
// where that matters. With SKIP LOCKED, it leaves a watcher whose queue's row is locked.
func dropWatchersSQL(condition, lockOption string) string {
	return `
		WITH timed AS (
			SELECT id FROM pgfeed.queues WHERE idle_ttl > '0' AND id IN (SELECT queue FROM pgfeed.queue_watchers WHERE ` + condition + `)
		), started AS (
			UPDATE pgfeed.queues SET watched_at = now()
			WHERE id = ANY (ARRAY(SELECT id FROM pgfeed.queues WHERE id IN (SELECT id FROM timed) FOR NO KEY UPDATE ` + lockOption + `)) RETURNING id
		)
		DELETE FROM pgfeed.queue_watchers WHERE ` + condition + ` AND queue NOT IN (SELECT id FROM timed EXCEPT SELECT id FROM started)`
}

// admittedWatchers returns those that have had their rows.
func (s *Store) admittedWatchers() map[int64]*Watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	admitted := maps.Clone(s.watchers)
	maps.DeleteFunc(admitted, func(_ int64, w *Watcher) bool { return w.line == nil })
	return admitted
}

// reconcileWatchers removes the rows of watchers that left during an outage,
// and ends the watchers whose queues or rows were removed.
func (s *Store) reconcileWatchers(ctx context.Context, r roster, admitted map[int64]*Watcher) error {
	s.mu.Lock()
	present, last := slices.AppendSeq([]int64{}, maps.Keys(s.watchers)), s.lastWatcher
	s.mu.Unlock()
	if last == 0 {
		return nil
	}

	var rowless []int64
	err := s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1 AND number <= $2 AND number NOT IN (SELECT unnest($3::bigint[]))`, "SKIP LOCKED"), s.instance, last, present)
		tx.Queue(`SELECT ARRAY(SELECT unnest($2::bigint[]) EXCEPT SELECT number FROM pgfeed.queue_watchers WHERE instance = $1 LIMIT 4000)`,
			s.instance, present).Query(scanInto(&rowless))
	})
	if err != nil {
		return err
	}
	exists := map[int64]bool{}
	for _, q := range r.queues {
		exists[q.id] = true
	}
	for number, w := range admitted {
		if !exists[w.queue] {
			w.end(errNotFound)
		} else if slices.Contains(rowless, number) {
			w.end(errTakenForDead)
		}
	}
	return nil
}

var errTakenForDead = unavailable("this server lost touch with the queues' database for too long, or the queue's setting exclusive was changed; watch again")

// removeDead removes the watchers of dead instances, and then each instance of which nothing is left.
func (s *Store) removeDead(ctx context.Context) error {
	return s.transact(ctx, func(tx *pgx.Batch) {
		const dead = `SELECT id FROM pgfeed.instances WHERE heartbeat_at < now() - $1::interval FOR UPDATE SKIP LOCKED`
		tx.Queue(dropWatchersSQL(`instance IN (`+dead+`)`, "SKIP LOCKED"), deadAfter)
		tx.Queue(`DELETE FROM pgfeed.instances i WHERE id IN (`+dead+`)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_watchers WHERE instance = i.id)
			AND NOT EXISTS (SELECT FROM pgfeed.queues WHERE filler = i.id)`, deadAfter)
	})
}

func (s *Store) deleteIdle(ctx context.Context, r roster) (err error) {
	for _, q := range r.queues {
		if !q.isIdle || ctx.Err() != nil {
			continue
		}
		err = errors.Join(err, s.transact(ctx, func(tx *pgx.Batch) {
			// The lock comes first, so that the deletion sees a watcher that has just come.
			tx.Queue(`SELECT FROM pgfeed.queues WHERE id = $1 FOR UPDATE NOWAIT`, q.id)
			tx.Queue(deleteSQL+`WHERE id = $1 AND `+idleSQL, q.id)
		}))
	}
	return err
}

// clearAway removes some of what a deleted queue has left, and last its row.
func (s *Store) clearAway(ctx context.Context) error {
	return s.transact(ctx, func(tx *pgx.Batch) {
		const deleted = `ARRAY(SELECT id FROM pgfeed.queues WHERE feed = '' FOR NO KEY UPDATE SKIP LOCKED)`
		for _, table := range []string{"pgfeed.queue_items", "pgfeed.queue_parked", "pgfeed.queue_filters"} {
			tx.Queue(`DELETE FROM ` + table + ` WHERE ctid = ANY (ARRAY(SELECT ctid FROM ` + table + ` WHERE queue = ANY (` + deleted + `) LIMIT 10000))`)
		}
		tx.Queue(`DELETE FROM pgfeed.queues q WHERE id = ANY (` + deleted + `)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_items WHERE queue = q.id) AND NOT EXISTS (SELECT FROM pgfeed.queue_parked WHERE queue = q.id)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_filters WHERE queue = q.id)`)
	})
}
