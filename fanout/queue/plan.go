package queue

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

// fillState is what a plan depends on in a queue's row, apart from the cursor.
type fillState struct {
	revision, filterRevision int64
	// filteredAfter is the last position that an earlier filter has dealt with.
	filteredAfter int64
	groupBy       string
	isCanonical   bool
}

// doneAt is the last position that needs no filter any more. The notices of the cursor's own position may still follow it.
func (s fillState) doneAt(cursor reader.Cursor) int64 {
	return max(s.filteredAfter, cursor.WholeBlock()-1, beginning)
}

// fillPlan is what a filler subscribes to.
type fillPlan struct {
	fillState
	isMade bool
	// latest is what the queue was given last, which is the one that groupBy fits.
	selection, latest driver.Selection
	// The selection is that for what follows the position from. It holds up to until, or for nil until the filter is changed again.
	from  int64
	until *int64
	// block is that of the cursor for which the plan was made. It holds for any later one.
	block int64
}

// takes reports whether a message becomes an item. The cursor at which one filter
// ends may lie before its last position, and what follows it there was not for this one.
func (p fillPlan) takes(event *driver.Event) bool {
	if event.IsProgress() || event.Type == reader.TypeEnd {
		return false
	}
	// A notice has no data, and has the position of the change before it.
	return event.Cursor.Block > p.filteredAfter || event.Data == nil
}

// load reads where the queue stands, and makes a plan unless the last one still holds.
func (f *filler) load(ctx context.Context) error {
	var state fillState
	f.room = 0
	err := f.inTurn(ctx, func() error {
		return f.db.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(`SELECT cursor, `+roomSQL+`, begins, revision, filter_revision, filtered_after, group_by, is_canonical FROM pgfeed.queues q WHERE id = $1 AND failure IS NULL`, f.queue).
				Query(forEach([]any{&f.cursor, &f.room, &f.begins, &state.revision, &state.filterRevision, &state.filteredAfter, &state.groupBy, &state.isCanonical}, func() {
					f.revision.Store(state.revision)
					f.filterRevision.Store(state.filterRevision)
				}))
		})
	})
	if err == nil && f.room <= 0 {
		err = errFull
	}
	if err != nil {
		return err
	}
	// A failover that loses commits can take any of these back.
	f.at, err = reader.ParseCursor(f.cursor)
	if err != nil || f.plan.isMade && f.plan.fillState == state && f.plan.block <= f.at.Block {
		return err
	}
	f.plan = fillPlan{fillState: state, block: f.at.Block}
	if !state.isCanonical {
		// If this fails, the queue is filled all the same. Otherwise its revision has changed.
		if q, err := f.db.load(ctx, f.name); err == nil && f.editor.respell(ctx, q) == nil {
			return errReplanned
		}
	}
	return f.makePlan(ctx, state.doneAt(f.at))
}

// dropRemovedSQL deletes the values that were removed up to a position.
const dropRemovedSQL = `
	WITH gone AS (
		DELETE FROM pgfeed.queue_filters WHERE queue = $1 AND removed_after <= $3 AND EXISTS (SELECT FROM pgfeed.queues WHERE ` + unchangedSQL + `) RETURNING value)
	UPDATE pgfeed.queues SET removed_bytes = removed_bytes - (SELECT coalesce(sum(length(value)), 0) FROM gone) WHERE id = $1`

func (f *filler) makePlan(ctx context.Context, from int64) error {
	var history filterHistory
	err := f.inTurn(ctx, func() (err error) {
		history, err = f.db.readFilter(ctx, historySQL, f.queue)
		if err != nil || !slices.ContainsFunc(history, func(v filterValue) bool { return v.removedAfter <= from }) {
			return err
		}
		return f.db.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(lockQueueSQL, f.queue)
			tx.Queue(dropRemovedSQL, f.queue, f.plan.revision, from)
		})
	})
	if err != nil {
		return err
	}

	changes := history.changesAfter(from)
	if f.plan.latest, err = f.source.parseStored(history.latest()); err != nil {
		return err
	}
	early := f.countHarmless(ctx, history.after(from), changes)
	if early > 0 {
		from = changes[early-1].after
	}
	switch {
	case early < len(changes):
		f.plan.until = &changes[early].after
	case early > 0 && !f.wasLive:
		// Changes come faster than it can subscribe. None can disturb a plan that ends before it.
		f.plan.until = &from
	}
	f.plan.from, f.plan.selection = from, f.plan.latest
	if early < len(changes) {
		f.plan.selection, err = f.source.parseStored(history.after(from))
	}
	f.plan.isMade = err == nil
	return err
}

