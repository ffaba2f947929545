package memento_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func (c *chain) pageBack(query string) *readertest.Pager {
	return readertest.PageBack(c.t, c.source, "irreversible=true&"+query)
}

func TestPagesBackwardsAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		c := newChain(t)
		c.source = memento.New(c.db.Pool, memento.Options{HistoryBlocks: 1 + random.Int64N(20), HistoryRows: 1 + random.IntN(30)})
		writer := &sim.Mischief{Writer: c.Writer, Random: random, MostTraces: 5}
		c.write("x" + strings.Repeat(".", int(c.FinalityLag)))
		for range 25 {
			must(t, writer.Step(t.Context()))
		}
		must(t, writer.Settle(t.Context()))
		c.write("xxx")
		many := []string{"dave"}
		for i := range 100 {
			many = append(many, fmt.Sprint("user", i))
		}
		for _, selection := range []sim.Selection{
			{},
			{Accounts: []string{"alice", "nobody"}},
			{Accounts: many},
			{Actions: []string{"eosio:*", "market:buy"}},
			{Accounts: []string{"alice", "bob"}, Actions: []string{"market:*"}},
		} {
			selection.Through = c.Final()
			must(t, c.pageBack(queryOf(selection)).Drain(1+random.IntN(12), 1+random.IntN(20_000)).Differs(sim.Select(c.Chain, selection)))
		}
		const where = "actions=eosio.token:transfer&where.to=bob,carol"
		must(t, c.pageBack(where).Drain(1+random.IntN(4), 1<<20).Differs(c.subscribe("irreversible=1&from=oldest&"+where).Drain().Entries))
	})
}

func TestPagesBackwardsStopAtTheTableThatIsPrunedFurther(t *testing.T) {
	t.Parallel()
	for table, unfiltered := range map[string]int64{"receipts": 1000, "transactions": 1005} {
		c := newChain(t)
		c.write(strings.Repeat("x", 20))
		c.db.Do("DELETE FROM " + table + " WHERE block_num < 1005")
		for query, oldest := range map[string]int64{"": unfiltered, "accounts=bob": 1005, "actions=eosio.token:*": 1005} {
			pager := c.pageBack(query).Drain(3, 1<<20)
			if err := pager.Differs(sim.Select(c.Chain, sim.Selection{From: oldest, Through: c.Final()})); err != nil || pager.Oldest != oldest {
				t.Errorf("with %s pruned, %q ends at %d: %v", table, query, pager.Oldest, err)
			}
		}
	}
}

func TestPagesBackwardsKeepTheirConfirmations(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	if pager := c.pageBack("confirmations=10").Drain(1, 1); len(pager.Events) > 0 {
		t.Errorf("an empty database has %s", pager.Events[0].JSON)
	}
	must(t, c.Commit(t.Context(), slices.Repeat([]sim.Block{payment}, 20)...))
	pager, confirmed := c.pageBack("confirmations=10"), c.Head-10
	must(t, pager.Page(1, 1<<20))
	c.fork(c.Head - 4)
	must(t, pager.Drain(1, 1<<20).Differs(sim.Select(c.Chain, sim.Selection{Through: confirmed})))
}

func TestPageBackwardsDoesNotGrowWithTheHistory(t *testing.T) {
	t.Parallel()
	traces := 150_000
	if pgtest.Long() {
		traces = 1_000_000
	}
	c := newChainIn(t, pgtest.Metered(t))
	c.db.Do(fmt.Sprintf(`
		INSERT INTO transactions SELECT n, 1 + n / 3, timestamp '2020-01-01' + n / 3 * interval '0.5s', n, '{}' FROM generate_series(1, %d) n;
		INSERT INTO receipts SELECT seq, block_num, block_time, 'game', 'play', CASE seq %% (%[1]d / 50) WHEN 1 THEN 'rare' ELSE 'game' END, seq FROM transactions`, traces))
	c.Head = int64(traces)
	c.write("x")
	for _, isAnalysed := range []bool{false, true} {
		if isAnalysed {
			c.db.Do("VACUUM ANALYZE")
		}
		for query, want := range map[string]int{
			"": 100, "accounts=game": 100, "actions=game:play": 100, "accounts=rare": 50, "accounts=rare,nobody&actions=game:*": 50, "accounts=nobody": 0,
		} {
			// From its sixth use, a statement may get a plan that ignores its values.
			var took []time.Duration
			for range 9 {
				began := time.Now()
				must(t, c.pageBack(query).Page(100, 1<<20))
				took = append(took, time.Since(began))
			}
			pager := c.pageBack(query)
			pages := c.db.PagesRead(func() { must(t, pager.Page(100, 1<<20)) })
			t.Logf("%q: %d pages in %v", query, pages, slices.Sorted(slices.Values(took))[len(took)/2])
			if len(pager.Events) != want || pager.Reads != 1 || pages > 1000 {
				t.Errorf("%q found %d traces in %d reads of %d pages", query, len(pager.Events), pager.Reads, pages)
			}
		}
	}
}
