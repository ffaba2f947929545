package streams_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// meteredChain counts, in Postgres itself, what one role asks of it.
type meteredChain struct {
	*harness.MementoChain
	reader *pgtest.Database
}

func newMeteredChain(t *testing.T) meteredChain {
	db := pgtest.Metered(t)
	c := harness.NewChainIn(t, db)
	return meteredChain{MementoChain: c, reader: db.As("SELECT ON ALL TABLES IN SCHEMA public")}
}

func (s meteredChain) reset() { s.DB.Do("SELECT pg_stat_statements_reset()") }

func (s meteredChain) queries() int64 {
	return s.DB.Count(`SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
		WHERE userid = to_regrole($1) AND query ~ 'transactions|receipts|event_log|sync'`, s.reader.Config().ConnConfig.User)
}

func TestQueriesDoNotGrowWithSubscribers(t *testing.T) {
	t.Parallel()
	c := newMeteredChain(t)
	c.Pay(12)
	// The long interval takes the safety net's reads out of the count.
	s := harness.Serve(t, "memento", c.reader.URL, "--wake", "notify", "--poll-interval", "1h")

	const blocks = 10
	c.reset()
	c.Pay(blocks)
	// A scrape asks for the status, so it comes after the count.
	idle := c.queries()
	s.AwaitMetric(blocks, "pgfeed_notifications_total")
	if read := s.Metric("pgfeed_query_seconds_count"); idle != 0 || read != 0 {
		t.Errorf("with no subscribers there were %d queries and %v reads", idle, read)
	}

	var head, final []*harness.Socket
	queriesFor := func(subscribers int) int64 {
		for i := len(head); i < subscribers; i++ {
			head = append(head, s.Socket(fmt.Sprintf("/stream?accounts=bob,user%d", i)))
			head[i].Expect("subscribed")
			if i%10 == 0 {
				final = append(final, s.Socket("/stream?irreversible=true"))
				final[i/10].Expect("subscribed")
			}
		}
		s.AwaitMetric(float64(len(head)+len(final)), "pgfeed_subscribers", `tier="buffer"`)
		c.reset()
		for range blocks {
			c.Pay(1)
			for _, client := range slices.Concat(head, final) {
				client.Expect("trace")
			}
		}
		return c.queries()
	}
	one, thousand := queriesFor(1), queriesFor(1000)
	t.Logf("%d blocks took %d queries for one subscriber of each tail, and %d for 1,100", blocks, one, thousand)
	// A pass that the last newcomer asked for may still be under way: a few statements for each tail.
	if one == 0 || thousand > one+8 {
		t.Fail()
	}

	for _, client := range append(head, final...) {
		_ = client.CloseNow()
	}
	s.AwaitMetric(0, "pgfeed_places_taken")
	s.AwaitMetric(0, "pgfeed_buffer_bytes")
	c.reset()
	c.Pay(blocks)
	must(t, s.End(syscall.SIGTERM))
	if queries := c.queries(); queries != 0 {
		t.Errorf("after the last subscriber left there were %d queries", queries)
	}
}
