package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// settlement is a change to some of a batch's items. Its SQL takes the queue, the ordinals,
// the batch, how long ago the worker asked and then more, and counts the items that it has found.
type settlement struct {
	sql    string
	more   []any
	effect effect
	// usesAttempt says that an item may be spent by it, and isUnseen that no worker has seen the batch.
	usesAttempt, isUnseen bool
}

// effect is what a settlement does to its items.
type effect uint8

const (
	deletes effect = iota
	releases
	extends
)

func (s settlement) arguments(queue int64, batch string, ordinals []int64, askedAt time.Time) []any {
	return append([]any{queue, ordinals, batch, time.Since(askedAt)}, s.more...)
}

const (
	// atWantedSQL joins the items of the queue $1 to some places, in a way that only a look-up of each can serve. With = ANY,
	// a plan that was made while the table was small would read the whole queue for each statement, however it has grown.
	atWantedSQL = `queue = ANY (ARRAY[$1::bigint + 0 * wanted]) AND place BETWEEN wanted AND wanted`

	batchSQL = `unnest($2::bigint[]) wanted WHERE ` + atWantedSQL + ` AND batch = $3`
	// A worker that asked in time is not to blame for the wait since, as long as nobody else has its items.
	stillHeldSQL = batchSQL + ` AND leased_until > now() - $4::interval`
	// The server may mend what no worker has seen yet, even after the lease's end.
	unseenSQL = batchSQL + ` AND NOT ` + releasedSQL + ` AND $4::interval IS NOT NULL`
)

// changeSQL takes the places as in batchSQL.
func changeSQL(change, chosen string) string {
	return `WITH changed AS (UPDATE pgfeed.queue_items SET ` + change + ` FROM ` + chosen + ` RETURNING 1) SELECT count(*) FROM changed`
}

// extendSQL extends all of a batch or nothing, or an exclusive queue could have two batches out.
func extendSQL(chosen string) string {
	return changeSQL(`leased_until = (SELECT clock_timestamp() + $5::interval)`, chosen+`
		AND cardinality($2::bigint[]) = (SELECT count(*) FROM (SELECT FROM pgfeed.queue_items, `+chosen+` FOR UPDATE) held)`)
}

var (
	toGivenBackSQL = toReleasedSQL("$5::interval", "false") + `, ` + unattemptedSQL

	nackSQL      = changeSQL(toReleasedSQL("coalesce($5::interval, pause)", "is_last_attempt")+`, pause = NULL`, stillHeldSQL)
	giveBackSQL  = changeSQL(toGivenBackSQL, stillHeldSQL)
	extensionSQL = extendSQL(stillHeldSQL)
	renewalSQL   = extendSQL(unseenSQL)

	ack = settlement{sql: removalSQL(`DELETE FROM pgfeed.queue_items USING ` + stillHeldSQL), effect: deletes}
	// recall gives back a batch that has not reached its worker.
	recall = settlement{sql: changeSQL(toGivenBackSQL, unseenSQL), more: []any{nil, nil}, effect: releases, isUnseen: true}
)

// nack takes nil for the queue's own back-off.
func nack(delay *time.Duration, reason string) settlement {
	const longestReason = 1024
	stored := []byte(strings.ToValidUTF8(reason[:min(len(reason), longestReason)], ""))
	return settlement{sql: nackSQL, more: []any{delay, stored}, effect: releases, usesAttempt: true}
}

func giveBack(delay *time.Duration) settlement {
	return settlement{sql: giveBackSQL, more: []any{delay, nil}, effect: releases}
}

// renewal starts a lease again before its batch goes to the worker.
func renewal(length time.Duration) settlement {
	return settlement{sql: renewalSQL, more: []any{length}, effect: extends, isUnseen: true}
}

// Ack deletes those of a batch's items that are not settled yet. Like Nack and
// Extend, it fails with [reader.CodeLeaseExpired] if the watcher no longer holds them.
func (w *Watcher) Ack(ctx context.Context, batch string) error { return w.AckItems(ctx, batch, nil) }

// AckItems deletes some of a batch's items, or all for nil. The lease of the others goes on.
func (w *Watcher) AckItems(ctx context.Context, batch string, ids []int64) error {
	return w.settle(ctx, batch, ids, ack)
}

