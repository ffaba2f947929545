package fanout_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// With this, a test that depended on a heartbeat would never end.
const noHeartbeat = time.Hour

func TestConcurrentClosesHarmNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{Heartbeat: noHeartbeat})
	r.pay(1)
	staying := r.subscribe(nil)
	for range 50 {
		closed := r.subscribe(nil)
		var calls sync.WaitGroup
		calls.Go(func() { _, _ = readUntil(t, closed, isTrace) })
		for range 4 {
			calls.Go(closed.Close)
		}
		calls.Wait()
	}
	if open, _ := r.inner().Activity(); open != 1 {
		t.Errorf("%d subscriptions count as open", open)
	}
	r.pay(1)
	_, err := readUntil(t, staying, isTrace)
	must(t, err)
}

func TestReleasedSlotCannotPassTheCap(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{MaxSubscribers: 1})
	r.pay(1)
	slot, err := r.inner().Reserve(t.Context())
	must(t, err)
	slot.Release()
	subscription, err := slot.Subscribe(t.Context(), nil)
	must(t, err)
	_, err = slot.Subscribe(t.Context(), nil)
	wantCode(t, err, reader.CodeTooManySubscribers, true)
	subscription.Close()
	r.subscribe(nil)
}

func TestCloseWakesNext(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{Heartbeat: noHeartbeat})
	r.pay(1)
	subscription := r.subscribe(nil)
	_, err := readUntil(t, subscription, isLive)
	must(t, err)
	defer time.AfterFunc(20*time.Millisecond, subscription.Close).Stop()
	if _, err := readUntil(t, subscription, isTrace); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestChannelFreesItsSlotAndLeavesNoGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{MaxSubscribers: 1})
	r.pay(6)
	request := reader.Request{"from": {"oldest"}}
	for want := int64(1000); want <= r.Head; {
		ctx, cancel := context.WithCancel(t.Context())
		subscription := r.subscribe(request)
		for event := range subscription.Chan(ctx) {
			request["cursor"] = []string{event.Cursor.String()}
			if !isTrace(event) {
				continue
			}
			if event.Cursor.Block != want {
				t.Fatalf("got block %d, want %d", event.Cursor.Block, want)
			}
			want++
			cancel()
		}
		cancel()
		if events, err := subscription.Next(t.Context()); err == nil || !errors.Is(subscription.Err(), context.Canceled) {
			t.Fatalf("after its channel, the subscription gave %v, and its error is %v", events, subscription.Err())
		}
	}
}

// paced lets a test decide when each read of a tail may return.
type paced struct {
	driver.Source
	release chan struct{}
}

type pacedTail struct {
	driver.Tail
	release chan struct{}
}

func (p paced) Tail(reversible bool) driver.Tail {
	return pacedTail{p.Source.Tail(reversible), p.release}
}

func (p pacedTail) Read(ctx context.Context, after reader.Cursor, _ int) (driver.Batch, error) {
	select {
	case <-p.release:
	case <-ctx.Done():
	}
	return p.Tail.Read(ctx, after, 1)
}

func TestReachingTheTipWakesWhoWaitsForLive(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(10)
	source := paced{r.newSource(), make(chan struct{})}
	r.hub = fanout.New(r.db.Pool, source, fanout.Options{Heartbeat: noHeartbeat, PollInterval: 5 * time.Millisecond})
	pgtest.Run(t, r.hub.Run)
	first := r.subscribe(reader.Request{"irreversible": {"true"}})
	source.release <- struct{}{}
	r.pay(3)
	source.release <- struct{}{}
	event, err := readUntil(t, first, isTrace)
	must(t, err)

	// This one joins a tail that has more to read, none of it for this one.
	stranger := r.subscribe(reader.Request{"irreversible": {"true"}, "accounts": {"nobody"}, "cursor": {event.Cursor.String()}})
	defer time.AfterFunc(50*time.Millisecond, func() { close(source.release) }).Stop()
	_, err = readUntil(t, stranger, isLive)
	must(t, err)
}

func TestHubThatIsNotRunningIsNeverLive(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(2)
	r.hub = fanout.New(r.db.Pool, memento.New(r.db.Pool, memento.Options{}), fanout.Options{Heartbeat: 10 * time.Millisecond})
	subscription, reports := r.subscribe(nil), 0
	_, err := readUntil(t, subscription, func(event *reader.Event) bool {
		if event.Value.(reader.Progress).Live {
			t.Errorf("it said %s", event.JSON)
		}
		reports++
		return reports == 3
	})
	must(t, err)
	slot, err := r.inner().Reserve(t.Context())
	must(t, err)
	if page, err := slot.Page(t.Context(), params.Values{"from": {"oldest"}}, 10); err != nil || page.Live || len(page.Events) != 2 {
		t.Errorf("the page is %+v, with %v", page, err)
	}

	stop := pgtest.Run(t, r.hub.Run)
	_, err = readUntil(t, subscription, isLive)
	must(t, err)
	stop()
	if r.hub.Run(t.Context()) == nil {
		t.Error("the hub ran twice")
	}
}

func TestPageRefusesALimitBelowOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(2)
	slot, err := r.inner().Reserve(t.Context())
	must(t, err)
	for _, limit := range []int{0, -1} {
		_, err = slot.Page(t.Context(), params.Values{"from": {"oldest"}}, limit)
		wantCode(t, err, reader.CodeBadRequest, false)
	}
}

func TestQuietStreamHearsOnlyOfTheTip(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{Heartbeat: noHeartbeat})
	r.FinalityLag = 1
	r.pay(1)
	for progress, want := range map[string]int{"": 6, "Quiet": 1} {
		subscription, reports := r.subscribe(reader.Request{"progress": {progress}}), 0
		count := func(until func(*reader.Event) bool) {
			_, err := readUntil(t, subscription, func(event *reader.Event) bool {
				if event.Type == reader.TypeProgress {
					reports++
				}
				return until(event)
			})
			must(t, err)
		}
		count(isLive)
		for range 5 {
			r.pay(1)
			count(isTrace)
			must(t, r.Commit(t.Context(), sim.Block{}))
			if progress == "" {
				count(isLive)
			}
		}
		if reports != want {
			t.Errorf("with progress=%q there were %d reports, want %d", progress, reports, want)
		}
	}
	_, err := r.hub.Subscribe(t.Context(), reader.Request{"progress": {"loud"}})
	wantCode(t, err, reader.CodeBadRequest, false)
}

func TestQuietStreamStillHasAHeartbeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{Heartbeat: 10 * time.Millisecond})
	r.pay(1)
	quiet := r.subscribe(reader.Request{"accounts": {"nobody"}, "progress": {"quiet"}})
	_, err := readUntil(t, quiet, isLive)
	must(t, err)
	r.pay(1)
	_, err = readUntil(t, quiet, func(event *reader.Event) bool { return event.Cursor.Block == r.Head })
	must(t, err)
}
