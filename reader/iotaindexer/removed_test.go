package iotaindexer_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

// withoutRemoved is an indexer that lacks only the table of removed objects.
func withoutRemoved() sim.Layout {
	layout := sim.Of2026
	layout.ListsRemoved = false
	return layout
}

func TestRemovedObjectsAreFoundLiveAndInHistory(t *testing.T) {
	t.Parallel()
	var gone []string
	for i := range 40 {
		gone = append(gone, sim.Address(fmt.Sprint("dead", i)))
	}
	for name, tc := range map[string]struct {
		layout  sim.Layout
		midway  func(*chain)
		ungrant bool
	}{
		"with the table":      {layout: sim.Of2026},
		"without the table":   {layout: withoutRemoved()},
		"without any index":   {layout: sim.Of2024},
		"without a grant":     {layout: sim.Of2026, ungrant: true},
		"upgraded on the way": {layout: withoutRemoved(), midway: func(c *chain) { must(c.t, c.ListRemoved(c.t.Context())) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, pgtest.New(t), tc.layout)
			if tc.ungrant {
				role := c.db.As("SELECT ON ALL TABLES IN SCHEMA public")
				c.db.Do("REVOKE SELECT ON tx_wrapped_or_deleted_objects FROM " + role.Config().ConnConfig.User)
				c.source = iotaindexer.New(role.Pool, iotaindexer.Options{})
			}
			early := readertest.Tail(c.source, false)
			start, err := early.Start(t.Context())
			must(t, err)
			for round := range 4 {
				if round == 2 && tc.midway != nil {
					tc.midway(c)
				}
				c.commit(busy, sim.Checkpoint{sim.Remove(alice, gone[:4]...), sim.Pay(bob, alice), sim.Remove(bob, gone[round])})
			}
			// The first tail has seen an empty table, and the second sees what it covers now.
			tails := [][]*driver.Event{readAll(t, early, start.End), readAll(t, readertest.Tail(c.source, false), start.End)}

			// The book is also in the effects, as the owner of what is removed.
			for _, filters := range []url.Values{
				{"objects": gone[:1]},
				{"objects": gone[1:2]},
				{"objects": gone[2:3]},
				{"objects": gone[3:]},
				{"objects": {sim.Book}},
				{"objects": gone[:2], "senders": {bob}},
			} {
				client, want := c.subscribe("from=oldest&"+filters.Encode()), sim.Select(c.Chain, filters, 0)
				if len(want) == 0 {
					t.Fatalf("%v selects nothing", filters)
				}
				c.wantFrom(client, filters, 0)
				c.wantBack(filters, 0)
				for _, live := range tails {
					if canFollow := client.CanFollow(start.End, live); canFollow != tc.layout.IndexedByNumber {
						t.Errorf("%v can follow the tail: %t", filters, canFollow)
					} else if canFollow {
						must(t, client.Pick(live).Differs(want))
					}
				}
			}
		})
	}
}

func TestUndecodableEffectsAreNeverASilentMiss(t *testing.T) {
	t.Parallel()
	future := sim.Remove(alice, sim.Order)
	future.Effects[0] = 9
	for _, layout := range []sim.Layout{withoutRemoved(), sim.Of2026} {
		c := newChain(t, pgtest.New(t), layout)
		client := c.subscribe("objects=" + sim.Order)
		start := client.At
		c.commit(sim.Checkpoint{sim.Remove(bob, sim.Order)}, sim.Checkpoint{future})
		if layout.ListsRemoved {
			c.wantFrom(c.subscribe("from=oldest&objects="+sim.Order), url.Values{"objects": {sim.Order}}, 0)
			continue
		}
		for _, err := range []error{client.TryDrain(), readertest.PageBack(t, c.source, "objects="+sim.Order).Page(5, 1<<20)} {
			wantError(t, err, reader.CodeUnavailable, "checkpoint 1, whose effects cannot be decoded")
		}
		if client.CanFollow(start, readAll(t, readertest.Tail(c.source, false), start)) || len(client.Entries) != 1 {
			t.Errorf("it would follow the tail past those effects, or holds %v", client.Entries)
		}
	}
}

func TestLongHistoryWithoutRemovedObjectsIsSearchedAndReported(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), withoutRemoved())
	removal, filters := sim.Checkpoint{sim.Remove(bob, sim.Order)}, url.Values{"objects": {sim.Order}}
	c.commit(removal)
	c.wantExamined("finds deleted and wrapped")
	must(t, c.Fill(t.Context(), 40_000, sim.Transaction{Kind: 3, Sender: alice, BCS: []byte{}, Effects: sim.Pay(alice).Effects}))
	c.commit(removal)
	c.wantExamined("upgrade the indexer, and grant SELECT on tx_wrapped_or_deleted_objects")
	must(t, c.ListRemoved(t.Context()))
	c.commit(removal)
	c.wantExamined("40002 transactions")
	c.wantFrom(c.subscribe("from=oldest&"+filters.Encode()), filters, 0)
	c.wantBack(filters, 0)
}
