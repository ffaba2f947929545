package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// fillPlan is what a filler subscribes to at one revision of its queue.
type fillPlan struct {
	// request is nil until the plan has been read.
	request reader.Request
	groupBy string
	// latest is the last request that the queue has been given, which is the one that groupBy fits.
	latest reader.Request
	// The request holds for the positions between these. Each is nil unless another holds beyond it.
	after, until *int64
}

// takes reports whether a message becomes an item. The cursor at which one filter
// ends may lie before its last position, and what follows it there was not for this one.
func (p fillPlan) takes(event *reader.Event) bool {
	if _, isProgress := event.Value.(reader.Progress); isProgress || event.Type == reader.TypeEnd {
		return false
	}
	// A notice has no data, and has the position of the change before it.
	return p.after == nil || event.Cursor.Block > *p.after || event.Data == nil
}

// load reads where the queue stands.
func (f *filler) load(ctx context.Context) error {
	revision := f.revision.Load()
	f.room = 0
	err := f.store.transact(ctx, func(tx *pgx.Batch) {
		tx.Queue(`SELECT cursor, `+roomSQL+`, revision FROM pgfeed.queues q WHERE id = $1 AND failure IS NULL`, f.queue).Query(scanInto(&f.cursor, &f.room, &revision))
	})
	if err != nil {
		return err
	}
	// A failover that loses commits can lower it.
	if revision != f.revision.Load() {
		f.revision.Store(revision)
		f.plan = fillPlan{}
	}
	switch {
	case f.room <= 0:
		return errFull
	case f.plan.request != nil:
		return nil
	}
	err = f.store.fetch(ctx, pgtx.Query{
		SQL:       `SELECT request, ` + latestRequestSQL + `, group_by, filtered_after, later_after[1] FROM pgfeed.queues WHERE ` + unchangedSQL,
		Arguments: []any{f.queue, revision}, Read: scanInto(&f.plan.request, &f.plan.latest, &f.plan.groupBy, &f.plan.after, &f.plan.until),
	})
	if err == nil && f.plan.request == nil {
		return errReplanned
	}
	return err
}

// groupingAt checks group_by for the events after a cursor.
func (f *filler) groupingAt(ctx context.Context, cursor string) (reader.Grouping, error) {
	request := maps.Clone(f.plan.latest)
	request["cursor"] = []string{cursor}
	grouping, err := f.store.group(ctx, request, f.plan.groupBy)
	if err != nil {
		return grouping, groupingError{err}
	}
	return grouping, nil
}

// groupingError is one that the queue's next filter would not mend.
type groupingError struct{ error }

func (e groupingError) Unwrap() error { return e.error }

// groupable returns the events before the one at which the column of group_by is gone, and fails if that is the first.
func (f *filler) groupable(ctx context.Context, events []*reader.Event) ([]*reader.Event, error) {
	var err error
	isGone := func(i int) bool {
		_, failure := f.groupingAt(ctx, events[i].Cursor.String())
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

// subscribe also spells out the names in a request that a server of format 1 has stored as they were typed.
func (f *filler) subscribe(ctx context.Context, grouping reader.Grouping) (*fanout.Subscription, error) {
	resolved, err := f.store.hub.Resolve(ctx, f.plan.request)
	if err != nil {
		// The subscription fails over the same name, unless it has worse to tell.
		resolved = f.plan.request
	}
	request := maps.Clone(resolved)
	request["cursor"] = []string{f.cursor}
	if added := grouping.Request[nameInclude][len(f.plan.latest[nameInclude]):]; len(added) > 0 {
		request[nameInclude] = slices.Concat(request[nameInclude], added)
	}
	if f.plan.until != nil {
		request[nameEndAt] = []string{strconv.FormatInt(max(0, *f.plan.until), 10)}
	}
	subscription, err := f.store.hub.SubscribeFinal(ctx, request)
	if err != nil || isSame(resolved, f.plan.request) {
		return subscription, err
	}
	err = f.inTurn(ctx, func() error {
		return f.store.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(`UPDATE pgfeed.queues SET request = $3::text::json WHERE `+unchangedSQL, f.queue, f.revision.Load(), encodeJSON(resolved))
		})
	})
	if err != nil {
		subscription.Close()
		return nil, err
	}
	f.plan.request = resolved
	return subscription, nil
}

// replan goes on to the queue's next filter, which then holds after the given position, or from the cursor for nil.
func (f *filler) replan(ctx context.Context, after *int64) error {
	err := f.inTurn(ctx, func() error {
		return f.store.transact(ctx, func(tx *pgx.Batch) {
			tx.Queue(`
				UPDATE pgfeed.queues SET request = later_requests[1], later_requests = later_requests[2:], later_after = later_after[2:],
				       filtered_after = $3, revision = `+nextRevisionSQL+`
				WHERE `+unchangedSQL, f.queue, f.revision.Load(), after)
		})
	})
	if err != nil {
		return err
	}
	f.succeed(nil)
	return errReplanned
}
