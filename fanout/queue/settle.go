package queue

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// lease finds a batch's items again. The database alone says whether it still holds.
type lease struct {
	// ordinals has those of the items that are not settled yet, by id.
	ordinals map[int64]int64
	// forgetAt is no earlier than its end.
	forgetAt time.Time
}

// One watcher holds at most this much unacked.
const (
	maxLeases      = 1000
	maxLeasedItems = 100_000
)

func (w *Watcher) checkRoomForLease() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	isFull := func() bool { return len(w.leases) >= maxLeases || w.leased >= maxLeasedItems }
	if !isFull() {
		return nil
	}
	for batch, l := range w.leases {
		if time.Now().After(l.forgetAt) {
			w.leased -= len(l.ordinals)
			delete(w.leases, batch)
		}
	}
	if isFull() {
		return reader.BadRequest("pull", "a watcher may hold %d batches or %d items; ack some first", maxLeases, maxLeasedItems)
	}
	return nil
}

// newBatchID begins with the watcher's name, which shows in the database who holds an item.
func (w *Watcher) newBatchID() string {
	return w.name() + "." + strconv.FormatInt(w.batches.Add(1), 10)
}

func (w *Watcher) hold(batch Batch, ordinals []int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := &lease{ordinals: make(map[int64]int64, len(ordinals)), forgetAt: time.Now().Add(w.AckTimeout())}
	w.leases[batch.ID], w.leased = l, w.leased+len(ordinals)
	for i, item := range batch.Items {
		l.ordinals[item.ID] = ordinals[i]
		if item.Attempt > 1 {
			w.store.metrics.redelivered.Inc()
		}
	}
}

// settlement is a change to a batch's items. Its SQL takes the queue, the ordinals,
// the batch and how long ago the worker asked, and counts the items that it has found.
type settlement struct {
	sql string
	// failing names it in a stall's reason.
	failing string
	// keeps says that the lease goes on, and takes its length as $5. Releases says that
	// the items are offered again, and takes a delay or NULL as $5 and a reason as $6.
	keeps, releases bool
}

const (
	batchSQL = `queue = $1 AND place = ANY ($2) AND batch = $3`
	// A worker that asked in time is not to blame for the wait since, as long as nobody else has its items.
	stillHeldSQL = batchSQL + ` AND leased_until > now() - $4::interval`
	// The server may mend what no worker has seen yet, even after the lease's end.
	unseenSQL = batchSQL + ` AND leased_until > '-infinity' AND $4::interval IS NOT NULL`

	unattemptedSQL = `attempts = attempts - 1, is_last_attempt = false, pause = NULL`
)

// releaseSQL offers items again after a wait, which may be NULL. An item that is parked by that is marked by a
// lease that ended before all time, and so is one that can be found by its place. Any other loses its batch.
func releaseSQL(wait, isSpent string) string {
	isScheduled := `(is_scheduled OR coalesce(` + wait + ` > '0', false)) AND NOT ` + isSpent
	return `reason = coalesce($6, reason), is_scheduled = is_scheduled OR ` + isScheduled + `, batch = CASE WHEN ` + isScheduled + ` THEN '' ELSE batch END,
		leased_until = CASE WHEN ` + isScheduled + ` THEN now() + coalesce(` + wait + `, '0') ELSE '-infinity' END`
}

func changeSQL(change, condition string) string {
	return `WITH changed AS (UPDATE pgfeed.queue_items SET ` + change + ` WHERE ` + condition + ` RETURNING 1) SELECT count(*) FROM changed`
}

// extendSQL extends all of a batch or nothing, or an exclusive queue could have two batches out.
func extendSQL(condition string) string {
	return changeSQL(`leased_until = (SELECT clock_timestamp() + $5::interval)`, condition+`
		AND cardinality($2::bigint[]) = (SELECT count(*) FROM (SELECT FROM pgfeed.queue_items WHERE `+condition+` FOR UPDATE) held)`)
}

var (
	giveBackSQL = releaseSQL("$5::interval", "false") + `, ` + unattemptedSQL

	ack       = settlement{sql: removalSQL(`DELETE FROM pgfeed.queue_items WHERE ` + stillHeldSQL), failing: cannotAck}
	nack      = settlement{sql: changeSQL(releaseSQL("coalesce($5::interval, pause)", "is_last_attempt")+`, pause = NULL`, stillHeldSQL), failing: cannotChange, releases: true}
	giveBack  = settlement{sql: changeSQL(giveBackSQL, stillHeldSQL), failing: cannotChange, releases: true}
	extension = settlement{sql: extendSQL(stillHeldSQL), failing: cannotChange, keeps: true}
	renewal   = settlement{sql: extendSQL(unseenSQL), failing: cannotChange, keeps: true}
	recall    = settlement{sql: changeSQL(giveBackSQL, unseenSQL), failing: cannotChange, releases: true}
)

// Ack deletes those of a batch's items that are not settled yet. Like Nack and
// Extend, it fails with [reader.CodeLeaseExpired] if the watcher no longer holds them.
func (w *Watcher) Ack(ctx context.Context, batch string) error { return w.AckItems(ctx, batch, nil) }

