package fanout_test

import (
	"context"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

// pacedReplays holds back the reads that subscribers make for themselves.
type pacedReplays struct {
	driver.Source
	release chan struct{}
}

type pacedReader struct {
	driver.Reader
	release chan struct{}
}

func (p pacedReplays) Open(query driver.Query) (driver.Reader, error) {
	own, err := p.Source.Open(query)
	return pacedReader{own, p.release}, err
}

func (p pacedReader) Read(ctx context.Context, after reader.Cursor, maxBytes int) (driver.Batch, error) {
	return pacedTail{p.Reader, p.release}.Read(ctx, after, maxBytes)
}

func TestSubscriberThatIsBehindHearsThatItsStallHasEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(40)
	source := pacedReplays{r.newSource(), make(chan struct{})}
	r.hub = fanout.New(r.db.Pool, source, fanout.Options{Heartbeat: time.Second, PollInterval: 5 * time.Millisecond})
	pgtest.Run(t, r.hub.Run)
	behind := r.subscribe(reader.Request{"from": {"oldest"}, "irreversible": {"true"}})
	awaitProgress(t, behind, true)
	close(source.release)
	if awaitProgress(t, behind, false).Live {
		t.Error("it heard of that only at the tip")
	}
}

func TestSubscriberThatWaitsForItsTurnHearsOfAStall(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(2)
	// No read ends, the tail's or a subscriber's, since none is released or meets its deadline.
	source := pacedReplays{Source: paced{Source: r.newSource()}}
	r.hub = fanout.New(r.db.Pool, source, fanout.Options{CatchUpReads: 1, QueryTimeout: time.Hour, Heartbeat: time.Second, PollInterval: 5 * time.Millisecond})
	pgtest.Run(t, r.hub.Run)
	// Only one of the two gets a turn.
	subscriptions := []*fanout.Subscription{r.subscribe(reader.Request{"from": {"oldest"}}), r.subscribe(reader.Request{"from": {"oldest"}})}
	for _, subscription := range subscriptions {
		awaitProgress(t, subscription, false)
	}
	for _, subscription := range subscriptions {
		awaitProgress(t, subscription, true)
	}
}

func awaitProgress(t *testing.T, s *fanout.Subscription, stalled bool) reader.Progress {
	t.Helper()
	event, err := readUntil(t, s, func(event *reader.Event) bool {
		return event.Type == reader.TypeProgress && (event.Value.(reader.Progress).Stall != nil) == stalled
	})
	must(t, err)
	return event.Value.(reader.Progress)
}
