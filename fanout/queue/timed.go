package queue

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
)

// A worker without a connection has timed leases, which any instance can settle. No instance remembers them, so a batch's id says where its items are.

// Pull is [Watcher.PullWithin] without a watcher. It also returns the lease's length. The lease ends only by that time, or by
// [Store.Ack] or [Store.Nack] on any instance. While it waits on an exclusive queue, it is that one's watcher.
func (s *Store) Pull(ctx context.Context, name string, most, maxBytes int, wait time.Duration) (_ Batch, lease time.Duration, err error) {
	if err := s.checkWatching(); err != nil {
		return Batch{}, 0, err
	}
	for until := time.Now().Add(wait); ; {
		w, wasKnown, err := s.watchers.visitor(ctx, name)
		if err == nil && w == nil {
			if w, err = s.watchers.add(ctx, name); err == nil {
				w.isTimed = true
				defer w.Dismiss()
			}
		}
		if err != nil {
			return Batch{}, 0, err
		}
		batch, err := w.PullWithin(ctx, most, maxBytes, time.Until(until))
		// The queue may have been changed, or deleted and made again.
		if w.isVisitor && (errors.Is(err, errNeedsWatcher) || errors.Is(err, errNotFound) && wasKnown) {
			s.watchers.dismissVisitor(name, w)
			continue
		}
		if len(batch.Items) > 0 {
			batch.ID = timedBatch{batch.ID, w.queue, w.release(batch.ID)}.String()
		}
		return batch, w.AckTimeout(), err
	}
}

// needsWatcher says that a pull must show in the database: to be the only one, or to keep the queue from being idle.
func (s settings) needsWatcher() bool { return s.exclusive || s.idleTTL > 0 }

var errNeedsWatcher = unavailable("the queue's settings have changed; pull again")

// visitor returns the watcher that a queue's timed pulls share, or nil if each needs its own.
func (ws *watchers) visitor(ctx context.Context, name string) (w *Watcher, wasKnown bool, err error) {
	ws.mu.Lock()
	w = ws.visitors[name]
	ws.mu.Unlock()
	if w != nil {
		return w, true, nil
	}
	q, err := ws.db.load(ctx, name)
	if err != nil || q.needsWatcher() {
		return nil, false, err
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.visitors[name] == nil {
		w = ws.newVisitor(q.id, &revisedSettings{q.settings, q.revision})
		w.life, w.end = context.WithCancelCause(ws.life)
		ws.enlist(w)
		ws.visitors[name] = w
	}
	return ws.visitors[name], false, nil
}

func (ws *watchers) newVisitor(queue int64, set *revisedSettings) *Watcher {
	w := &Watcher{all: ws, queue: queue, isTimed: true, isVisitor: true, leases: map[string]*lease{}}
	w.settings.Store(set)
	return w
}

// dismissVisitor has its pulls begin again.
func (ws *watchers) dismissVisitor(name string, w *Watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.visitors[name] == w {
		delete(ws.visitors, name)
		ws.delist(w)
		w.end(errNeedsWatcher)
	}
}

// dismissVisitors forgets those whose queues are gone.
func (ws *watchers) dismissVisitors(r *roster) {
	ws.mu.Lock()
	visitors := maps.Clone(ws.visitors)
	ws.mu.Unlock()
	for name, w := range visitors {
		if !slices.ContainsFunc(r.queues, func(q rosterEntry) bool { return q.id == w.queue }) {
			ws.dismissVisitor(name, w)
		}
	}
}

// release forgets a lease without ending it, and returns its ordinals in order.
func (w *Watcher) release(batch string) []int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.leases[batch]
	if l == nil {
		return nil
	}
	ordinals := slices.Sorted(maps.Values(l.ordinals))
	w.forget(batch, l.ordinals)
	return ordinals
}

// timedBatch is what the id of a timed batch holds.
type timedBatch struct {
	// name is the one that its items have in the database.
	name     string
	queue    int64
	ordinals []int64
}

// String has each run of ordinals as its distance from the last and its length, so that it is mostly short.
func (b timedBatch) String() string {
	packed, last := binary.AppendUvarint(nil, uint64(b.queue)), int64(0)
	for rest := b.ordinals; len(rest) > 0; {
		length := 1
		for length < len(rest) && rest[length] == rest[0]+int64(length) {
			length++
		}
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(rest[0]-last)), uint64(length))
		last, rest = rest[length-1], rest[length:]
	}
	return b.name + "-" + base64.RawURLEncoding.EncodeToString(packed)
}

