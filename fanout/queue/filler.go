package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/reader"
)

// filler adds one queue's events as items.
type filler struct {
	store *Store
	queue int64
	name  string
	stop  context.CancelFunc
	// emptied says that watchers have found the queue empty, so it may have room again.
	emptied signal

	// filling watches its attempts, and known is a stall that needs no more waiting
	// for: the subscription's own, or the one that the last filler had.
	filling watchdog.Watchdog
	known   atomic.Pointer[stall]
	// checkedAt is when it last looked for orphans in a full queue.
	checkedAt time.Time
	// isRetrying says that its last attempt failed.
	isRetrying bool
	// lostAt is when it first found the position lost, and isLostElsewhere says that the last filler did too.
	lostAt          time.Time
	isLostElsewhere bool

	// These are as the queue's row had them last.
	revision, filterRevision atomic.Int64
	cursor                   string
	room, begins             int64

	plan fillPlan
	// wasLive says that its last plan without an end got as far as the present.
	wasLive bool
	// interrupt is set while a change of the filter must end what it is waiting for.
	interrupt atomic.Pointer[context.CancelCauseFunc]
}

func newFiller(store *Store, q rosterEntry, stop context.CancelFunc, inherited stall) *filler {
	f := &filler{store: store, queue: q.id, name: q.name, wasLive: true, stop: stop, emptied: newSignal(), isLostElsewhere: inherited.Lost}
	f.revision.Store(q.revision)
	f.filterRevision.Store(q.filterRevision)
	if inherited.Filling {
		f.known.Store(&stall{Reason: inherited.Reason})
	}
	return f
}

const (
	// progressInterval is how often a cursor is stored that has moved over no items.
	// Without that, pruning would overtake a queue whose events are rare.
	progressInterval = 2 * time.Second
	// secondOpinionTime is how long another instance has to take over a queue that has lost its position here.
	secondOpinionTime = 10 * time.Second
)

var (
	errFull      = errors.New("the queue is full")
	errOvertaken = errors.New("the queue has been moved by another filler, or changed or deleted")
	errReplanned = errors.New("the queue has gone on to its next filter")
)

// run starts from the stored cursor after every failure, since a commit may have worked without saying so.
func (f *filler) run(ctx context.Context) {
	pauses := pause.Growing(2 * time.Second)
	for {
		err := f.fill(ctx)
		if ctx.Err() != nil {
			return
		}
		if reader.Classify(err) == reader.LostPosition {
			err = f.losePosition(ctx, err)
		}

		pause, emptied := upkeepInterval, signal(nil)
		switch {
		case errors.Is(err, errReplanned):
			pause = 0
		case errors.Is(err, errFull):
			f.succeed(nil)
			emptied = f.emptied
		case err != nil && !errors.Is(err, errOvertaken):
			if !f.isRetrying {
				pauses.Reset()
			}
			f.isRetrying, pause = true, pauses.NextBackOff()
			f.filling.End(err)
			// This failure is now what stands in the way, and shows without a gap.
			if known := f.known.Load(); known != nil {
				f.known.Store(&stall{Reason: cannotFill + cause(err)})
			}
			f.store.logFailure(err)
		}
		waiting, release := f.untilChanged(ctx)
		select {
		case <-waiting.Done():
		case <-emptied:
		case <-time.After(pause):
		}
		release()
	}
}

// untilChanged returns a context that also ends, with errReplanned, when the filter is found to have changed.
func (f *filler) untilChanged(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	f.interrupt.Store(&cancel)
	return ctx, func() {
		f.interrupt.Store(nil)
		cancel(nil)
	}
}

// noteFilter takes the filter's revision from each round of upkeep.
func (f *filler) noteFilter(revision int64) {
	if interrupt := f.interrupt.Load(); interrupt != nil && revision != f.filterRevision.Load() {
		(*interrupt)(errReplanned)
	}
}

// succeed notes that the filler has done all that its subscription lets it.
func (f *filler) succeed(upstream *reader.Error) {
	f.isRetrying, f.lostAt, f.isLostElsewhere = false, time.Time{}, false
	f.filling.End(nil)
	var known *stall
	if upstream != nil {
		known = &stall{Reason: cannotFill + upstream.Message, Filling: true}
	}
	f.known.Store(known)
}

const cannotFill = "the queue cannot be filled: "

// stall may be called from any goroutine.
func (f *filler) stall(sourceFailure error) (found stall, stalled bool) {
	err := f.filling.Stall(watchdog.Grace)
	if errors.Is(err, watchdog.ErrNoAnswer) {
		// To wait for a turn among a thousand fillers is no stall, as long as the others get on.
		err = f.store.adding.Stall(watchdog.Grace)
	}
	switch known := f.known.Load(); {
	case known != nil && (known.Filling || err == nil && sourceFailure == nil):
		return *known, true
	case err == nil && sourceFailure == nil:
		return stall{}, false
	}
	return stall{Reason: cannotFill + cause(cmp.Or(err, sourceFailure)), Filling: true}, true
}

