package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// Status describes a queue, over all instances.
type Status struct {
	ID string `json:"id"`
	// Depth counts the items that wait or are leased. Parked ones are apart.
	Depth  int64 `json:"depth"`
	Leases int64 `json:"leases"`
	// Delayed counts those of them that wait out a back-off or a nack's delay.
	Delayed  int64 `json:"delayed"`
	Parked   int64 `json:"parked"`
	Watchers int64 `json:"watchers"`
	// OldestAge is that of the first item, in seconds. Like Leases and Delayed, it is -1 while the items cannot be read.
	OldestAge float64 `json:"oldest_age"`
	// Position is how far the source has been added, and Lag how much of it is final beyond that.
	Position int64 `json:"position"`
	Lag      int64 `json:"lag"`
	// Full says that the queue has stopped filling until it has room.
	Full bool `json:"full"`
	// Stalled says that the queue gets or gives no items for now, and Error why.
	// It goes on by itself once that has passed. An Error without Stalled says
	// that it has lost its position, and will get no more items.
	Stalled bool          `json:"stalled"`
	Error   *reader.Error `json:"error,omitempty"`

	Exclusive   bool   `json:"exclusive"`
	IdleTTL     string `json:"idle_ttl"`
	AckTimeout  string `json:"ack_timeout"`
	MaxAttempts int64  `json:"max_attempts"`
	MaxDepth    int64  `json:"max_depth"`
	// Backoff and GroupBy are empty if the queue has none.
	Backoff string `json:"backoff"`
	GroupBy string `json:"group_by"`
	// Filter is the latest, in canonical form. In a list of queues it is nil if it is over 16 KiB.
	Filter *reader.Request `json:"filter,omitempty"`

	confirmations int64
}

// heldSQL counts the items of the queue q, parked ones included.
const heldSQL = `(q.added - coalesce((SELECT sum(removed) FROM pgfeed.queue_removals WHERE queue = q.id), 0))::bigint`

// selectedSQL takes the feed, and a queue's name or "" for all.
const selectedSQL = `feed = $1 AND ($2 = '' OR q.name = $2)`

