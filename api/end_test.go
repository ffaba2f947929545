package api_test

import (
	"fmt"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestForkJustAfterTheEndIsNotSent(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(3)
	s, end := c.ServeInProcess(harness.Options{}), c.Head-1
	held := harness.ReadToEnd(t, harness.DialWebSocket(pgtest.Context(t), s.Base(), harness.ParseQuery(t, fmt.Sprint("from=oldest&end_at=", end))), func(m ledger.Message) {
		if m.Type == "trace" && m.BlockNum == end {
			c.ForkAt(end + 1)
			c.Pay(2)
			c.Finalise()
		}
	})
	if len(held.Forks) > 0 {
		t.Errorf("a stream that ends at %d had the forks %v", end, held.Forks)
	}
}

func TestStreamEndsOnceItsEndIsFinalAndResumesWithoutAGap(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.FinalityLag = 4
	c.Pay(6)
	s := c.ServeInProcess(harness.Options{})
	for _, transport := range harness.Transports {
		dial, end := transport.Prepare(t), c.Head-1
		hasForked := false
		held := harness.ReadToEnd(t, dial(pgtest.Context(t), s.Base(), harness.ParseQuery(t, fmt.Sprint("accounts=alice&start_block=1001&end_at=", end))), func(m ledger.Message) {
			// What has been delivered so far is undone, and only blocks that do not match make the end final.
			if m.BlockNum == end && !hasForked {
				hasForked = true
				c.ForkAt(end)
				c.Pay(2)
				c.Finalise()
				c.Pay(2)
			}
		})
		all := c.From(1001)
		if err := held.Differs(sim.Select(c.Chain, sim.Selection{From: 1001, Through: end})); err != nil {
			t.Fatalf("%s: %v", transport.Name, err)
		}
		harness.Follow(s, harness.DialWebSocket, "accounts=alice&cursor="+held.Cursor).AwaitEntries(all[len(held.Entries):])
	}
}
