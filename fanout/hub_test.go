package fanout_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

type rig struct {
	*sim.Writer
	t    *testing.T
	db   *pgtest.Database
	hub  *fanout.Hub
	stop func()
}

func newRig(t *testing.T, options fanout.Options) *rig {
	r := &rig{t: t, db: pgtest.New(t)}
	var err error
	r.Writer, err = sim.New(t.Context(), r.db.Pool)
	must(t, err)
	options.PollInterval, options.Logger = 5*time.Millisecond, pgtest.Logger(t)
	r.hub = fanout.New(r.db.Pool, memento.New(r.db.Pool, memento.Options{}), options)
	r.stop = pgtest.Run(t, r.hub.Run)
	return r
}

func (r *rig) inner() *hub.Hub { return (*hub.Hub)(r.hub) }

func (r *rig) newSource() driver.Source {
	return memento.New(r.db.Pool, memento.Options{}).(driver.Source)
}

func (r *rig) pay(blocks int) {
	for range blocks {
		must(r.t, r.Commit(r.t.Context(), sim.Block{sim.Transfer("alice", "bob", "1.00000000 WAX", "")}))
	}
}

func (r *rig) subscribe(request reader.Request) *fanout.Subscription {
	r.t.Helper()
	subscription, err := r.hub.Subscribe(r.t.Context(), request)
	must(r.t, err)
	r.t.Cleanup(subscription.Close)
	return subscription
}

// readUntil returns the first event that is wanted, or the error that comes before it.
func readUntil(t *testing.T, s *fanout.Subscription, wanted func(*reader.Event) bool) (*reader.Event, error) {
	for ctx := pgtest.Context(t); ; {
		events, err := s.Next(ctx)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			if wanted(event) {
				return event, nil
			}
		}
	}
}

func isTrace(event *reader.Event) bool { return event.Type == "trace" }

func isLive(event *reader.Event) bool {
	return event.Type == reader.TypeProgress && event.Value.(reader.Progress).Live
}

func wantCode(t *testing.T, err error, code reader.Code, retry bool) {
	t.Helper()
	if coded, ok := errors.AsType[*reader.Error](err); !ok || coded.Code != code || coded.Retry != retry {
		t.Errorf("got %v, want %s with retry %t", err, code, retry)
	}
}

func TestSubscribersShareOneEncoding(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(1)
	subscriptions := []*fanout.Subscription{r.subscribe(nil), r.subscribe(reader.Request{"accounts": {"bob"}})}
	// Until they follow the tail, they may read a block for themselves.
	pgtest.Eventually(t, "both get the same event", func() bool {
		r.pay(1)
		first, err := readUntil(t, subscriptions[0], isTrace)
		must(t, err)
		second, err := readUntil(t, subscriptions[1], isTrace)
		must(t, err)
		return first == second
	})
}

func TestHeartbeatMovesTheCursorOfAQuietStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{Heartbeat: 20 * time.Millisecond})
	r.pay(1)
	quiet := r.subscribe(reader.Request{"accounts": {"nobody"}})
	r.pay(12)
	_, err := readUntil(t, quiet, func(event *reader.Event) bool {
		return isLive(event) && event.Cursor.Block == r.Head && event.Value.(reader.Progress).Final == r.Final()
	})
	must(t, err)
}

func TestCursorAheadWaitsAndThenIsToldToRetry(t *testing.T) {
	t.Parallel()
	ahead, behind := newRig(t, fanout.Options{}), newRig(t, fanout.Options{Patience: time.Second})
	behind.Time = ahead.Time
	ahead.pay(5)
	behind.pay(2)
	tip, err := readUntil(t, ahead.subscribe(nil), isLive)
	must(t, err)
	request := reader.Request{"cursor": {tip.Cursor.String()}}

	_, err = readUntil(t, behind.subscribe(request), isTrace)
	wantCode(t, err, reader.CodeUnavailable, true)

	waiting := behind.subscribe(request)
	behind.pay(4)
	if event, err := readUntil(t, waiting, isTrace); err != nil || event.Cursor.Block != 1005 {
		t.Errorf("got %v, %v", event, err)
	}
}

func TestPruningOvertakesASlowSubscriber(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{BufferBytes: 1})
	r.pay(1)
	slow, quick := r.subscribe(nil), r.subscribe(nil)
	_, err := readUntil(t, slow, isLive)
	must(t, err)
	r.pay(20)
	_, err = readUntil(t, quick, func(event *reader.Event) bool { return event.Cursor.Block == r.Head })
	must(t, err)
	must(t, r.Prune(t.Context(), 1010))
	// The buffer holds one batch, and the slow one needs the first of many.
	r.pay(1)
	_, err = readUntil(t, quick, isTrace)
	must(t, err)
	_, err = readUntil(t, slow, isTrace)
	wantCode(t, err, reader.CodeHistoryUnavailable, false)
}

func TestNextOutlivesItsContextButNotTheHub(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{MaxSubscribers: 1})
	r.pay(1)
	subscription := r.subscribe(nil)
	_, err := readUntil(t, subscription, isLive)
	must(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := subscription.Next(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	r.pay(1)
	_, err = readUntil(t, subscription, isTrace)
	must(t, err)

	_, err = r.hub.Subscribe(t.Context(), nil)
	wantCode(t, err, reader.CodeTooManySubscribers, true)
	r.stop()
	_, err = readUntil(t, subscription, isTrace)
	wantCode(t, err, reader.CodeShuttingDown, true)
}

func TestIteratorGoesOnAfterABreak(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(6)
	subscription := r.subscribe(reader.Request{"from": {"oldest"}})
	for want := int64(1000); want <= r.Head; want++ {
		for event, err := range subscription.All(pgtest.Context(t)) {
			must(t, err)
			if !isTrace(event) {
				continue
			}
			if event.Cursor.Block != want {
				t.Fatalf("got block %d, want %d", event.Cursor.Block, want)
			}
			break
		}
	}
}

func TestChannelLosesNothingAndSaysWhyItCloses(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{BufferBytes: 8 << 10, MaxSubscribers: 2})
	r.pay(1)
	slow, closed := r.subscribe(nil), r.subscribe(nil)
	messages, abandoned := slow.Chan(pgtest.Context(t)), closed.Chan(t.Context())
	r.pay(40)
	closed.Close()
	if _, open := <-abandoned; open || !errors.Is(closed.Err(), context.Canceled) {
		t.Errorf("after Close, the error is %v", closed.Err())
	}
	r.subscribe(nil)

	want := int64(1001)
	for event := range messages {
		if !isTrace(event) {
			continue
		}
		if event.Cursor.Block != want {
			t.Fatalf("got block %d, want %d", event.Cursor.Block, want)
		}
		want++
		if want > r.Head {
			r.stop()
		}
	}
	readertest.WantError(t, slow.Err(), reader.CodeShuttingDown, "resume")
}
