package manual_test

import (
	"strings"
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// chainWithFalseDeposits has four real deposits, and a false one of 66 WAX for each check that the worker makes.
func chainWithFalseDeposits(t *testing.T) *harness.MementoChain {
	c := harness.NewChain(t)
	deposit := func(quantity string) sim.Trace { return sim.Transfer("alice", "exchange", quantity, "customer 7") }
	two, counterfeit, forwarded := deposit("2.0 WAX"), deposit("66.0 WAX"), sim.Transfer("alice", "bob", "66.0 WAX", "")
	two.Actions = append(two.Actions, deposit("3.0 WAX").Actions...)
	for i := range counterfeit.Actions {
		counterfeit.Actions[i].Contract = "fake.token"
	}
	counterfeit.Actions = append(counterfeit.Actions, sim.Transfer("exchange", "alice", "66.0 WAX", "").Actions...)
	forwarded.Actions = append(forwarded.Actions, forwarded.Actions[0])
	forwarded.Actions[3].Receiver = "exchange"
	zeroInMemo := deposit("4.0 WAX")
	for i, action := range zeroInMemo.Actions {
		zeroInMemo.Actions[i].Data = edited(t, action.Data, "customer 7", `\u0000`)
	}
	must(t, c.Commit(t.Context(), sim.Block{deposit("1.0 WAX"), two, counterfeit, forwarded, zeroInMemo}, sim.Block{deposit("66.0 WAX")}))
	c.ForkAt(c.Head)
	c.Finalise()
	return c
}

func TestDepositExampleCreditsEachRealDepositOnce(t *testing.T) {
	followGoGuide(t, "deposits", func(t *testing.T, g *guide) {
		g.sql("tables.sql")
		g.save("main.go")
		g.run("build.sh")
		metrics := harness.FreeAddress(t)
		g.env = append(g.env, "PGFEED_METRICS_LISTEN="+metrics)
		acked := func() float64 {
			count, err := launch.Metric(t.Context(), metrics, "pgfeed_queue_acked_total")
			must(t, err)
			return count
		}
		// Each round makes the queue anew, so that every item comes again.
		round := func(items float64) (worker *launch.Process) {
			t.Helper()
			want := acked() + items
			g.run("queue.sh")
			worker = g.start("deposits.sh")
			eventually(t, "the items are acked", func() bool { return acked() >= want })
			interrupt(worker)
			g.run("delete.sh")
			return worker
		}

		demo := g.serve("demo.sh")
		for _, isFirst := range []bool{true, false} {
			if printed := round(50).Output(); strings.Contains(printed, `credited 471.55000000 WAX to "invoice 8917"`) != isFirst {
				t.Errorf("the worker printed:\n%s", printed)
			}
			g.prints("balance.sh", "balance.out")
		}
		interrupt(demo)

		g.psql("TRUNCATE deposits")
		g.serve("serve.sh", "postgres:///memento", "'"+chainWithFalseDeposits(t).DB.URL+"'")
		round(5)
		round(5)
		const want = "1.0 WAX, 2.0 WAX, 3.0 WAX, 4.0 WAX\n"
		if credited := g.psql("SELECT string_agg(amount || ' ' || symbol, ', ' ORDER BY action) FROM deposits"); credited != want {
			t.Errorf("it credited %s", credited)
		}
	})
}
