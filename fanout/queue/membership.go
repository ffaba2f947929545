package queue

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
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

// membership is this instance's place among those of its feed.
type membership struct {
	db *database
	id string
	// report returns what the heartbeat tells the others: how far the source is final, or nil if it is of no use, and the stalls.
	report func() (final *int64, stalls []stallReport)
	// beatDue starts a heartbeat before its time.
	beatDue signal
	latest  atomic.Pointer[roster]

	// The heartbeat has had no gap from firstBeat to lastBeat.
	mu                  sync.Mutex
	firstBeat, lastBeat time.Time
}

func newMembership(db *database) *membership {
	m := &membership{db: db, id: rand.Text(), beatDue: newSignal()}
	m.latest.Store(&roster{})
	return m
}

// roster is as the last refresh found it, and empty before the first.
func (m *membership) roster() *roster { return m.latest.Load() }

func (m *membership) refresh(ctx context.Context, origin *string) (*roster, error) {
	r := &roster{}
	if err := m.db.fetch(ctx, r.queryInstances(m.db.feed, m.db.kind), r.queryQueues(m.db.feed, m.db.kind, origin)); err != nil {
		return nil, err
	}
	m.latest.Store(r)
	return r, nil
}

// The heartbeat writes this instance's own row and nothing else, so no lock on a queue can stop it.
const beatSQL = `
	INSERT INTO pgfeed.instances (id, heartbeat_at, feed, source, final, stalls) VALUES ($1, now(), $2, $3, $4, $5::text::json)
	ON CONFLICT (id) DO UPDATE SET (heartbeat_at, feed, source, final, stalls) = (now(), $2, $3, $4, $5::text::json)`

func (m *membership) beat(ctx context.Context, own *pgxpool.Pool) error {
	ctx, cancel := context.WithTimeout(ctx, deadAfter)
	defer cancel()
	final, stalls := m.report()
	beat := func(tx *pgx.Batch) { tx.Queue(beatSQL, m.id, m.db.feed, m.db.kind, final, encodeJSON(stalls)) }
	// An idle feed needs no connection for this alone.
	if m.db.pool.Stat().AcquiredConns() < min(3, m.db.pool.Stat().MaxConns()) {
		sharing, cancel := context.WithTimeout(ctx, beatInterval)
		defer cancel()
		if err := transactions.Send(sharing, m.db.pool, beat); err == nil || wasRefused(err) {
			return err
		}
	}
	return transactions.Send(ctx, own, beat)
}

func (m *membership) run(ctx context.Context, own *pgxpool.Pool) {
	every(ctx, beatInterval, m.beatDue, func() {
		if err := m.beat(ctx, own); err == nil {
			m.noteBeat()
		} else if ctx.Err() == nil {
			m.db.logFailure(err)
		}
	})
}

func (m *membership) noteBeat() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.lastBeat) > settleTime {
		m.firstBeat = time.Now()
	}
	m.lastBeat = time.Now()
}

// isSteady reports whether every living instance has had the time to show itself too.
func (m *membership) isSteady() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.lastBeat) < settleTime && m.lastBeat.Sub(m.firstBeat) >= settleTime
}

// leave lets the other instances take over at once. If it fails, they do so after deadAfter.
func (m *membership) leave(ctx context.Context, own *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishingTime)
	defer cancel()
	// The first is enough, and needs no queue's lock.
	_ = transactions.Send(ctx, own, func(tx *pgx.Batch) {
		tx.Queue(`UPDATE pgfeed.instances SET heartbeat_at = '-infinity' WHERE id = $1`, m.id)
	})
	_ = transactions.Send(ctx, own, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1`, ""), m.id)
		tx.Queue(`DELETE FROM pgfeed.instances WHERE id = $1`, m.id)
	})
}

// removeDead removes the watchers of dead instances, and then each instance of which nothing is left.
func (m *membership) removeDead(ctx context.Context) error {
	return m.db.transact(ctx, func(tx *pgx.Batch) {
		const dead = `SELECT id FROM pgfeed.instances WHERE heartbeat_at < now() - $1::interval FOR UPDATE SKIP LOCKED`
		tx.Queue(dropWatchersSQL(`instance IN (`+dead+`)`, "SKIP LOCKED"), deadAfter)
		tx.Queue(`DELETE FROM pgfeed.instances i WHERE id IN (`+dead+`)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_watchers WHERE instance = i.id)
			AND NOT EXISTS (SELECT FROM pgfeed.queues WHERE filler = i.id)`, deadAfter)
	})
}
