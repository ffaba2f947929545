package api_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/fanout"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// overEachTransport runs one test of the shared suite.
func overEachTransport(t *testing.T, test func(*testing.T, harness.Transport, harness.Dialer)) {
	t.Parallel()
	for _, transport := range harness.Transports {
		t.Run(transport.Name, func(t *testing.T) {
			t.Parallel()
			test(t, transport, transport.Prepare(t))
		})
	}
}

func TestHistoryRunsIntoLiveAndForks(t *testing.T) {
	overEachTransport(t, func(t *testing.T, transport harness.Transport, dial harness.Dialer) {
		c := harness.NewChain(t)
		c.FinalityLag = 30
		c.Pay(50)
		s := c.ServeInProcess(harness.Options{HistoryRows: 6})
		head := harness.Follow(s, dial, "accounts=bob&start_block=1003").AwaitEntries(c.From(1003))
		final := harness.Follow(s, dial, "accounts=bob&start_block=1003&irreversible=true")
		unmatched := harness.Follow(s, dial, "accounts=nobody").AwaitSubscribed()

		c.Pay(3)
		head.AwaitEntries(c.From(1003))
		c.ForkAt(1025)
		c.Pay(1)
		// Once its row is pruned, a fork can only be named lower.
		for _, f := range []*harness.Follower{head, unmatched} {
			f.Await(func() error { return harness.ErrorUnless(len(f.Ledger.Forks) > 0, "no fork came") })
		}
		c.Pay(39)
		head.AwaitEntries(c.From(1003))
		c.Finalise()
		final.AwaitEntries(c.From(1003))

		for f, want := range map[*harness.Follower][]int64{head: {1025}, unmatched: {1025}, final: nil} {
			if forks := f.Held().Forks; !slices.Equal(forks, want) {
				t.Errorf("client%s got forks at %v, want %v", f.Name, forks, want)
			}
		}
		// socket.io keeps to the Memento API's fields.
		if !transport.OnlyMemento && len(head.Held().ExactForks) != 1 {
			t.Error("the fork does not say that it is exact")
		}
	})
}

func TestForkBelowTheStart(t *testing.T) {
	overEachTransport(t, func(t *testing.T, _ harness.Transport, dial harness.Dialer) {
		c := harness.NewChain(t)
		c.Pay(20)
		s := c.ServeInProcess(harness.Options{})
		now := harness.Follow(s, dial, "accounts=bob").AwaitSubscribed()
		// It resumes after every message, so its start has to travel in the cursor.
		exact := (&harness.Follower{T: t, Dial: dial, Bases: []string{s.Base()}, Request: harness.ParseQuery(t, "accounts=bob&start_block=1021"), DropChance: 1}).Start(0)
		c.Pay(3)
		now.AwaitEntries(c.From(1020))
		exact.AwaitEntries(c.From(1021))
		c.ForkAt(1017)
		c.Pay(8)
		now.AwaitEntries(c.From(1017))
		exact.AwaitEntries(c.From(1021))
	})
}

func TestSlowClientFallsBackAndDelaysNobody(t *testing.T) {
	overEachTransport(t, func(t *testing.T, transport harness.Transport, dial harness.Dialer) {
		c := harness.NewChain(t)
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{Hub: fanout.Options{BufferBytes: 512 << 10}})
		slow, quick := harness.Follow(s, dial, "accounts=bob&start_block=1000").AwaitEntries(c.From(0)), harness.Follow(s, harness.DialWebSocket, "from=oldest")
		resume := slow.Stall()
		// The bridge to the JavaScript client takes some messages ahead, so those must be small ones.
		c.Pay(harness.MessagesAhead)
		// Far more than the sockets between the two can hold, a multi-megabyte event among it.
		c.PayWithMemo(60, 60_000)
		c.PayWithMemo(1, 1_500_000)
		c.ForkAt(c.Head - 3)
		c.PayWithMemo(1, 1_500_000)
		quick.AwaitEntries(c.From(0))

		read := s.Metric("pgfeed_events_read_total", `kind="catch_up"`)
		resume()
		slow.AwaitEntries(c.From(0))
		if !transport.Buffered {
			s.AwaitMetric(2, "pgfeed_subscribers", `tier="buffer"`)
			if s.Metric("pgfeed_events_read_total", `kind="catch_up"`) == read {
				t.Error("the slow client never fell back")
			}
		}
		c.Pay(1)
		slow.AwaitEntries(c.From(0))
		if connects := slow.Connects.Load(); connects != 1 {
			t.Errorf("the slow client had to connect %d times", connects)
		}
	})
}

func TestPrunedCursorIsRefused(t *testing.T) {
	overEachTransport(t, func(t *testing.T, _ harness.Transport, dial harness.Dialer) {
		c := harness.NewChain(t)
		c.Pay(3)
		s := c.ServeInProcess(harness.Options{})
		early := harness.Follow(s, dial, "accounts=bob&start_block=1000").AwaitEntries(c.From(0))
		early.Stop()
		c.Pay(30)
		must(t, c.Prune(t.Context(), 1010))
		refusal := harness.Follow(s, dial, "accounts=bob&cursor="+early.Held().Cursor).AwaitRefusal("history_unavailable")
		if !strings.Contains(refusal.Message, "1010") {
			t.Errorf("%q does not name the oldest block", refusal.Message)
		}
	})
}

func TestRequestsAsPeopleTypeThem(t *testing.T) {
	overEachTransport(t, func(t *testing.T, _ harness.Transport, dial harness.Dialer) {
		c := harness.NewChain(t)
		random := rand.New(rand.NewPCG(3, 3))
		for range 30 {
			must(t, c.Commit(t.Context(), sim.RandomBlock(random, 3)))
		}
		s := c.ServeInProcess(harness.Options{})
		want := sim.Select(c.Chain, sim.Selection{Accounts: []string{"alice", "bob"}, From: 1004, Through: c.Final()})
		for _, request := range []string{
			"accounts=alice,bob&start_block=1004&irreversible=true",
			"accounts=Alice,+BOB+,&start_block=+1004&irreversible=1",
			"accounts=alice&accounts=bob,alice&start_block=01004&irreversible=true&cursor=",
		} {
			harness.Follow(s, dial, request).AwaitEntries(want)
		}
		for field, request := range map[string]string{
			"accounts":     "accounts=alice+bob",
			"start_block":  "accounts=alice&start_block=1,004",
			"irreversible": "accounts=alice&irreversible=maybe",
			"cursor":       "accounts=alice&cursor=AQID",
		} {
			if refusal := harness.Follow(s, dial, request).AwaitRefusal("bad_request"); !strings.Contains(refusal.Message, field) {
				t.Errorf("%s got %q", request, refusal.Message)
			}
		}
	})
}
