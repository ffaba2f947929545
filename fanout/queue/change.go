package queue

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

var errChangedMeanwhile = unavailable("the queue is being changed by others; try again")

// Change is what [Store.Change] does to a queue, wholly or not at all.
type Change struct {
	// Set replaces the filters and settings that it names, and removes those that it names with nil.
	Set reader.Request
	// Add and Remove have values for lists that the filter has, which must not become empty.
	// Their cost does not depend on how long those lists are. With them, Set takes only settings.
	Add, Remove reader.Request
}

// Update is [Store.Change] with only [Change.Set].
func (s *Store) Update(ctx context.Context, name string, request reader.Request) error {
	return s.Change(ctx, name, Change{Set: request})
}

// Change changes a queue's filter or settings. The earlier filter still holds for what is final as
// it is called, and the new one for whatever commits after it returns. Items that are in the queue stay.
func (s *Store) Change(ctx context.Context, name string, change Change) error {
	if err := s.checkChain(); err != nil {
		return err
	}
	return s.retryChange(ctx, name, func(q storedQueue) error {
		set := q.settings
		filters, err := set.take(change.Set, s.defaultSettings(q.isAnonymous))
		if err != nil {
			return err
		}
		var e *edit
		switch editsLists := len(change.Add)+len(change.Remove) > 0; {
		case editsLists && len(filters) > 0:
			err = reader.BadRequest("request", "beside add and remove it takes only settings; replace a whole list in a request of its own")
		case editsLists && !q.isCanonical:
			// A value can be found only by the spelling that the source gives it.
			err = cmp.Or(s.respell(ctx, q), error(errChangedMeanwhile))
		case editsLists:
			e, err = s.editLists(ctx, q, change.Add, change.Remove)
		case len(filters) > 0:
			e, err = s.replaceLists(ctx, q, filters)
		}
		if err != nil || e == nil && set == q.settings {
			return err
		}
		if err := cmp.Or(s.checkGroupBy(ctx, q, e, set.groupBy), s.placeAfterFinal(ctx, q, e)); err != nil {
			return err
		}
		return s.writeChange(ctx, q, e, set)
	})
}

// placeAfterFinal moves an edit, which may be nil, past all that has been final on a chain.
// A start from now lies earlier while it waits for confirmations, or while an indexer writes old blocks again.
func (s *Store) placeAfterFinal(ctx context.Context, q storedQueue, e *edit) error {
	if e == nil || !reader.TraitsOf(s.hub.Source()).Steady {
		return nil
	}
	status, err := s.hub.Status(ctx)
	e.after = max(e.after, status.Final)
	// A queue that has lost its position may have its cursor from another history.
	if cursor, bad := reader.ParseCursor(q.cursor); bad == nil && q.failure == nil && !s.isOfAnotherChain(q) {
		e.after = max(e.after, cursor.Final)
	}
	return err
}

// respell stores a filter that a migration has converted as the source spells it.
func (s *Store) respell(ctx context.Context, q storedQueue) error {
	e, err := s.replaceLists(ctx, q, nil)
	if err != nil || e == nil {
		return err
	}
	return s.writeChange(ctx, q, e, q.settings)
}

// checkGroupBy takes nil for a filter that stays as it is.
func (s *Store) checkGroupBy(ctx context.Context, q storedQueue, e *edit, groupBy string) (err error) {
	var filter reader.Request
	if e != nil {
		filter = e.outcome
	} else if groupBy != "" {
		filter, err = s.latestFilter(ctx, historySQL, q.id)
	}
	if err == nil {
		_, err = s.group(ctx, filter, groupBy)
	}
	return err
}

const (
	// nextRevisionSQL follows the clock, so that a revision which a failover has lost is not given to another change.
	nextRevisionSQL = `greatest(revision + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)`

	// unchangedSQL takes a queue's id and revision, and unchangedFilterSQL also its filter's revision, or NULL for any.
	unchangedSQL       = `id = $1 AND revision = $2 AND feed <> ''`
	unchangedFilterSQL = unchangedSQL + ` AND coalesce(filter_revision = $3, true)`

	lockQueueSQL = `SELECT FROM pgfeed.queues WHERE id = $1 FOR NO KEY UPDATE`
)

// writeChange takes nil for a filter that stays as it is.
func (s *Store) writeChange(ctx context.Context, q storedQueue, e *edit, set settings) error {
	var (
		refusal        error
		filterRevision *int64
		// Values that are only added or removed restart neither the filler nor the watchers, and never conflict with one another.
		needsRevision = e == nil || e.isWhole || set != q.settings
		hasRevision   bool
	)
	err := s.transactPatiently(ctx, func(tx *pgx.Batch) {
		if needsRevision {
			// This lock also keeps a watcher from being admitted by the earlier settings.
			tx.Queue(`SELECT FROM pgfeed.queues WHERE id = $1 FOR UPDATE`, q.id)
		} else {
			tx.Queue(lockQueueSQL, q.id)
		}
		if e != nil {
			filterRevision = new(rand.Int64())
			e.write(tx, q, *filterRevision, needsRevision, &refusal)
		}
		if !needsRevision {
			return
		}
		if set.exclusive != q.exclusive {
			// The watchers connect again, and are admitted by the new rule.
			tx.Queue(`DELETE FROM pgfeed.queue_watchers WHERE queue = (SELECT id FROM pgfeed.queues WHERE `+unchangedFilterSQL+`)`, q.id, q.revision, filterRevision)
		}
		tx.Queue(`
			UPDATE pgfeed.queues SET (`+settingsColumns+`) = ($4, $5::interval, $6, $7, $8, $9, $10, $11::text), revision = `+nextRevisionSQL+`,
			       grouped_through = CASE group_by WHEN $11 THEN grouped_through ELSE 0 END, watched_at = CASE idle_ttl WHEN $5 THEN watched_at ELSE now() END
			WHERE `+unchangedFilterSQL+` RETURNING true`, append([]any{q.id, q.revision, filterRevision}, set.fields()...)...).Query(scanInto(&hasRevision))
		tx.Queue(announceSQL)
	})
	switch {
	case err != nil:
		return s.forClient(err)
	case refusal == nil && needsRevision && !hasRevision:
		return errChangedMeanwhile
	}
	return refusal
}

// retryChange calls try with a queue as it stands, and again if the queue has changed meanwhile.
func (s *Store) retryChange(ctx context.Context, name string, try func(storedQueue) error) error {
	defer s.upkeepDue.send()
	for began, pauses := time.Now(), pause.Growing(500*time.Millisecond); ; {
		q, err := s.load(ctx, name)
		if err == nil && q.kind != s.hub.Kind() {
			err = &reader.Error{Code: reader.CodeConflict, Message: "the queue is of the source " + q.kind + "; ask a server of that"}
		}
		if err == nil {
			err = try(q)
		}
		mayPass := errors.Is(err, errChangedMeanwhile) || errors.Is(err, errManyChanges)
		if !mayPass || time.Since(began) > patience || !pause.For(ctx, pauses.NextBackOff()) {
			return err
		}
	}
}