// inTurn runs a statement once the filler may have a connection.
func (f *filler) inTurn(ctx context.Context, statement func() error) error {
	if f.isRetrying {
		if err := f.store.fillRetrySlots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer f.store.fillRetrySlots.Release(1)
	}
	if err := f.store.fillSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.store.fillSlots.Release(1)
	return statement()
}

const roomSQL = `max_depth - ` + heldSQL

// fill returns only with an error.
func (f *filler) fill(ctx context.Context) error {
	if err := f.load(ctx); errors.Is(err, errFull) {
		return cmp.Or(f.findOrphans(ctx), err)
	} else if err != nil {
		return err
	}
	err := f.follow(ctx)
	// The next filter may be what mends this one, as after a column was renamed.
	coded, _ := errors.AsType[*reader.Error](err)
	if _, isOfGroups := errors.AsType[groupingError](err); f.plan.until == nil || isOfGroups || coded == nil || coded.Code != reader.CodeBadRequest || reader.Classify(err) != reader.Blocked {
		return err
	}
	return f.abandonPlan(ctx, err)
}

func (f *filler) follow(ctx context.Context) (err error) {
	// No later change of the filter concerns a plan that has an end.
	following := ctx
	if f.plan.until == nil {
		var release func()
		following, release = f.untilChanged(ctx)
		defer release()
		f.wasLive = false
		defer func() {
			if errors.Is(context.Cause(following), errReplanned) {
				err = errReplanned
			}
		}()
	}
	grouping, err := f.groupingAt(ctx, f.cursor)
	if err != nil {
		return err
	}
	request := f.plan.request
	if added := grouping.Request[nameInclude][len(f.plan.latest[nameInclude]):]; len(added) > 0 {
		request = merge(request, reader.Request{nameInclude: slices.Concat(request[nameInclude], added)})
	}
	subscription, err := f.subscribe(following, request, f.plan.until)
	if err != nil {
		return err
	}
	defer subscription.Close()

	for storedAt := (time.Time{}); f.room > 0; {
		events, err := subscription.Next(following)
		if err != nil {
			return err
		}
		items, end := f.fit(events)
		if end.Type == reader.TypeSubscribed {
			continue
		}
		order := orderOf(grouping, messagesOf(items))
		// The empty group is that of NULL, but also that of every row once its column has been renamed.
		if grouping.Of != nil && slices.ContainsFunc(order.groups, func(group []byte) bool { return len(group) == 0 }) {
			before, err := f.groupable(ctx, events)
			if err != nil {
				return err
			}
			items, end = f.fit(before)
			order = orderOf(grouping, messagesOf(items))
		}
		isDue := end.Type == reader.TypeEnd || time.Since(storedAt) >= progressInterval
		if len(items) > 0 || isDue && end.Cursor.String() != f.cursor {
			f.filling.Begin()
			if err := f.inTurn(ctx, func() error { return f.add(ctx, items, order, end.Cursor) }); err != nil {
				return err
			}
			storedAt = time.Now()
		}
		if end.Type == reader.TypeEnd {
			return f.finishPlan(ctx)
		}
		if end != events[len(events)-1] {
			break
		}
		progress, _ := end.Value.(reader.Progress)
		f.wasLive = f.wasLive || progress.Live && f.plan.until == nil
		f.succeed(progress.Stall)
	}
	return errFull
}

// fit returns the items that there is room for, and the last message that they cover.
func (f *filler) fit(events []*reader.Event) (items []*reader.Event, end *reader.Event) {
	for _, event := range events {
		if f.plan.takes(event) {
			if int64(len(items)) == f.room {
				break
			}
			items = append(items, event)
		}
		end = event
	}
	return items, end
}

func messagesOf(events []*reader.Event) [][]byte {
	messages := make([][]byte, len(events))
	for i, event := range events {
		messages[i] = event.JSON
	}
	return messages
}

