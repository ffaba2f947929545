package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// maxLaterFilters bounds the changes of filter that a queue has yet to reach.
const maxLaterFilters = 32

var (
	errChangedMeanwhile = unavailable("the queue is being changed by others; try again")
	errManyLaterFilters = unavailable(fmt.Sprintf(
		"the queue has yet to reach its last %d changes of filter, as when it is full or stalled; drain it, and try again", maxLaterFilters))
)

// Update replaces the filters and settings that a request names, and removes those that
// it names with nil. The earlier filter still holds for what is final as it is called,
// and the new one for whatever commits after it returns. Items that are in the queue stay.
func (s *Store) Update(ctx context.Context, name string, request reader.Request) error {
	return s.change(ctx, name, func(q storedQueue) (func(*pgx.Batch), error) {
		set := q.settings
		filters, err := set.take(request, s.defaultSettings(false))
		if err != nil {
			return nil, err
		}
		next, after, err := s.nextFilter(ctx, q, filters)
		if err != nil {
			return nil, err
		}
		if next == nil && set == q.settings {
			return nil, nil
		}
		grouped := next
		if next == nil {
			grouped = q.request
		}
		if _, err := s.group(ctx, grouped, set.groupBy); err != nil {
			return nil, err
		}
		return func(tx *pgx.Batch) {
			q.writeSettings(tx, set)
			if next != nil {
				q.writeFilter(tx, next, after)
			}
		}, nil
	})
}

// nextFilter returns the filter that some changes make, and the position after which it holds. It is nil if they make no difference.
func (s *Store) nextFilter(ctx context.Context, q storedQueue, changes reader.Request) (next reader.Request, after int64, err error) {
	if len(changes) == 0 {
		return nil, 0, nil
	}
	present, err := s.filterOf(q.request)
	if err != nil {
		return nil, 0, err
	}
	merged := maps.Clone(present)
	for name, values := range changes {
		merged[name] = values
		if _, isSet := present[name]; values == nil && !isSet {
			if err := s.checkRemoval(name, present, changes); err != nil {
				return nil, 0, err
			}
		}
		if values == nil {
			delete(merged, name)
		}
	}
	typed, err := s.filterOf(merged)
	if err != nil {
		return nil, 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		if typed[name] == nil {
			return nil, 0, reader.BadRequest(name, "it is neither a filter nor a setting; only a queue that has lost its position takes a new start, by resume")
		}
	}
	now, next, err := s.findStart(ctx, merged)
	switch after = now.WholeBlock(); {
	case err != nil || isSame(next, present):
		return nil, 0, err
	case len(q.laterAfter) >= maxLaterFilters && !q.hasFailed && after > q.laterAfter[len(q.laterAfter)-1]:
		return nil, 0, errManyLaterFilters
	}
	return next, after, nil
}

// checkRemoval takes a filter that the queue does not have. A misspelt name would leave
// the one that was meant in force without a word, but a request may be sent twice.
func (s *Store) checkRemoval(name string, present, changes reader.Request) error {
	if _, err := s.filterOf(reader.Request{name: {}}); err != nil && strings.Contains(err.Error(), "unknown name") {
		return err
	}
	for _, other := range slices.Sorted(maps.Keys(present)) {
		if _, isChanged := changes[other]; !isChanged && strings.HasPrefix(name, wherePrefix) && strings.HasPrefix(other, wherePrefix) {
			return reader.BadRequest(fmt.Sprintf("%.64s", name), "the queue has no such filter, but it has %s", other)
		}
	}
	return nil
}

// nextRevisionSQL follows the clock, so that a revision which a failover has lost is not given to another change.
const nextRevisionSQL = `greatest(revision + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)`

// unchangedSQL takes a queue's id and revision.
const unchangedSQL = `id = $1 AND revision = $2 AND feed <> ''`

func (q storedQueue) writeSettings(tx *pgx.Batch, set settings) {
	if set.exclusive != q.exclusive {
		// The watchers connect again, and are admitted by the new rule.
		tx.Queue(`DELETE FROM pgfeed.queue_watchers WHERE queue = (SELECT id FROM pgfeed.queues WHERE `+unchangedSQL+`)`, q.id, q.revision)
	}
	tx.Queue(`
		UPDATE pgfeed.queues SET (`+settingsColumns+`) = ($4, $5::interval, $6, $7, $8, $9, $10, $11::text), source = $3,
		       filler = CASE source WHEN $3 THEN filler END, grouped_through = CASE group_by WHEN $11 THEN grouped_through ELSE 0 END,
		       watched_at = CASE idle_ttl WHEN $5 THEN watched_at ELSE now() END
		WHERE `+unchangedSQL, append([]any{q.id, q.revision, q.kind + format2}, set.fields()...)...)
}

