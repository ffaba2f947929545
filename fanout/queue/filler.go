package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/reader"
)

// filler adds one queue's events as items.
type filler struct {
	*fillers
	queue int64
	name  string
	stop  context.CancelFunc
	// emptied says that watchers have found the queue empty, so it may have room again.
	emptied signal

	// filling watches its attempts, and known is a stall that needs no more waiting
	// for: the subscription's own, or the one that the last filler had.
	filling watchdog.Watchdog
	known   atomic.Pointer[stall]
	// subscribed is the filter of its last subscription.
	subscribed atomic.Pointer[filter.Filter]
	// checkedAt is when it last looked for orphans in a full queue.
	checkedAt time.Time
	// isRetrying says that its last attempt failed.
	isRetrying bool
	// lostAt is when it first found the position lost, and isLostElsewhere says that the last filler did too.
	lostAt          time.Time
	isLostElsewhere bool

	// These are as the queue's row had them last.
	revision, filterRevision atomic.Int64
	// cursor is at as it is stored, or empty if that is not known.
	cursor       string
	at           reader.Cursor
	room, begins int64

	plan fillPlan
	// wasLive says that its last plan without an end got as far as the present.
	wasLive bool
	// interrupt is set while a change of the filter must end what it is waiting for.
	interrupt atomic.Pointer[context.CancelCauseFunc]
}

func newFiller(all *fillers, q rosterEntry, stop context.CancelFunc, inherited stall) *filler {
	f := &filler{fillers: all, queue: q.id, name: q.name, wasLive: true, stop: stop, emptied: newSignal(), isLostElsewhere: inherited.Lost}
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
			f.db.logFailure(err)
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
		err = f.adding.Stall(watchdog.Grace)
	}
	switch known := f.known.Load(); {
	case known != nil && (known.Filling || err == nil && sourceFailure == nil):
		return *known, true
	case err == nil && sourceFailure == nil:
		return f.missedEvents()
	}
	return stall{Reason: cannotFill + cause(cmp.Or(err, sourceFailure)), Filling: true}, true
}

// missedEvents is the stall of a queue one of whose tables is not being logged. No other instance would do better.
func (f *filler) missedEvents() (found stall, stalled bool) {
	watcher, canTell := f.source.hub.Source().(driver.Watcher)
	if subscribed := f.subscribed.Load(); canTell && subscribed != nil {
		if trouble := watcher.Trouble(*subscribed); trouble != nil {
			return stall{Reason: cannotFill + trouble.Message}, true
		}
	}
	return stall{}, false
}

// inTurn runs a statement once the filler may have a connection.
func (f *filler) inTurn(ctx context.Context, statement func() error) error {
	if f.isRetrying {
		if err := f.retrySlots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer f.retrySlots.Release(1)
	}
	if err := f.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.slots.Release(1)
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
	if _, isOfGroups := errors.AsType[groupingError](err); f.plan.until == nil || isOfGroups || coded == nil || coded.Code != reader.CodeBadRequest && coded.Field == "" || reader.Classify(err) != reader.Blocked {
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
	grouping, err := f.groupingAt(ctx, f.at)
	if err != nil {
		return err
	}
	selection := f.plan.selection
	selection.Include |= grouping.Include
	subscription, err := f.subscribe(following, selection, f.plan.until)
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
		order := orderOf(grouping, items)
		// The empty group is that of NULL, but also that of every row once its column has been renamed.
		if grouping.Of != nil && slices.ContainsFunc(order.groups, func(group []byte) bool { return len(group) == 0 }) {
			before, err := f.groupable(ctx, events)
			if err != nil {
				return err
			}
			items, end = f.fit(before)
			order = orderOf(grouping, items)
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
