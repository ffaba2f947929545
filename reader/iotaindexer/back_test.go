package iotaindexer_test

import (
	"net/url"
	"slices"
	"testing"
	"time"

	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

// wantBack checks that small pages and large ones end at a checkpoint, with all from there on.
func (c *chain) wantBack(filters url.Values, oldest int64) {
	c.t.Helper()
	want := sim.Select(c.Chain, filters, oldest)
	for _, limit := range []int{1 + len(want)/20, 1000} {
		pager := readertest.PageBack(c.t, c.source, filters.Encode()).Drain(limit, 1<<20)
		if err := pager.Differs(want); err != nil || pager.Oldest != oldest {
			c.t.Errorf("%v backwards by %d ends at checkpoint %d, and should at %d: %v", filters, limit, pager.Oldest, oldest, err)
		}
	}
}

func TestPagesBackwardsEndWithTheFirstWholeCheckpoint(t *testing.T) {
	inEachLayout(t, func(t *testing.T, c *chain) {
		c.wantBack(nil, 0)
		c.twoEpochs()
		c.wantBack(nil, 0)
		must(t, c.Prune(t.Context(), 1))
		c.wantBack(nil, 3)
		c.commit(busy, nil)
		c.db.Do("DELETE FROM transactions WHERE tx_sequence_number = 6")
		c.wantBack(nil, 5)
		c.wantBack(url.Values{"addresses": {bob}}, 5)
	})
}

func TestPagesBackwardsEndWhereATableIsPruned(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		layout       sim.Layout
		table, query string
		oldest       int64
	}{
		{sim.Of2024, "events", "modules=" + sim.Address("3"), 3},
		{sim.Of2024, "events", "", 3},
		{sim.Of2024, "tx_senders", "types=transaction", 3},
		{sim.Of2025, "tx_recipients", "addresses=" + bob, 3},
		{sim.Of2025, "tx_recipients", "senders=" + bob, 0},
		{sim.Of2026, "tx_wrapped_or_deleted_objects", "objects=" + sim.Book, 3},
		{sim.Of2026, "checkpoints", "", 3},
	} {
		t.Run(tc.layout.Name+" "+tc.table, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, pgtest.New(t), tc.layout)
			c.twoEpochs()
			must(t, c.Prune(t.Context(), 1, tc.table))
			filters, _ := url.ParseQuery(tc.query)
			c.wantBack(filters, tc.oldest)
		})
	}
}

func TestPagesBackwardsEndAtWhatTheIndexerLeftOut(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commitWithout()
	c.commitWithout("events", "tx_senders", "tx_recipients", "tx_kinds", "tx_input_objects", "tx_changed_objects")
	c.commitWithout()
	for _, filters := range []url.Values{nil, {"addresses": {bob}}, {"objects": {sim.Book}}, {"modules": {sim.Address("3")}}, {"kinds": {"genesis"}}} {
		c.wantBack(filters, 2)
	}
}

func TestPagesBackwardsCountEveryStretch(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commitWithout()
	c.padThrough(140_000)
	page := func() *readertest.Pager { return readertest.PageBack(t, c.source, "senders=0xb0b").Drain(10, 1<<20) }
	if first, second := page(), page(); len(first.Events) != 2 || first.Reads != 3 || len(second.Events) != 2 || second.Reads != 1 {
		t.Errorf("%d messages took %d reads, and then %d took %d", len(first.Events), first.Reads, len(second.Events), second.Reads)
	}
	c.db.Do("DELETE FROM tx_senders WHERE tx_sequence_number = 69000")
	c.source = iotaindexer.New(c.db.Pool, iotaindexer.Options{})
	if pager := page(); len(pager.Events) > 0 || pager.Oldest != 1 {
		t.Errorf("it went over a gap to checkpoint %d, with %d messages", pager.Oldest, len(pager.Events))
	}
}

func TestPageBackwardsStopsAtAnEventThatWhereCannotJudge(t *testing.T) {
	t.Parallel()
	c := newChain(t, pgtest.New(t), sim.Of2026)
	c.commit(sim.Checkpoint{sim.Trade(bob, 1), sim.Stake(bob)})
	c.db.Do("DELETE FROM packages WHERE package_id = decode($1, 'hex')", sim.Dex[2:])
	pager := readertest.PageBack(t, c.source, "modules=0x3,0xdee9&where.staker_address=0xb0b")
	wantError(t, pager.Page(10, 1<<20), reader.CodeUnavailable, "cannot judge")
	must(t, pager.Differs(sim.Select(c.Chain[1:], nil, 0)))
}

func TestPageBackwardsDoesNotGrowWithTheHistory(t *testing.T) {
	t.Parallel()
	common := int64(20_000)
	if pgtest.Long() {
		common = 500_000
	}
	c := newChain(t, pgtest.Metered(t), sim.Of2026)
	rare := slices.Repeat(sim.Checkpoint{sim.Trade(bob, 1)}, 8)
	c.commit(sim.Checkpoint{sim.Remove(alice, sim.Order)}, rare)
	for range 2 {
		must(t, c.Fill(t.Context(), common, sim.Stake(alice)))
		c.commit(rare)
		must(t, c.EndEpoch(t.Context()))
	}
	c.db.Do("ANALYZE")
	for query, want := range map[string]int{
		"": 100, "senders=0xa11ce": 100, "event_types=0x3": 100, "kinds=programmable": 100, "addresses=0xb0b": 48, "objects=0xb00c": 48, "objects=0x4de4": 1,
		"functions=0xdee9::book::place": 48, "modules=0xdee9::book": 48, "event_types=0xdee9::book::Placed": 48, "senders=0xa11ce,0xb0b&event_types=0xdee9": 48,
	} {
		var took []time.Duration
		for range 5 {
			began := time.Now()
			must(t, readertest.PageBack(t, c.source, query).Page(100, 1<<20))
			took = append(took, time.Since(began))
		}
		pager := readertest.PageBack(t, c.source, query)
		pages := c.db.PagesRead(func() { must(t, pager.Page(100, 1<<20)) })
		t.Logf("%q: %d pages in %v", query, pages, slices.Sorted(slices.Values(took))[len(took)/2])
		if len(pager.Events) != want || pager.Reads != 1 || pages > 2000 {
			t.Errorf("%q found %d messages in %d reads of %d pages", query, len(pager.Events), pager.Reads, pages)
		}
	}
}
