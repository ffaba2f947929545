package streams_test

import (
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestDroppedChunksAreNeverCrossedInSilence(t *testing.T) {
	pgtest.NeedTimescale(t)
	t.Parallel()
	// Each table has a retention job of its own, so either may be pruned first.
	for _, pruned := range []string{"transactions", "receipts"} {
		c := harness.NewChain(t)
		c.Pay(1)
		c.Finalise()
		s := c.Serve()
		live := harness.Follow(s, harness.DialWebSocket, "accounts=alice&from=oldest").AwaitEntries(c.From(0))
		overtaken := live.Held().Cursor
		c.Pay(60)
		c.Finalise()
		live.AwaitEntries(c.From(0))
		if c.DB.Count("SELECT count(*) FROM drop_chunks($1, older_than => $2::timestamp)", pruned, c.Time.Add(-15*time.Second)) == 0 {
			t.Fatal("no chunk was dropped")
		}
		c.Pay(2)
		live.AwaitEntries(c.From(0))

		oldest := harness.Follow(s, harness.DialWebSocket, "accounts=alice&cursor="+overtaken).AwaitRefusal("history_unavailable").Oldest
		harness.Follow(s, harness.DialWebSocket, "accounts=alice&from=oldest").AwaitEntries(c.From(oldest))
		harness.MustRun(t, "doctor", "--source", "memento", "--database-url", c.DB.URL)
		harness.MustFail(t, "hypertable", "track", "transactions", "--database-url", c.DB.URL)
	}
}
