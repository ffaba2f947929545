package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// pageBackwards reads to the oldest event, and calls between after each page. It returns the events oldest first, and each page's live_cursor.
func pageBackwards(s *server, filters string, limit int, between func()) (held []ledger.Entry, liveCursors []string) {
	s.t.Helper()
	var page struct {
		Events     []json.RawMessage
		Cursor     string
		LiveCursor string `json:"live_cursor"`
		Live       bool
	}
	for !page.Live {
		var body string
		// A page is refused while the writer restarts or is taken over.
		eventually(s.t, "a page is served", func() bool {
			var status int
			status, body = s.get(fmt.Sprintf("/wax/events?order=desc&limit=%d&%s&cursor=%s", limit, filters, page.Cursor))
			if status != 200 && status != 503 {
				s.t.Fatalf("a page got %d %s", status, body)
			}
			between()
			return status == 200
		})
		must(s.t, json.Unmarshal([]byte(body), &page))
		if len(page.Events) > limit {
			s.t.Fatalf("a page has %d events", len(page.Events))
		}
		for _, event := range page.Events {
			message, err := ledger.Parse(event)
			must(s.t, err)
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
		want    func(world) []ledger.Entry
	}{
		"memento": {"accounts=bob", func(w world) []ledger.Entry {
			c := w.(mementoWorld)
			return mementosim.Select(c.Chain, mementosim.Selection{Accounts: []string{"bob"}, Through: c.Head})
		}},
		"iota": {addresses.Encode(), func(w world) []ledger.Entry { return iotasim.Select(w.(*iotaWorld).Chain, addresses, 0) }},
	} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			db := pgtest.New(t)
			w := worlds[source](t, db, rand.New(rand.NewPCG(2, 2)))
			steps(w, 30)
			w.settle()
			s := serve(t, source, db.URL)

			followers := map[string][]*follower{}
			for _, filters := range []string{"", tc.filters} {
				held, liveCursors := pageBackwards(s, filters, 7, w.step)
				if len(held) <= 7 {
					t.Fatalf("%q has only %d events", filters, len(held))
				}
				for _, cursor := range []string{liveCursors[0], liveCursors[len(liveCursors)-1]} {
					f := &follower{t: t, dial: dialWebSocket, bases: []string{s.base()}, request: query(t, filters)}
					f.ledger = ledger.Ledger{Cursor: cursor, Entries: slices.Clone(held)}
					followers[filters] = append(followers[filters], f.start(0))
				}
			}
			steps(w, 10)
			w.settle()
			for filters, want := range map[string][]ledger.Entry{"": w.whole().events(), tc.filters: tc.want(w)} {
				for _, f := range followers[filters] {
					f.holds(want)
				}
			}
		})
	}
}

func TestAddressesOnEveryProtocolInGrantsAndInQueues(t *testing.T) {
	t.Parallel()
	alice, bob, carol := iotasim.Users[0], iotasim.Users[1], iotasim.Users[2]
	payments := iotasim.Checkpoint{iotasim.Pay(alice, bob), iotasim.Pay(alice, carol), iotasim.Pay(bob, carol), iotasim.Stake(bob), iotasim.Stake(carol)}
	chain := newIndexer(t, pgtest.New(t), iotasim.Of2026)
	chain.commit(payments)
	mustRun(t, "migrate", "--source", "iota", "--database-url", chain.db.URL)
	s := chain.serve(slices.Concat(withSigning, withQueues, []string{"--token", "master"})...)
	s.manage(201, "PUT", "/work?from=oldest&addresses=0xb0b", "")

	token := "from=oldest&access_token=" + mint(t, "addresses=0xb0b")
	var followers []*follower
	for _, dial := range ownWaysIn {
		followers = append(followers, follow(s, dial, token).awaitLive(), follow(s, dial, "from=oldest&access_token=master&addresses="+bob).awaitLive())
		follow(s, dial, token+"&addresses="+carol).refused("forbidden")
	}
	fromAlice := follow(s, dialWebSocket, token+"&senders="+alice).awaitLive()
	chain.commit(payments)

	want := iotasim.Select(chain.Chain, url.Values{"addresses": {bob}}, 0)
	for _, f := range followers {
		f.holds(want)
	}
	fromAlice.holds(iotasim.Select(chain.Chain, url.Values{"addresses": {bob}, "senders": {alice}}, 0))
	drained := s.drain("work", len(want))
	must(t, drained.Differs(want))

	held, _ := pageBackwards(s, strings.TrimPrefix(token, "from=oldest&"), 3, func() {})
	must(t, (&ledger.Ledger{Entries: held}).Differs(want))
}