// addSQL stores the items in the statement that moves the cursor over them. While
// earlier ones wait for their groups, these wait too, and are not blocked here.
var addSQL = `
	WITH q AS (
		UPDATE pgfeed.queues SET cursor = $6, position = $7, added = added + $8, last_place = last_place + $8,
		       grouped_through = CASE WHEN grouped_through = last_place AND group_by <> '' THEN last_place + $8 ELSE grouped_through END
		WHERE ` + unchangedFilterSQL + ` AND filtered_after = $4 AND cursor = $5
		RETURNING id, cursor, added, last_place, max_depth, group_by <> '' AND grouped_through = last_place AS is_grouped
	), leading_items AS (
		SELECT min(n) AS n FROM unnest($11::bytea[]) WITH ORDINALITY new (group_key, n) WHERE (SELECT is_grouped FROM q)
		GROUP BY group_key HAVING ` + firstInGroupSQL("new.group_key") + ` IS NULL
	), stored AS (
		INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message, event_id, position, group_key, row_key, waits_for, is_scheduled, leased_until)
		SELECT id, last_place - $8 + n, added - $8 + n, now(), message, event_id, position, CASE WHEN is_grouped THEN group_key END, CASE WHEN is_grouped THEN row_key END,
		       waits_for, leads, CASE WHEN leads THEN statement_timestamp() WHEN is_grouped THEN 'infinity' ELSE '-infinity' END
		FROM q, unnest($9::bytea[], $10::bytea[], $11::bytea[], $12::bytea[], $13::bytea[], $14::boolean[], $15::bigint[], $16::bigint[])
		        WITH ORDINALITY new (message, event_id, ` + orderColumns + `, position, n),
		     LATERAL (SELECT CASE WHEN is_grouped THEN ` + waitsForSQL("last_place - $8 + new.follows", "last_place") + ` END AS waits_for OFFSET 0) w,
		     LATERAL (SELECT n IN (SELECT n FROM leading_items) AND waits_for IS NULL AS leads) l
	)
	SELECT cursor, ` + roomSQL + ` FROM q`

func (f *filler) add(ctx context.Context, items []*reader.Event, order itemOrder, end reader.Cursor) error {
	var filterRevision *int64
	if f.plan.until == nil {
		filterRevision = &f.plan.filterRevision
	}
	messages, eventIDs, positions := messagesOf(items), make([][]byte, len(items)), make([]int64, len(items))
	for i, item := range items {
		eventIDs[i], positions[i] = eventID(f.store.options.Feed, item.JSON), item.Cursor.Block
	}
	arguments := append([]any{
		f.queue, f.plan.revision, filterRevision, f.plan.filteredAfter, f.cursor, end.String(), end.WholeBlock(), len(messages), messages, eventIDs,
	}, append(order.columns(), positions)...)
	f.cursor = ""
	f.store.adding.Begin()
	err := f.store.transact(ctx, func(tx *pgx.Batch) {
		if f.plan.groupBy != "" && len(messages) > 0 {
			tx.Queue(lockGroupsSQL, f.queue)
		}
		tx.Queue(addSQL, arguments...).Query(scanInto(&f.cursor, &f.room))
		if len(messages) > 0 {
			tx.Queue(announceSQL)
		}
	})
	f.store.adding.End(err)
	if err != nil {
		return err
	}
	if f.cursor == "" {
		f.filling.End(nil)
		return errOvertaken
	}
	if len(messages) > 0 {
		f.store.metrics.added.Add(float64(len(messages)))
		f.store.wake(f.queue)
	}
	return nil
}

// losePosition ends the queue's stream for good, and its watchers hear of that
// when it is empty. Any other instance is asked first, since this one may have
// been given the wrong database, or one with less history.
func (f *filler) losePosition(ctx context.Context, lost error) error {
	failure, _ := errors.AsType[*reader.Error](lost)
	if failure.BlockNum != nil && *failure.BlockNum < f.begins {
		// To resume any earlier would queue events that nobody has asked for.
		own := *failure
		own.BlockNum, own.Cause = &f.begins, fmt.Sprintf("%s, and the queue began with block %d", own.Cause, f.begins)
		failure = &own
	}
	if f.lostAt.IsZero() {
		f.lostAt = time.Now()
	}
	f.store.mu.Lock()
	hasOtherFiller := f.store.roster.hasOtherFiller(f.store.instance)
	f.store.mu.Unlock()
	if failure.HasOrphans {
		// Workers would take them while another instance was asked.
		if err := f.parkOrphans(ctx, *failure.BlockNum); err != nil {
			return err
		}
	} else if hasOtherFiller && !f.isLostElsewhere && time.Since(f.lostAt) < secondOpinionTime {
		f.known.Store(&stall{Reason: cannotFill + failure.Message, Filling: true, Lost: true})
		f.store.beatDue.send()
		return nil
	}

	defer f.store.upkeepDue.send()
	cursor, _ := reader.ParseCursor(f.cursor) // One that is damaged is what the failure says.
	return f.store.transact(ctx, func(tx *pgx.Batch) {
		var name string
		tx.Queue(`UPDATE pgfeed.queues SET failure = $3::text::json, filler = NULL WHERE `+unchangedSQL+` AND cursor = $4 RETURNING name`,
			f.queue, f.revision.Load(), encodeJSON(newLostPosition(failure, cursor.WholeBlock())), f.cursor).Query(forEach([]any{&name}, func() {
			f.store.options.Logger.Warn("a queue can no longer be filled", "queue", name, "error", failure)
		}))
		tx.Queue(announceSQL)
	})
}
