package queue

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Status describes a queue, over all instances.
type Status = reader.QueueStatus

// storedStatus is what the queues' database knows of a status.
type storedStatus struct {
	Status
	confirmations int64
}

// heldSQL counts the items of the queue q, parked ones included.
const heldSQL = `(q.added - coalesce((SELECT sum(removed) FROM pgfeed.queue_removals WHERE queue = q.id), 0))::bigint`

// selectedSQL takes the feed, and the names of some queues or NULL for all.
const selectedSQL = `feed_name = $1 AND (q.name = ANY ($2)) IS NOT FALSE`

func statusSQL(itemColumns string) string {
	return `
		SELECT id, name, is_anonymous, ` + heldSQL + `, (SELECT count(*) FROM pgfeed.queue_parked WHERE queue = q.id), ` + itemColumns + `,
		       (SELECT count(*) FROM pgfeed.queue_watchers WHERE queue = q.id), position, failure, coalesce((
		           SELECT convert_from(value, 'UTF8')::bigint FROM pgfeed.queue_filters WHERE queue = q.id AND name = '` + driver.NameConfirmations + `' AND removed_after IS NULL LIMIT 1), 0),
		       ` + settingsColumns + `
		FROM pgfeed.queues q WHERE ` + selectedSQL + ` ORDER BY name`
}

// filtersSQL has a row without a name for a filter that is empty, and none for one that is large, unless $3 wants it.
const filtersSQL = `
	SELECT id, f.name, value FROM pgfeed.queues q
	LEFT JOIN LATERAL (SELECT name, value FROM pgfeed.queue_filters WHERE queue = q.id AND removed_after IS NULL OFFSET 0) f ON true
	WHERE ` + selectedSQL + ` AND ($3 OR filter_bytes + 3 * filter_values <= 16384)`

// selector says which queues to describe. Its zero value takes all, without their large filters.
type selector struct {
	names           []string
	withLargeFilter bool
}

const (
	// Other items than the scheduled are leased in order, so their count ends at the first that never was.
	countSQL    = `SELECT count(*) FROM pgfeed.queue_items WHERE queue = q.id AND `
	itemColumns = `
		(` + countSQL + `NOT is_scheduled AND ` + leasedSQL + ` AND place < coalesce(
		    (SELECT place FROM pgfeed.queue_items WHERE queue = q.id AND batch IS NULL ORDER BY place LIMIT 1), q.last_place + 1))
		+ (` + countSQL + `is_scheduled AND ` + leasedSQL + `), (` + countSQL + delayedSQL + `),
		coalesce((SELECT greatest(now() - added_at, '0') FROM pgfeed.queue_items WHERE queue = q.id ORDER BY place LIMIT 1), '0')`
	unknownItemColumns = `-1::bigint, -1::bigint, interval '-1s'`

	// Whoever asks for a status would rather hear of a lock than wait for it.
	statusPatience = time.Second
)

// List describes the queues that have one of some names, or without any all of them. It leaves out filters of over 16 KiB.
func (s *Store) List(ctx context.Context, names ...string) ([]Status, error) {
	return s.statuses(ctx, selector{names: names})
}

// Status describes one queue.
func (s *Store) Status(ctx context.Context, name string) (Status, error) {
	if checkName(name) != nil {
		return Status{}, errNotFound
	}
	statuses, err := s.statuses(ctx, selector{names: []string{name}, withLargeFilter: true})
	if len(statuses) == 0 {
		return Status{}, cmp.Or(err, error(errNotFound))
	}
	return statuses[0], nil
}

// statuses adds what takes the source. The lag is -1 while that does not answer, since the queues still work.
func (s *Store) statuses(ctx context.Context, which selector) ([]Status, error) {
	stored, err := s.db.describe(ctx, which)
	if err != nil {
		return nil, s.db.forClient(err)
	}
	at, err := s.source.hub.Status(ctx)
	statuses := make([]Status, len(stored))
	for i, q := range stored {
		if q.Lag = -1; err == nil {
			q.Lag = max(0, min(at.Final, at.Head-q.confirmations)-q.Position) + at.Backlog
		}
		if q.Filter != nil {
			// Its values are stored in no order.
			if selection, err := s.source.parseStored(params.Values(*q.Filter)); err == nil {
				*q.Filter = url.Values(selection.Lists().Values())
			}
		}
		if q.MaxBatch = s.options.MaxBatch; s.options.Forwarder != nil {
			q.Forwarder = s.options.Forwarder(q.ID)
		}
		statuses[i] = q.Status
	}
	return statuses, nil
}

// describe says what it can even while the items cannot be read, which is itself a stall.
func (db *database) describe(ctx context.Context, which selector) (statuses []storedStatus, err error) {
	err = db.persist(ctx, statusPatience, func() (err error) {
		statuses, err = db.readStatuses(ctx, which, nil)
		return err
	})
	if wasRefused(err) {
		return db.readStatuses(ctx, which, unavailable("items cannot be read: "+cause(err)))
	}
	return statuses, err
}

func (db *database) readStatuses(ctx context.Context, which selector, unreadable *reader.Error) ([]storedStatus, error) {
	var (
		r                 roster
		q                 storedStatus
		id, held          int64
		age               time.Duration
		set               settings
		failure           *lostPosition
		name, value       []byte
		filters           = map[int64]*url.Values{}
		statuses, columns = []storedStatus{}, itemColumns
	)
	if unreadable != nil {
		columns = unknownItemColumns
	}
	queryFilters := pgtx.Query{SQL: filtersSQL, Arguments: []any{db.feed, which.names, which.withLargeFilter}, Read: forEach([]any{&id, &name, &value}, func() {
		if filters[id] == nil {
			filters[id] = &url.Values{}
		}
		if name != nil {
			filters[id].Add(string(name), string(value))
		}
	})}
	err := db.fetch(ctx, r.queryInstances(db.feed, db.kind), queryFilters, pgtx.Query{SQL: statusSQL(columns), Arguments: []any{db.feed, which.names}, Read: forEach(append(
		[]any{&id, &q.ID, &q.Anonymous, &held, &q.Parked, &q.Leases, &q.Delayed, &age, &q.Watchers, &q.Position, &failure, &q.confirmations}, set.fields()...,
	), func() {
		q.Filter, q.Error, failure = filters[id], failure.shown(), nil
		q.Depth, q.Full, q.OldestAge = held-q.Parked, held >= set.maxDepth, age.Round(time.Millisecond).Seconds()
		q.Exclusive, q.IdleTTL, q.AckTimeout, q.MaxAttempts = set.exclusive, set.idleTTL.String(), set.ackTimeout.String(), set.maxAttempts
		q.MaxDepth, q.Backoff, q.GroupBy = set.maxDepth, set.backoff.String(), set.groupBy
		if stall := cmp.Or(unreadable, r.stallOf(id)); q.Error == nil && stall != nil {
			q.Stalled, q.Error = true, stall
		}
		statuses, q = append(statuses, q), storedStatus{}
	})})
	return statuses, err
}
