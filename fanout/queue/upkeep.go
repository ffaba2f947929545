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
	"github.com/pgfeed/pgfeed/reader"
)

const (
	upkeepInterval = time.Second
	// deadAfter is the silence after which an instance loses its queues and watchers.
	deadAfter = 5 * time.Second
	// After an outage every instance has been silent, so none is judged for this long.
	settleTime = 3 * time.Second
)

const beatSQL = `INSERT INTO pgfeed.instances VALUES ($1, now()) ON CONFLICT (id) DO UPDATE SET seen_at = now()`

func (s *Store) beat(ctx context.Context) error {
	return s.transact(ctx, func(tx *pgx.Batch) { tx.Queue(beatSQL, s.instance) })
}

// keepUp does all that no request and no commit sets off.
func (s *Store) keepUp(ctx context.Context, waiting *listener.Follower) {
	var fillers sync.WaitGroup
	defer s.leave(ctx)
	defer fillers.Wait()

	for steadySince, lastRound := time.Now(), time.Now(); ; {
		round, cancel := context.WithTimeout(ctx, deadAfter)
		mine, err := s.claim(round)
		if err == nil {
			s.fillOnly(ctx, mine, &fillers)
			err = s.reconcileWatchers(round)
		}
		if err != nil || time.Since(lastRound) > settleTime {
			steadySince = time.Now()
		}
		if lastRound = time.Now(); time.Since(steadySince) > settleTime {
			err = errors.Join(s.sweep(round), s.clearAway(round))
		}
		if cancel(); err != nil && ctx.Err() == nil {
			s.logFailure(err)
		}
		// Nothing announces a lease that has run out.
		waiting.Wake()

		select {
		case <-ctx.Done():
			return
		case <-s.upkeepDue:
		case <-time.After(upkeepInterval):
		}
	}
}

// claim takes the queues that nobody fills, and returns all that this instance should.
func (s *Store) claim(ctx context.Context) (mine []int64, err error) {
	err = s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(beatSQL, s.instance)
		tx.Queue(`
			UPDATE pgfeed.queues SET filler = $1 WHERE id = ANY (ARRAY(
				SELECT id FROM pgfeed.queues WHERE feed = $2 AND source = $3 AND filler IS NULL AND failure IS NULL FOR NO KEY UPDATE SKIP LOCKED))`,
			s.instance, s.options.Feed, s.hub.Kind())
		tx.Queue(`SELECT ARRAY(SELECT id FROM pgfeed.queues WHERE feed = $2 AND filler = $1)`, s.instance, s.options.Feed).Query(scanInto(&mine))
		tx.Queue(parkSQL)
	})
	return mine, err
}

func (s *Store) fillOnly(ctx context.Context, queues []int64, running *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unwanted := maps.Clone(s.fillers)
	for _, queue := range queues {
		if delete(unwanted, queue); s.fillers[queue] == nil {
			filling, stop := context.WithCancel(ctx)
			f := &filler{store: s, queue: queue, stop: stop, hungry: newSignal()}
			s.fillers[queue] = f
			running.Go(func() { f.run(filling) })
		}
	}
	for queue, f := range unwanted {
		f.stop()
		delete(s.fillers, queue)
	}
}

// dropWatchersSQL removes watchers, and starts their queues' idle time.
func dropWatchersSQL(condition string) string {
	return `WITH gone AS (DELETE FROM pgfeed.queue_watchers WHERE ` + condition + ` RETURNING queue)
		UPDATE pgfeed.queues SET watched_at = now() WHERE id IN (SELECT queue FROM gone)`
}

// reconcileWatchers removes the rows of watchers that left during an outage,
// and ends the watchers whose rows were removed.
func (s *Store) reconcileWatchers(ctx context.Context) error {
	s.mu.Lock()
	present, last := slices.AppendSeq([]int64{}, maps.Keys(s.watchers)), s.lastWatcher
	orphans := maps.Clone(s.watchers)
	maps.DeleteFunc(orphans, func(_ int64, w *Watcher) bool { return w.line == nil })
	s.mu.Unlock()
	if last == 0 {
		return nil
	}

	var (
		number int64
		queues []int64
	)
	err := s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1 AND number <= $2 AND number NOT IN (SELECT unnest($3::bigint[]))`), s.instance, last, present)
		tx.Queue(`SELECT number FROM pgfeed.queue_watchers JOIN pgfeed.queues ON id = queue WHERE instance = $1 AND feed <> ''`, s.instance).
			Query(forEach([]any{&number}, func() { delete(orphans, number) }))
		tx.Queue(`SELECT ARRAY(SELECT id FROM pgfeed.queues WHERE feed = $1)`, s.options.Feed).Query(scanInto(&queues))
	})
	if err != nil {
		return err
	}
	for _, w := range orphans {
		if slices.Contains(queues, w.queue) {
			w.end(errTakenForDead)
		} else {
			w.end(errNotFound)
		}
	}
	return nil
}

var errTakenForDead = &reader.Error{
	Code: reader.CodeUnavailable, Retry: true, Message: "this server lost touch with the queues' database for too long; watch again",
}

// sweep removes dead instances and idle queues.
func (s *Store) sweep(ctx context.Context) error {
	return s.transact(ctx, func(tx *pgx.Batch) {
		const dead = `SELECT id FROM pgfeed.instances WHERE seen_at < now() - $1::interval FOR UPDATE SKIP LOCKED`
		tx.Queue(dropWatchersSQL(`instance IN (`+dead+`)`), deadAfter)
		tx.Queue(`DELETE FROM pgfeed.instances WHERE id IN (`+dead+`)`, deadAfter)
		// The lock comes first, so that the deletion sees a watcher that has just come.
		const idle = `WHERE feed = $1 AND idle_ttl > '0' AND watched_at + idle_ttl < now()
			AND NOT EXISTS (SELECT FROM pgfeed.queue_watchers WHERE queue = q.id)`
		tx.Queue(`SELECT FROM pgfeed.queues q `+idle+` FOR UPDATE`, s.options.Feed)
		tx.Queue(deleteSQL+idle, s.options.Feed)
	})
}

// clearAway removes some of what a deleted queue has left, and last its row.
func (s *Store) clearAway(ctx context.Context) error {
	return s.transact(ctx, func(tx *pgx.Batch) {
		const deleted = `ARRAY(SELECT id FROM pgfeed.queues WHERE feed = '' FOR NO KEY UPDATE SKIP LOCKED)`
		for _, table := range []string{"pgfeed.queue_items", "pgfeed.queue_parked"} {
			tx.Queue(`DELETE FROM ` + table + ` WHERE ctid = ANY (ARRAY(SELECT ctid FROM ` + table + ` WHERE queue = ANY (` + deleted + `) LIMIT 10000))`)
		}
		tx.Queue(`DELETE FROM pgfeed.queues q WHERE id = ANY (` + deleted + `)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_items WHERE queue = q.id) AND NOT EXISTS (SELECT FROM pgfeed.queue_parked WHERE queue = q.id)`)
	})
}

// leave lets the other instances take over at once.
func (s *Store) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	// If it fails, they do so after deadAfter.
	_ = s.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1`), s.instance)
		tx.Queue(`DELETE FROM pgfeed.instances WHERE id = $1`, s.instance)
	})
}