// writeFilter drops any later filter that would hold for no position, and all of them for a queue that can only be resumed.
func (q storedQueue) writeFilter(tx *pgx.Batch, next reader.Request, after int64) {
	kept := len(slices.DeleteFunc(slices.Clone(q.laterAfter), func(earlier int64) bool { return earlier >= after || q.hasFailed }))
	tx.Queue(`UPDATE pgfeed.queues SET later_requests = later_requests[:$3] || $4::text::json, later_after = later_after[:$3] || $5::bigint WHERE `+unchangedSQL,
		q.id, q.revision, kept, encodeJSON(next), after)
}

// Resume restarts the filling of a queue that has lost its position, from the start that a request gives. Its items stay.
func (s *Store) Resume(ctx context.Context, name string, start reader.Request) error {
	return s.change(ctx, name, func(q storedQueue) (func(*pgx.Batch), error) {
		if !q.hasFailed {
			return nil, &reader.Error{Code: reader.CodeConflict, Message: "the queue has not lost its position, and another start would miss or repeat events"}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(start)), func(values []string) bool { return strings.TrimSpace(strings.Join(values, "")) != "" }) {
			return nil, reader.BadRequest("from", "say where to go on, as with from=oldest or from=now")
		}
		request, err := s.filterOf(q.request)
		if err != nil {
			return nil, err
		}
		filter := maps.Clone(request)
		maps.Copy(request, start)
		if given, err := s.filterOf(request); err == nil && !isSame(given, filter) {
			return nil, reader.BadRequest("request", "this takes only a start; update the queue to change its filter")
		}
		cursor, _, err := s.findStart(ctx, request)
		return func(tx *pgx.Batch) {
			tx.Queue(`
				UPDATE pgfeed.queues SET cursor = $3, position = $4, failure = NULL,
				       request = `+latestRequestSQL+`, later_requests = '{}', later_after = '{}', filtered_after = NULL
				WHERE `+unchangedSQL, q.id, q.revision, cursor.String(), cursor.WholeBlock())
		}, err
	})
}

// change writes what plan makes of a queue as it stands, unless that is nil. It plans again if the queue has changed meanwhile.
func (s *Store) change(ctx context.Context, name string, plan func(storedQueue) (write func(*pgx.Batch), err error)) error {
	for began, pauses := time.Now(), pause.Growing(500*time.Millisecond); ; {
		err := s.tryChange(ctx, name, plan)
		mayPass := errors.Is(err, errChangedMeanwhile) || errors.Is(err, errManyLaterFilters)
		if !mayPass || time.Since(began) > patience || !pause.For(ctx, pauses.NextBackOff()) {
			s.upkeepDue.send()
			return err
		}
	}
}

func (s *Store) tryChange(ctx context.Context, name string, plan func(storedQueue) (func(*pgx.Batch), error)) error {
	q, err := s.load(ctx, name)
	if err != nil {
		return err
	}
	if q.kind != s.hub.Kind() {
		return &reader.Error{Code: reader.CodeConflict, Message: "the queue is of the source " + q.kind + "; ask a server of that"}
	}
	write, err := plan(q)
	if err != nil || write == nil {
		return err
	}
	var isChanged bool
	err = s.transactPatiently(ctx, func(tx *pgx.Batch) {
		// The lock also keeps a watcher from being admitted by the earlier settings.
		tx.Queue(`SELECT FROM pgfeed.queues WHERE id = $1 FOR UPDATE`, q.id)
		write(tx)
		tx.Queue(`UPDATE pgfeed.queues SET revision = `+nextRevisionSQL+` WHERE `+unchangedSQL+` RETURNING true`, q.id, q.revision).Query(scanInto(&isChanged))
		tx.Queue(announceSQL)
	})
	if err == nil && !isChanged {
		return errChangedMeanwhile
	}
	return s.forClient(err)
}
