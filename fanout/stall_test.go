package fanout_test

import (
	"context"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// pacedReplays holds back the reads that subscribers make for themselves.
type pacedReplays struct {
	reader.Source
	release chan struct{}
}

func (p pacedReplays) Open(request reader.Request) (reader.Reader, error) {
	own, err := p.Source.Open(request)
	return pacedReader{own, p.release}, err
}

func TestSubscriberThatIsBehindHearsThatItsStallHasEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(40)
	source := pacedReplays{memento.New(r.db.Pool, memento.Options{}), make(chan struct{})}
	r.hub = fanout.New(r.db.Pool, source, fanout.Options{Heartbeat: time.Second, PollInterval: 5 * time.Millisecond})
	pgtest.Run(t, r.hub.Run)
	behind := r.subscribe(reader.Request{"from": {"oldest"}, "irreversible": {"true"}})
	awaitProgress(t, behind, true)
	close(source.release)
	if awaitProgress(t, behind, false).Live {
		t.Error("it heard of that only at the tip")
	}
}

// hanging lets no read end, not even at its deadline, until the test does.
type hanging struct {
	reader.Source
	release chan struct{}
}

type hangingReader struct {
	reader.Reader
	release chan struct{}
}

func (h hanging) Open(request reader.Request) (reader.Reader, error) {
	own, err := h.Source.Open(request)
	return hangingReader{own, h.release}, err
}

func (h hanging) Tail(reversible bool) reader.Reader {
	return hangingReader{h.Source.Tail(reversible), h.release}
}

func (h hangingReader) Read(ctx context.Context, after reader.Cursor, maxBytes int) (reader.Batch, error) {
	<-h.release
	return h.Reader.Read(ctx, after, maxBytes)
}

func TestSubscriberThatWaitsForItsTurnHearsOfAStall(t *testing.T) {
	t.Parallel()
	r := newRig(t, fanout.Options{})
	r.pay(2)
	source := hanging{memento.New(r.db.Pool, memento.Options{}), make(chan struct{})}
	r.hub = fanout.New(r.db.Pool, source, fanout.Options{CatchUpReads: 1, Heartbeat: time.Second, PollInterval: 5 * time.Millisecond})
	pgtest.Run(t, r.hub.Run)
	defer close(source.release)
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
