package api_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// pageBackwards reads to the oldest event, and calls between after each page. It returns the events oldest first, and each page's live_cursor.
func pageBackwards(s *harness.Server, filters string, limit int, between func()) (held []ledger.Entry, liveCursors []string) {
	s.T.Helper()
	var page struct {
		Events     []json.RawMessage
		Cursor     string
		LiveCursor string `json:"live_cursor"`
		Live       bool
	}
	for !page.Live {
		var body string
		// A page is refused while the writer restarts or is taken over.
		eventually(s.T, "a page is served", func() bool {
			var status int
			status, body = s.Get(fmt.Sprintf("/wax/events?order=desc&limit=%d&%s&cursor=%s", limit, filters, page.Cursor))
			if status != 200 && status != 503 {
				s.T.Fatalf("a page got %d %s", status, body)
			}
			between()
			return status == 200
		})
		must(s.T, json.Unmarshal([]byte(body), &page))
		if len(page.Events) > limit {
			s.T.Fatalf("a page has %d events", len(page.Events))
		}
		for _, event := range page.Events {
			message, err := ledger.Parse(event)
			must(s.T, err)
			held = append(held, message.Entry())
		}
		liveCursors = append(liveCursors, page.LiveCursor)
	}
	slices.Reverse(held)
	return held, liveCursors
}

func TestChainsPagedBackwardsLeadIntoTheStream(t *testing.T) {
	t.Parallel()
	addresses := url.Values{"addresses": {iotasim.Users[1]}}
	for source, tc := range map[string]struct {
		filters string
		want    func(harness.World) []ledger.Entry
	}{
		"memento": {"accounts=bob", func(w harness.World) []ledger.Entry {
			c := w.(harness.MementoWorld)
			return mementosim.Select(c.Chain, mementosim.Selection{Accounts: []string{"bob"}, Through: c.Head})
		}},
		"iota": {addresses.Encode(), func(w harness.World) []ledger.Entry {
			return iotasim.Select(w.(*harness.IOTAWorld).Chain, addresses, 0)
		}},
	} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			db := pgtest.New(t)
			w := harness.Worlds[source](t, db, rand.New(rand.NewPCG(2, 2)))
			harness.TakeSteps(w, 30)
			w.Settle()
			s := harness.ServeInProcess(t, source, db, harness.Options{})

			followers := map[string][]*harness.Follower{}
			for _, filters := range []string{"", tc.filters} {
				held, liveCursors := pageBackwards(s, filters, 7, w.Step)
				if len(held) <= 7 {
					t.Fatalf("%q has only %d events", filters, len(held))
				}
				for _, cursor := range []string{liveCursors[0], liveCursors[len(liveCursors)-1]} {
					f := &harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{s.Base()}, Request: harness.ParseQuery(t, filters)}
					f.Ledger = ledger.Ledger{Cursor: cursor, Entries: slices.Clone(held)}
					followers[filters] = append(followers[filters], f.Start(0))
				}
			}
			harness.TakeSteps(w, 10)
			w.Settle()
			for filters, want := range map[string][]ledger.Entry{"": w.WholeSubscription().Events(), tc.filters: tc.want(w)} {
				for _, f := range followers[filters] {
					f.AwaitEntries(want)
				}
			}
		})
	}
}

func TestAddressesOnEveryProtocolInGrantsAndInQueues(t *testing.T) {
	t.Parallel()
	alice, bob, carol := iotasim.Users[0], iotasim.Users[1], iotasim.Users[2]
	payments := iotasim.Checkpoint{iotasim.Pay(alice, bob), iotasim.Pay(alice, carol), iotasim.Pay(bob, carol), iotasim.Stake(bob), iotasim.Stake(carol)}
	chain := harness.NewIOTAChain(t, pgtest.New(t), iotasim.Of2026)
	chain.AddCheckpoints(payments)
	s := chain.ServeInProcess(harness.Options{API: api.Options{JWTSecrets: signingSecrets, Tokens: []string{"master"}}, Queues: true})
	s.Manage(201, "PUT", "/work?from=oldest&addresses=0xb0b", "")

	token := "from=oldest&access_token=" + tokenFor(t, "addresses=0xb0b")
	var followers []*harness.Follower
	for _, dial := range tokenDialers {
		followers = append(followers, harness.Follow(s, dial, token).AwaitLive(), harness.Follow(s, dial, "from=oldest&access_token=master&addresses="+bob).AwaitLive())
		harness.Follow(s, dial, token+"&addresses="+carol).AwaitRefusal("forbidden")
	}
	fromAlice := harness.Follow(s, harness.DialWebSocket, token+"&senders="+alice).AwaitLive()
	chain.AddCheckpoints(payments)

	want := iotasim.Select(chain.Chain, url.Values{"addresses": {bob}}, 0)
	for _, f := range followers {
		f.AwaitEntries(want)
	}
	fromAlice.AwaitEntries(iotasim.Select(chain.Chain, url.Values{"addresses": {bob}, "senders": {alice}}, 0))
	drained := s.Drain("work", len(want))
	must(t, drained.Differs(want))

	held, _ := pageBackwards(s, strings.TrimPrefix(token, "from=oldest&"), 3, func() {})
	must(t, (&ledger.Ledger{Entries: held}).Differs(want))
}