// groupingAt checks group_by for the events after a cursor.
func (f *filler) groupingAt(ctx context.Context, cursor reader.Cursor) (driver.Grouping, error) {
	query := driver.Query{Selection: f.plan.latest, Start: driver.After(cursor)}
	// Whether rows can move between groups depends on the ops that are being queued.
	queued, _ := f.plan.selection.Filter.Split(filter.IsDerived)
	query.Filter = withoutDerived(query.Filter).With(queued...)
	grouping, err := f.source.group(ctx, query, f.plan.groupBy)
	if err != nil {
		return grouping, groupingError{err}
	}
	return grouping, nil
}

// groupingError is one that the queue's next filter would not mend.
type groupingError struct{ error }

func (e groupingError) Unwrap() error { return e.error }

// groupable returns the events before the one at which the column of group_by is gone, and fails if that is the first.
func (f *filler) groupable(ctx context.Context, events []*driver.Event) ([]*driver.Event, error) {
	var err error
	isGone := func(i int) bool {
		_, failure := f.groupingAt(ctx, events[i].Cursor)
		err = cmp.Or(failure, err)
		return failure != nil
	}
	if !isGone(len(events) - 1) {
		return events, nil
	}
	if count := sort.Search(len(events), isGone); count > 0 {
		return events[:count], nil
	}
	return nil, err
}

// subscribe starts at the queue's cursor. It takes nil for a subscription without an end.
func (f *filler) subscribe(ctx context.Context, selection driver.Selection, until *int64) (*hub.Subscription, error) {
	query := driver.Query{Selection: f.source.resolve(ctx, selection), Start: driver.After(f.at)}
	// Confirmations decide when an event comes and not whether, so the latest hold at once.
	query.Confirmations = f.plan.latest.Confirmations
	if until != nil {
		query.End = &driver.End{Position: *until}
	}
	f.subscribed.Store(&query.Filter)
	return f.source.hub.SubscribeToStore(ctx, query)
}

func withoutDerived(f filter.Filter) filter.Filter {
	_, rest := f.Split(filter.IsDerived)
	return rest
}

// finishPlan notes that the queue has all up to the plan's end.
func (f *filler) finishPlan(ctx context.Context) error {
	return f.replan(ctx, func(tx *pgx.Batch) {
		tx.Queue(`UPDATE pgfeed.queues SET filtered_after = greatest(filtered_after, $4) WHERE `+unchangedSQL+` AND cursor = $3`,
			f.queue, f.plan.revision, f.cursor, *f.plan.until)
	})
}

// abandonPlan lets the next filter take over at the cursor.
func (f *filler) abandonPlan(ctx context.Context, cause error) error {
	filterRevision := rand.Int64()
	here := f.plan.doneAt(f.at)
	// Without a later change, the error is that of the latest filter.
	if *f.plan.until <= f.plan.from {
		f.plan, f.wasLive = fillPlan{}, true
		return cause
	}
	f.db.logger.Warn("a queue's earlier filter no longer works, so the next takes over where it stands", "error", cause)
	return f.replan(ctx, func(tx *pgx.Batch) {
		tx.Queue(`UPDATE pgfeed.queues SET filter_revision = $4, revision = `+nextRevisionSQL+` WHERE `+unchangedSQL+` AND cursor = $3`,
			f.queue, f.plan.revision, f.cursor, filterRevision)
		tx.Queue(moveChangesSQL, f.queue, here, *f.plan.until, here, filterRevision)
	})
}

func (f *filler) replan(ctx context.Context, write func(*pgx.Batch)) error {
	if err := f.inTurn(ctx, func() error { return f.db.transact(ctx, write) }); err != nil {
		return err
	}
	f.plan = fillPlan{}
	f.succeed(nil)
	return errReplanned
}
