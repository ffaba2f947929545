package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/params"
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

// Change changes a queue's filter or settings. The earlier filter still holds for what is final as
// it is called, and the new one for whatever commits after it returns. Items that are in the queue stay.
func (s *Store) Change(ctx context.Context, name string, change Change) error {
	if err := s.origins.checkChain(); err != nil {
		return err
	}
	return s.retryChange(ctx, name, func(q storedQueue) error {
		set := q.settings
		filters, err := set.take(params.Values(change.Set), s.defaultSettings(q.isAnonymous))
		if err != nil {
			return err
		}
		var e *edit
		switch editsLists := len(change.Add)+len(change.Remove) > 0; {
		case editsLists && len(filters) > 0:
			err = params.BadRequest("request", "beside add and remove it takes only settings; replace a whole list in a request of its own")
		case editsLists && !q.isCanonical:
			// A value can be found only by the spelling that the source gives it.
			err = cmp.Or(s.editor.respell(ctx, q), error(errChangedMeanwhile))
		case editsLists:
			e, err = s.editor.editLists(ctx, q, params.Values(change.Add), params.Values(change.Remove))
		case len(filters) > 0:
			e, err = s.editor.replaceLists(ctx, q, filters)
		}
		if err != nil || e == nil && set == q.settings {
			return err
		}
		if err := cmp.Or(s.checkGroupBy(ctx, q, e, set.groupBy), s.placeAfterFinal(ctx, q, e)); err != nil {
			return err
		}
		return s.editor.write(ctx, q, e, set)
	})
}

// placeAfterFinal moves an edit, which may be nil, past all that has been final on a chain.
// A start from now lies earlier while it waits for confirmations, or while an indexer writes old blocks again.
func (s *Store) placeAfterFinal(ctx context.Context, q storedQueue, e *edit) error {
	if e == nil || !s.source.traits.Steady {
		return nil
	}
	status, err := s.source.hub.Status(ctx)
	e.after = max(e.after, status.Final)
	// A queue that has lost its position may have its cursor from another history.
	if cursor, bad := reader.ParseCursor(q.cursor); bad == nil && q.failure == nil && !s.origins.isOfAnotherChain(q) {
		e.after = max(e.after, cursor.Final)
	}
	return err
}

// checkGroupBy takes nil for a filter that stays as it is.
func (s *Store) checkGroupBy(ctx context.Context, q storedQueue, e *edit, groupBy string) (err error) {
	var stored params.Values
	if e != nil {
		stored = e.outcome
	} else if groupBy != "" {
		stored, err = s.db.latestFilter(ctx, historySQL, q.id)
	}
	if err == nil {
		err = s.source.checkGroupBy(ctx, stored, groupBy)
	}
	return err
}

// retryChange calls try with a queue as it stands, and again if the queue has changed meanwhile.
func (s *Store) retryChange(ctx context.Context, name string, try func(storedQueue) error) error {
	defer s.upkeepDue.send()
	for began, pauses := time.Now(), pause.Growing(500*time.Millisecond); ; {
		q, err := s.db.load(ctx, name)
		if err == nil && q.kind != s.db.kind {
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
