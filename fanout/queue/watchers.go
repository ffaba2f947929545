package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

// watchers has this instance's watchers, and the pulls that wait.
type watchers struct {
	db       *database
	members  *membership
	failures *failures
	metrics  metrics
	maxBatch int
	// life ends when the store stops, and onEmptied hears of a queue in which a pull has found nothing.
	life      context.Context
	onEmptied func(queue int64)

	mu         sync.Mutex
	byNumber   map[int64]*Watcher
	lastNumber int64
	waitLists  map[int64]*waitList
	// visitors serve the pulls that come without a watcher, by the names of their queues.
	visitors map[string]*Watcher
}

func (ws *watchers) add(ctx context.Context, name string) (*Watcher, error) {
	w := &Watcher{all: ws, leases: map[string]*lease{}}
	w.life, w.end = context.WithCancelCause(ws.life)
	ws.mu.Lock()
	ws.lastNumber++
	w.number, ws.byNumber[ws.lastNumber] = ws.lastNumber, w
	ws.mu.Unlock()

	admitted, found := false, &revisedSettings{}
	err := ws.db.onQueue(ctx, name, func(tx *pgx.Batch) {
		// An update would keep the heartbeat waiting for as long as this waits for the queue.
		tx.Queue(`INSERT INTO pgfeed.instances VALUES ($1, now()) ON CONFLICT DO NOTHING`, ws.members.id)
		tx.Queue(`
			WITH q AS (SELECT * FROM pgfeed.queues WHERE feed_name = $1 AND name = $2 FOR KEY SHARE), admitted AS (
				INSERT INTO pgfeed.queue_watchers SELECT $3, $4, id, CASE WHEN exclusive THEN id END FROM q ON CONFLICT DO NOTHING RETURNING 1)
			SELECT id, EXISTS (SELECT FROM admitted), revision, `+settingsColumns+` FROM q`, ws.db.feed, name, ws.members.id, w.number).
			Query(scanInto(append([]any{&w.queue, &admitted, &found.revision}, found.fields()...)...))
	})
	w.settings.Store(found)
	if err == nil && !admitted {
		err = errOccupied
	}

	ws.mu.Lock()
	defer ws.mu.Unlock()
	if err != nil {
		w.end(nil)
		delete(ws.byNumber, w.number)
		return nil, err
	}
	ws.enlist(w)
	return w, nil
}

// enlist needs the caller to hold mu.
func (ws *watchers) enlist(w *Watcher) {
	if ws.waitLists[w.queue] == nil {
		ws.waitLists[w.queue] = &waitList{}
	}
	w.pulls = ws.waitLists[w.queue]
	w.pulls.watchers++
}

var errOccupied = &reader.Error{
	Code: reader.CodeConflict, Message: "the queue is exclusive and has a watcher; try again when that one has gone",
}

// remove forgets a watcher that has been closed.
func (ws *watchers) remove(w *Watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.byNumber, w.number)
	ws.delist(w)
}

// delist needs the caller to hold mu.
func (ws *watchers) delist(w *Watcher) {
	if w.pulls.watchers--; w.pulls.watchers == 0 {
		delete(ws.waitLists, w.queue)
	}
	w.pulls.wake()
}

func (ws *watchers) wake(queue int64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if l := ws.waitLists[queue]; l != nil {
		l.wake()
	}
}

// wakeWaiting asks in one query which of the watched queues have something to give or to say.
func (ws *watchers) wakeWaiting(ctx context.Context, _ time.Time) (more bool, err error) {
	var (
		queues, places, revisions []int64
		starts                    []time.Time
	)
	ws.mu.Lock()
	for queue, l := range ws.waitLists {
		// A pull that is under way has yet to wait, and must look again.
		l.wakes++
		if len(l.waiting) > 0 {
			queues, places, starts = append(queues, queue), append(places, l.start.ordinal), append(starts, l.start.startedAt)
			revisions = append(revisions, l.start.revision)
		}
	}
	ws.mu.Unlock()
	if queues == nil {
		return false, nil
	}

	var queue int64
	return false, ws.db.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			SELECT id FROM unnest($1::bigint[], $2::bigint[], $3::timestamptz[], $4::bigint[]) watched (id, first_place, started_at, seen) JOIN pgfeed.queues q USING (id)
			WHERE failure IS NOT NULL OR revision <> seen
			   OR (SELECT true FROM pgfeed.queue_items WHERE queue = q.id AND is_scheduled AND `+readySQL+` ORDER BY leased_until, place LIMIT 1)
			   OR (SELECT true FROM pgfeed.queue_items
			       WHERE q.group_by = '' AND queue = q.id AND `+fromStartSQL("first_place", "started_at")+` AND `+readySQL+` ORDER BY place LIMIT 1)`,
			queues, places, starts, revisions).Query(forEach([]any{&queue}, func() { ws.wake(queue) }))
	})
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

// admitted returns those that have had their rows.
func (ws *watchers) admitted() map[int64]*Watcher {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	admitted := maps.Clone(ws.byNumber)
	maps.DeleteFunc(admitted, func(_ int64, w *Watcher) bool { return w.pulls == nil })
	return admitted
}

// reconcile removes the rows of watchers that left during an outage,
// and ends the watchers whose queues or rows were removed.
func (ws *watchers) reconcile(ctx context.Context, r *roster, admitted map[int64]*Watcher) error {
	ws.mu.Lock()
	present, last := slices.AppendSeq([]int64{}, maps.Keys(ws.byNumber)), ws.lastNumber
	ws.mu.Unlock()
	if last == 0 {
		return nil
	}

	var rowless []int64
	err := ws.db.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(dropWatchersSQL(`instance = $1 AND number <= $2 AND number NOT IN (SELECT unnest($3::bigint[]))`, "SKIP LOCKED"), ws.members.id, last, present)
		tx.Queue(`SELECT ARRAY(SELECT unnest($2::bigint[]) EXCEPT SELECT number FROM pgfeed.queue_watchers WHERE instance = $1 LIMIT 4000)`,
			ws.members.id, present).Query(scanInto(&rowless))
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
