package queue

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

const upkeepInterval = time.Second

// upkeep does all that no request and no commit sets off. Its steps pass over
// rows that are locked, and one that fails does not keep the others from running.
type upkeep struct {
	db        *database
	members   *membership
	origins   *origins
	fillers   *fillers
	watchers  *watchers
	regrouper *regrouper
	// due starts a round before its time.
	due signal
}

// run calls afterRound at the end of each round.
func (u *upkeep) run(ctx context.Context, afterRound func()) {
	defer u.fillers.running.Wait()
	every(ctx, upkeepInterval, u.due, func() {
		round, cancel := context.WithTimeout(ctx, deadAfter)
		defer cancel()
		// A watcher that comes after this is not in the roster's snapshot, and is not judged by it.
		admitted := u.watchers.admitted()
		r, err := u.members.refresh(round, u.origins.own.Load())
		if err == nil {
			err = u.fillers.rebalance(ctx, round, r)
			u.regrouper.due.send()
			u.watchers.dismissVisitors(r)
			err = errors.Join(err, u.watchers.reconcile(round, r, admitted), u.watchers.endLastAttempts(round, admitted))
		}
		if u.members.isSteady() {
			err = errors.Join(err, u.members.removeDead(round), u.deleteIdle(round, u.members.roster()), u.clearAway(round))
		}
		if err != nil && ctx.Err() == nil {
			u.db.logFailure(err)
		}
		afterRound()
	})
}

func (u *upkeep) deleteIdle(ctx context.Context, r *roster) (err error) {
	for _, q := range r.queues {
		if !q.isIdle || ctx.Err() != nil {
			continue
		}
		err = errors.Join(err, u.db.transact(ctx, func(tx *pgx.Batch) {
			// The lock comes first, so that the deletion sees a watcher that has just come.
			tx.Queue(`SELECT FROM pgfeed.queues WHERE id = $1 FOR UPDATE NOWAIT`, q.id)
			tx.Queue(deleteSQL+`WHERE id = $1 AND `+idleSQL, q.id)
		}))
	}
	return err
}

// clearAway removes some of what a deleted queue has left, and last its row.
func (u *upkeep) clearAway(ctx context.Context) error {
	return u.db.transact(ctx, func(tx *pgx.Batch) {
		const deleted = `ARRAY(SELECT id FROM pgfeed.queues WHERE feed_name = '' FOR NO KEY UPDATE SKIP LOCKED)`
		for _, table := range []string{"pgfeed.queue_items", "pgfeed.queue_parked", "pgfeed.queue_filters"} {
			tx.Queue(`DELETE FROM ` + table + ` WHERE ctid = ANY (ARRAY(SELECT ctid FROM ` + table + ` WHERE queue = ANY (` + deleted + `) LIMIT 10000))`)
		}
		tx.Queue(`DELETE FROM pgfeed.queues q WHERE id = ANY (` + deleted + `)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_items WHERE queue = q.id) AND NOT EXISTS (SELECT FROM pgfeed.queue_parked WHERE queue = q.id)
			AND NOT EXISTS (SELECT FROM pgfeed.queue_filters WHERE queue = q.id)`)
	})
}

// every calls round at once, and then after each interval or signal until ctx ends.
//
//nolint:unparam // The intervals are equal, but each has its own reason.
func every(ctx context.Context, interval time.Duration, early signal, round func()) {
	for {
		round()
		select {
		case <-ctx.Done():
			return
		case <-early:
		case <-time.After(interval):
		}
	}
}

// signal wakes one goroutine, and merges what comes before it has woken.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