func statusSQL(itemColumns string) string {
	return `
		SELECT id, name, ` + heldSQL + `, (SELECT count(*) FROM pgfeed.queue_parked WHERE queue = q.id), ` + itemColumns + `,
		       (SELECT count(*) FROM pgfeed.queue_watchers WHERE queue = q.id), position, failure, coalesce((
		           SELECT convert_from(value, 'UTF8')::bigint FROM pgfeed.queue_filters WHERE queue = q.id AND name = '` + nameConfirmations + `' AND removed_after IS NULL LIMIT 1), 0),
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
	name            string
	withLargeFilter bool
}

const (
	// Other items than the scheduled are leased from the front, so their count ends at the first that never was.
	scheduledSQL = `SELECT count(*) FROM pgfeed.queue_items WHERE queue = q.id AND is_scheduled AND leased_until > now()`
	itemColumns  = `
		(SELECT count(*) FROM pgfeed.queue_items WHERE queue = q.id AND NOT is_scheduled AND leased_until > now() AND batch <> '' AND place < coalesce(
		    (SELECT place FROM pgfeed.queue_items WHERE queue = q.id AND batch IS NULL ORDER BY place LIMIT 1), q.last_place + 1))
		+ (` + scheduledSQL + ` AND batch <> ''), (` + scheduledSQL + ` AND batch = ''),
		coalesce((SELECT greatest(now() - added_at, '0') FROM pgfeed.queue_items WHERE queue = q.id ORDER BY place LIMIT 1), '0')`
	unknownItemColumns = `-1::bigint, -1::bigint, interval '-1s'`

	// Whoever asks for a status would rather hear of a lock than wait for it.
	statusPatience = time.Second
)

// List describes every queue.
func (s *Store) List(ctx context.Context) ([]Status, error) {
	statuses, err := s.describe(ctx, s.options.Feed, s.hub.Kind(), selector{})
	if err != nil {
		return nil, s.forClient(err)
	}
	return s.complete(ctx, statuses), nil
}

// Status describes one queue.
func (s *Store) Status(ctx context.Context, name string) (Status, error) {
	return s.status(ctx, selector{name: name, withLargeFilter: true})
}

// BriefStatus is [Store.Status] without a filter of over 16 KiB, as in a list of queues.
func (s *Store) BriefStatus(ctx context.Context, name string) (Status, error) {
	return s.status(ctx, selector{name: name})
}

func (s *Store) status(ctx context.Context, one selector) (Status, error) {
	if checkName(one.name) != nil {
		return Status{}, errNotFound
	}
	statuses, err := s.describe(ctx, s.options.Feed, s.hub.Kind(), one)
	if err != nil {
		return Status{}, s.forClient(err)
	}
	if len(statuses) == 0 {
		return Status{}, errNotFound
	}
	return s.complete(ctx, statuses)[0], nil
}

// describe says what it can even while the items cannot be read, which is itself a stall.
func (s *Store) describe(ctx context.Context, feed, source string, which selector) (statuses []Status, err error) {
	err = s.persist(ctx, statusPatience, func() (err error) {
		statuses, err = s.readStatuses(ctx, feed, source, which, nil)
		return err
	})
	if wasRefused(err) {
		return s.readStatuses(ctx, feed, source, which, unavailable("items cannot be read: "+cause(err)))
	}
	return statuses, err
}

func (s *Store) readStatuses(ctx context.Context, feed, source string, which selector, unreadable *reader.Error) ([]Status, error) {
	var (
		r                 roster
		q                 Status
		id, held          int64
		age               time.Duration
		set               settings
		failure           *lostPosition
		name, value       []byte
		filters           = map[int64]*reader.Request{}
		statuses, columns = []Status{}, itemColumns
	)
	if unreadable != nil {
		columns = unknownItemColumns
	}
	queryFilters := pgtx.Query{SQL: filtersSQL, Arguments: []any{feed, which.name, which.withLargeFilter}, Read: forEach([]any{&id, &name, &value}, func() {
		if filters[id] == nil {
			filters[id] = &reader.Request{}
		}
		if filter := *filters[id]; name != nil {
			filter[string(name)] = append(filter[string(name)], string(value))
		}
	})}
	err := s.fetch(ctx, r.queryInstances(feed, source), queryFilters, pgtx.Query{SQL: statusSQL(columns), Arguments: []any{feed, which.name}, Read: forEach(append(
		[]any{&id, &q.ID, &held, &q.Parked, &q.Leases, &q.Delayed, &age, &q.Watchers, &q.Position, &failure, &q.confirmations}, set.fields()...,
	), func() {
		q.Filter, q.Error, failure = filters[id], failure.shown(), nil
		q.Depth, q.Full, q.OldestAge = held-q.Parked, held >= set.maxDepth, age.Round(time.Millisecond).Seconds()
		q.Exclusive, q.IdleTTL, q.AckTimeout, q.MaxAttempts = set.exclusive, set.idleTTL.String(), set.ackTimeout.String(), set.maxAttempts
		q.MaxDepth, q.Backoff, q.GroupBy = set.maxDepth, set.backoff.String(), set.groupBy
		if stall := cmp.Or(unreadable, r.stallOf(id)); q.Error == nil && stall != nil {
			q.Stalled, q.Error = true, stall
		}
		statuses, q = append(statuses, q), Status{}
	})})
	return statuses, err
}

// complete adds what takes the source. The lag is -1 while that does not answer, since the queues still work.
func (s *Store) complete(ctx context.Context, statuses []Status) []Status {
	source, err := s.hub.Status(ctx)
	for i := range statuses {
		statuses[i].Lag = max(0, min(source.Final, source.Head-statuses[i].confirmations)-statuses[i].Position)
		if err != nil {
			statuses[i].Lag = -1
		}
		if stored := statuses[i].Filter; stored != nil {
			if filter, err := s.filterOf(*stored); err == nil {
				*stored = filter
			}
		}
	}
	return statuses
}
