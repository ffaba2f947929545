package queue

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	beatInterval = time.Second
	// deadAfter is the silence after which an instance loses its queues and watchers.
	deadAfter = 5 * time.Second
	// After an outage every instance has been silent, so none loses its watchers for this long.
	settleTime = 3 * time.Second
)

// The heartbeat writes this instance's own row and nothing else, so no lock on a queue can stop it.
const beatSQL = `
	INSERT INTO pgfeed.instances (id, heartbeat_at, feed, source, final, stalls) VALUES ($1, now(), $2, $3, $4, $5::text::json)
	ON CONFLICT (id) DO UPDATE SET (heartbeat_at, feed, source, final, stalls) = (now(), $2, $3, $4, $5::text::json)`

func (s *Store) beat(ctx context.Context, own *pgxpool.Pool) error {
	ctx, cancel := context.WithTimeout(ctx, deadAfter)
	defer cancel()
	return transactions.Send(ctx, own, func(tx *pgx.Batch) {
		tx.Queue(beatSQL, s.instance, s.options.Feed, s.hub.Kind(), s.source.usableFinal(), encodeJSON(s.ownStalls()))
	})
}

func (s *Store) keepBeating(ctx context.Context, own *pgxpool.Pool) {
	every(ctx, beatInterval, s.beatDue, func() {
		if err := s.beat(ctx, own); err == nil {
			s.beats.note()
		} else if ctx.Err() == nil {
			s.logFailure(err)
		}
	})
}

// beats knows since when this instance's heartbeat has had no gap.
type beats struct {
	mu          sync.Mutex
	first, last time.Time
}

func (b *beats) note() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.last) > settleTime {
		b.first = time.Now()
	}
	b.last = time.Now()
}

// areSteady reports whether every living instance has had the time to show itself too.
func (b *beats) areSteady() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Since(b.last) < settleTime && b.last.Sub(b.first) >= settleTime
}

// leave lets the other instances take over at once. If it fails, they do so after deadAfter.
func (s *Store) leave(ctx context.Context, own *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishingTime)
	defer cancel()
	// The first is enough, and needs no queue's lock.
	_ = transactions.Send(ctx, own, func(tx *pgx.Batch) {
		tx.Queue(`UPDATE pgfeed.instances SET heartbeat_at = '-infinity' WHERE id = $1`, s.instance)
	})
	_ = transactions.Send(ctx, own, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1`, ""), s.instance)
		tx.Queue(`DELETE FROM pgfeed.instances WHERE id = $1`, s.instance)
	})
}