// Nack says which of a batch's items have failed, and how.
type Nack struct {
	// IDs are some of the batch's, or nil for all that are not settled yet.
	IDs []int64
	// Delay, unless it is nil, takes the place of the queue's back-off. It may be up to 30 days.
	Delay *time.Duration
	// Reason shows if an item is parked. It is cut to 1 KiB.
	Reason string
	// Unattempted says that the items are not to blame, and use up no attempt.
	Unattempted bool
}

// Nack offers a batch's items again after their back-off, and parks those that have had their last attempt.
func (w *Watcher) Nack(ctx context.Context, batch string) error {
	return w.NackWith(ctx, batch, Nack{})
}

// GiveBack offers a batch's items again, without using up an attempt.
func (w *Watcher) GiveBack(ctx context.Context, batch string) error {
	return w.NackWith(ctx, batch, Nack{Unattempted: true})
}

// NackWith is [Watcher.Nack] or [Watcher.GiveBack] with the details.
func (w *Watcher) NackWith(ctx context.Context, batch string, details Nack) error {
	if delay := details.Delay; delay != nil && (*delay < 0 || *delay > longestDelay) {
		return params.BadRequest("delay_ms", "it must be from 0 to %d, which is 30 days", longestDelay.Milliseconds())
	}
	if details.Unattempted {
		return w.settle(ctx, batch, details.IDs, giveBack(details.Delay))
	}
	return w.settle(ctx, batch, details.IDs, nack(details.Delay, cmp.Or(details.Reason, "it was nacked without a reason")))
}

// Extend starts a batch's lease again.
func (w *Watcher) Extend(ctx context.Context, batch string) error {
	return w.settle(ctx, batch, nil, settlement{sql: extensionSQL, more: []any{w.AckTimeout()}, effect: extends})
}

// settle takes nil for all the items that are not settled yet.
func (w *Watcher) settle(ctx context.Context, batch string, ids []int64, how settlement) error {
	db, askedAt := w.all.db, time.Now()
	// A batch that no worker has seen is given back even so.
	if err := w.checkOpen(); err != nil && (!how.isUnseen || how.effect != releases) {
		return err
	}
	l, chosen, err := w.held(batch, ids)
	if err != nil || len(chosen) == 0 {
		return err
	}
	w.settling.Add(1)
	defer w.settling.Add(-1)

	// A watcher that acks and hangs up at once still means its ack.
	ctx, cancel := pause.Grace(ctx, finishingTime)
	defer cancel()
	done, items := work{w.queue, cannotChange}, 0
	if how.effect == deletes {
		done.failing = cannotAck
	}
	err = db.persist(ctx, patience, func() error {
		err := db.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(how.sql, how.arguments(w.queue, batch, slices.Sorted(maps.Values(chosen)), askedAt)...).Query(scanInto(&items))
			if how.effect == releases {
				w.announceRelease(tx, how)
			}
		})
		w.all.failures.note(done, err)
		return err
	})
	if err != nil {
		return db.forClient(err)
	}
	w.noteSettled(batch, l, chosen, how, items)
	if items < len(chosen) {
		return errLeaseExpired
	}
	return nil
}

// noteSettled follows a settlement that has found some of the chosen items.
func (w *Watcher) noteSettled(batch string, l *lease, chosen map[int64]int64, how settlement, found int) {
	if how.effect == deletes {
		w.all.metrics.acked.Add(float64(found))
	}
	w.mu.Lock()
	if how.effect == extends && found > 0 {
		l.forgetAt = time.Now().Add(w.AckTimeout())
	}
	// What is left of a batch that could not be renewed has yet to be recalled.
	if w.leases[batch] != nil && (how.effect != extends || found == 0 && !how.isUnseen) {
		w.forget(batch, chosen)
	}
	w.mu.Unlock()

	// The next item in order has been waiting for these, or a pull must learn when they are due.
	if set := w.settings.Load(); how.effect == releases || how.effect == deletes && (set.exclusive || set.groupBy != "") {
		w.all.wake(w.queue)
	}
}

// announceRelease follows the statements that end leases.
func (w *Watcher) announceRelease(tx *pgx.Batch, how settlement) {
	if w.settings.Load().maxAttempts > 0 && how.usesAttempt {
		tx.Queue(parkSQL, []string{w.name()})
	}
	tx.Queue(announceSQL)
}

var errLeaseExpired = &reader.Error{
	Code:    reader.CodeLeaseExpired,
	Message: "that batch is settled or not held any more, and its items may go to another; extend a lease in time, or raise ack_timeout",
}