var errNotTimed = params.BadRequest("batch", "it must be that of a pull over HTTP; a batch from a socket is settled on that socket")

func (s *Store) parseTimedBatch(id string) (b timedBatch, err error) {
	name, encoded, _ := strings.Cut(id, "-")
	packed, err := base64.RawURLEncoding.DecodeString(encoded)
	var numbers []int64
	for len(packed) > 0 && err == nil {
		number, length := binary.Uvarint(packed)
		if length <= 0 || number >= 1<<62 {
			return b, errNotTimed
		}
		numbers, packed = append(numbers, int64(number)), packed[length:]
	}
	if err != nil || len(name) != 16 || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") != "" || len(numbers)%2 == 0 {
		return b, errNotTimed
	}
	b = timedBatch{name: name, queue: numbers[0]}
	for last, runs := int64(0), numbers[1:]; len(runs) > 0; runs = runs[2:] {
		if runs[1] > int64(max(s.options.MaxBatch, maxLeasedItems)-len(b.ordinals)) {
			return b, errNotTimed
		}
		for i := range runs[1] {
			b.ordinals = append(b.ordinals, last+runs[0]+i)
		}
		last += runs[0] + runs[1] - 1
	}
	return b, nil
}

// Ack is [Watcher.AckItems] for a batch of [Store.Pull].
func (s *Store) Ack(ctx context.Context, name, batch string, ids []int64) error {
	return s.settleTimed(ctx, name, batch, func(w *Watcher, batch string) error { return w.AckItems(ctx, batch, ids) })
}

// Nack is [Watcher.NackWith] for a batch of [Store.Pull].
func (s *Store) Nack(ctx context.Context, name, batch string, details Nack) error {
	return s.settleTimed(ctx, name, batch, func(w *Watcher, batch string) error { return w.NackWith(ctx, batch, details) })
}

// Extend is [Watcher.Extend] for a batch of [Store.Pull].
func (s *Store) Extend(ctx context.Context, name, batch string) error {
	return s.settleTimed(ctx, name, batch, func(w *Watcher, batch string) error { return w.Extend(ctx, batch) })
}

// Items that were nacked may keep their batch.
const timedItemsSQL = `
	SELECT q.id, revision, held.ids, held.places, ` + settingsColumns + ` FROM pgfeed.queues q, LATERAL (
		SELECT array_agg(id) AS ids, array_agg(place) AS places FROM pgfeed.queue_items, unnest($4::bigint[]) wanted
		WHERE ` + atWantedSQL + ` AND q.id = $1 AND batch = $5 AND NOT ` + releasedSQL + `) held
	WHERE feed_name = $2 AND name = $3`

// settleTimed finds what is left of a batch, and lends settle a watcher that holds that.
func (s *Store) settleTimed(ctx context.Context, name, id string, settle func(w *Watcher, batch string) error) error {
	b, err := s.parseTimedBatch(id)
	if err != nil {
		return err
	} else if checkName(name) != nil {
		return errNotFound
	}
	var (
		queue       int64
		set         revisedSettings
		ids, places []int64
	)
	query := pgtx.Query{
		SQL: timedItemsSQL, Arguments: []any{b.queue, s.db.feed, name, b.ordinals, b.name},
		Read: scanInto(append([]any{&queue, &set.revision, &ids, &places}, set.fields()...)...),
	}
	err = s.db.persist(ctx, patience, func() error {
		if len(b.ordinals) > pgtx.SmallResultBytes/32 {
			return s.db.fetch(ctx, query)
		}
		return s.db.transact(ctx, func(tx *pgx.Batch) { query.AddTo(tx) })
	})
	switch {
	case err != nil:
		return s.db.forClient(err)
	case queue == 0:
		return errNotFound
	case ids == nil:
		return errLeaseExpired
	}
	w, held := s.watchers.newVisitor(queue, &set), &lease{ordinals: make(map[int64]int64, len(ids))}
	for i, id := range ids {
		held.ordinals[id] = places[i]
	}
	w.leases[b.name] = held
	return settle(w, b.name)
}