// AckItems deletes some of a batch's items, or all for nil. The lease of the others goes on.
func (w *Watcher) AckItems(ctx context.Context, batch string, ids []int64) error {
	return w.settle(ctx, batch, &ack, Nack{IDs: ids})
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
		return reader.BadRequest("delay_ms", "it must be from 0 to %d, which is 30 days", longestDelay.Milliseconds())
	}
	if details.Unattempted {
		return w.settle(ctx, batch, &giveBack, details)
	}
	details.Reason = cmp.Or(details.Reason, "it was nacked without a reason")
	return w.settle(ctx, batch, &nack, details)
}

// Extend starts a batch's lease again.
func (w *Watcher) Extend(ctx context.Context, batch string) error {
	return w.settle(ctx, batch, &extension, Nack{})
}

func (w *Watcher) argumentsOf(how *settlement, batch string, ordinals []int64, askedAt time.Time, details Nack) []any {
	const longestReason = 1024
	arguments := []any{w.queue, ordinals, batch, time.Since(askedAt)}
	if how.keeps {
		return append(arguments, w.AckTimeout())
	}
	if !how.releases {
		return arguments
	}
	var reason []byte
	if how == &nack {
		reason = []byte(strings.ToValidUTF8(details.Reason[:min(len(details.Reason), longestReason)], ""))
	}
	return append(arguments, details.Delay, reason)
}

// held returns a batch's lease, and the ordinals of some of its items by id, or of all for nil.
func (w *Watcher) held(batch string, ids []int64) (l *lease, chosen map[int64]int64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l = w.leases[batch]
	if l == nil {
		return nil, nil, errLeaseExpired
	}
	if ids == nil {
		return l, maps.Clone(l.ordinals), nil
	}
	chosen = make(map[int64]int64, len(ids))
	for _, id := range ids {
		ordinal, isHeld := l.ordinals[id]
		if !isHeld {
			return nil, nil, &reader.Error{Code: reader.CodeLeaseExpired, Message: fmt.Sprintf("ids: %d is not in that batch, or is settled already; nothing was changed", id)}
		}
		chosen[id] = ordinal
	}
	return l, chosen, nil
}

// settle takes the IDs of the details for any settlement, and the rest for one that releases.
func (w *Watcher) settle(ctx context.Context, batch string, how *settlement, details Nack) error {
	s, askedAt := w.store, time.Now()
	// A batch that no worker has seen is given back even so.
	if err := w.checkOpen(); err != nil && how != &recall {
		return err
	}
	l, chosen, err := w.held(batch, details.IDs)
	if err != nil || len(chosen) == 0 {
		return err
	}
	w.settling.Add(1)
	defer w.settling.Add(-1)

	// A watcher that acks and hangs up at once still means its ack.
	ctx, cancel := pause.Grace(ctx, finishingTime)
	defer cancel()
	var items int
	err = s.persist(ctx, patience, func() error {
		err := s.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(how.sql, w.argumentsOf(how, batch, slices.Sorted(maps.Values(chosen)), askedAt, details)...).Query(scanInto(&items))
			if how.releases {
				w.announceRelease(tx, how)
			}
		})
		s.note(work{w.queue, how.failing}, err)
		return err
	})
	if err != nil {
		return s.forClient(err)
	}
	if how == &ack {
		s.metrics.acked.Add(float64(items))
	}

	w.mu.Lock()
	if how.keeps && items > 0 {
		l.forgetAt = time.Now().Add(w.AckTimeout())
	}
	// What is left of a batch that could not be renewed has yet to be recalled.
	if w.leases[batch] != nil && (!how.keeps || items == 0 && how != &renewal) {
		w.forget(batch, chosen)
	}
	w.mu.Unlock()
	// The next item in order has been waiting for these, or a pull must learn when they are due.
	if rules := w.rules.Load(); how.releases || !how.keeps && (rules.exclusive || rules.groupBy != "") {
		s.wake(w.queue)
	}
	if items < len(chosen) {
		return errLeaseExpired
	}
	return nil
}

// forget takes settled items out of their lease. The caller holds the watcher's mutex.
func (w *Watcher) forget(batch string, settled map[int64]int64) {
	l := w.leases[batch]
	before := len(l.ordinals)
	for id := range settled {
		delete(l.ordinals, id)
	}
	w.leased -= before - len(l.ordinals)
	if len(l.ordinals) == 0 {
		delete(w.leases, batch)
	}
}

// announceRelease follows the statements that end leases.
func (w *Watcher) announceRelease(tx *pgx.Batch, how *settlement) {
	if w.rules.Load().maxAttempts > 0 && how == &nack {
		tx.Queue(parkSQL, []string{w.name()})
	}
	tx.Queue(announceSQL)
}

var errLeaseExpired = &reader.Error{
	Code:    reader.CodeLeaseExpired,
	Message: "this watcher does not hold that batch, and its items may go to another; extend a lease in time, or raise ack_timeout",
}
