package memento_test

import (
	"slices"
	"strings"
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestWhereLooksAtTheActionThatTheOtherFiltersMatch(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	twoPayments := sim.Transfer("alice", "bob", "1 WAX", "a, <b")
	twoPayments.Actions = append(twoPayments.Actions, sim.Transfer("carol", "dave", "2 WAX", "").Actions...)
	call := func(data string) sim.Trace {
		return sim.Trace{Actions: []sim.Action{{Receiver: "game", Contract: "game", Name: "play", Data: data}}}
	}
	for _, trace := range []sim.Trace{
		twoPayments, call(`{"move":{"x":18446744073709551615,"list":[{"ok":true}]},"t*":"\u00e9","to":null}`), call(`"7b22746f223a22626f62227d"`), call(`{"to":["bob"],"tx":"é"}`),
	} {
		must(t, c.Commit(t.Context(), sim.Block{trace}))
	}
	first := c.Chain[0].Block

	for query, want := range map[string][]int64{
		"accounts=alice&where.to=bob":                          {0},
		"accounts=alice&where.to=dave":                         nil,
		"actions=eosio.token:*&where.to=dave":                  {0},
		"actions=eosio.token:*&where.to=dave&where.from=alice": nil,
		`actions=eosio.token:*&where.memo="a,+<b"`:             {0},
		`actions=eosio.token:*&where.memo=""&where.from=carol`: {0},
		"accounts=game&where.move.x=18446744073709551615":      {1},
		"accounts=game&where.move.x=18446744073709551614":      nil,
		"accounts=game&where.move.list.0.ok=true":              {1},
		"accounts=game&where.t*=é":                             {1},
		"accounts=game&where.to=bob,%22null%22":                nil,
	} {
		var got []int64
		for _, entry := range c.subscribe("from=oldest&" + query).Drain().Entries {
			got = append(got, entry.Block-first)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s passes the traces %v, want %v", query, got, want)
		}
	}
	for query, mentions := range map[string]string{"where.to=bob": "where.to: it needs accounts or actions", "accounts=bob&where.list[0]=1": "where.items.0.id"} {
		_, err := c.open(query)
		readertest.WantError(t, err, reader.CodeBadRequest, mentions)
	}
}

func TestSubscriptionsStayWithinTheirGrant(t *testing.T) {
	t.Parallel()
	source := newChain(t).source
	for _, tc := range []struct{ grant, request, want string }{
		{"accounts=alice,bob", "accounts=Bob&from=oldest", "accounts=bob"},
		{"accounts=alice", "where.to=bob", "accounts=alice&where.to=bob"},
		{"accounts=alice", "accounts=alice,bob", "forbidden: accounts"},
		{"actions=game:*", "actions=game:play", "actions=game%3Aplay"},
		{"actions=game:play", "actions=game:*", "forbidden: actions"},
		{"actions=game:*&where.to=bob", "where.to=bob,carol", "forbidden: where.to"},
		{"irreversible=true", "", "irreversible=true"},
		{"irreversible=true", "irreversible=false", "forbidden: irreversible"},
		{"start_block=5", "", "forbidden: the token's grant does not fit"},
	} {
		narrowed, err := readertest.Narrow(t.Context(), source, tc.request, tc.grant)
		got := narrowed.Filter.String()
		if !narrowed.IsReversible() {
			got += "irreversible=true"
		}
		if err == nil && got != tc.want || err != nil && !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("%s within %s gets %s and %v, want %s", tc.request, tc.grant, got, err, tc.want)
		}
	}
}
