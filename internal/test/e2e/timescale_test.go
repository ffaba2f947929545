package e2e

import (
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestDroppedChunksAreNeverCrossedInSilence(t *testing.T) {
	pgtest.NeedTimescale(t)
	t.Parallel()
	// Each table has a retention job of its own, so either may be pruned first.
	for _, pruned := range []string{"transactions", "receipts"} {
		c := newChain(t)
		c.pay(1)
		c.finalise()
		s := c.serve()
		live := follow(s, dialWebSocket, "accounts=alice&from=oldest").holds(c.from(0))
		overtaken := live.held().Cursor
		c.pay(60)
		c.finalise()
		live.holds(c.from(0))
		if c.db.Count("SELECT count(*) FROM drop_chunks($1, older_than => $2::timestamp)", pruned, c.Time.Add(-15*time.Second)) == 0 {
			t.Fatal("no chunk was dropped")
		}
		c.pay(2)
		live.holds(c.from(0))

		oldest := follow(s, dialWebSocket, "accounts=alice&cursor="+overtaken).refused("history_unavailable").Oldest
		follow(s, dialWebSocket, "accounts=alice&from=oldest").holds(c.from(oldest))
		mustRun(t, "doctor", "--source", "memento", "--database-url", c.db.URL)
		mustFail(t, "hypertable", "track", "transactions", "--database-url", c.db.URL)
	}
}
