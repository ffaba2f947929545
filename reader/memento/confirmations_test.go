package memento_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
)

func (c *chain) wantAtTip(holder *client, from, through int64) {
	c.t.Helper()
	c.wantAll(holder, from, through)
	if holder.State != driver.AtTip || holder.Complete > through {
		c.t.Errorf("%v is in state %d and complete through %d, with blocks through %d", holder.Request, holder.State, holder.Complete, through)
	}
}

func TestBlockComesOnceItIsFinalAndConfirmed(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.FinalityLag = 3
	c.write(strings.Repeat("x", 12))
	for _, confirmations := range []int64{0, 2, 3, 4, 9} {
		confirmed := func() int64 { return min(c.Final(), c.Head-confirmations) }
		query, first := fmt.Sprint("confirmations=", confirmations), confirmed()+1
		now, oldest, filtered := c.subscribe(query), c.subscribe(query+"&from=oldest"), c.subscribe(query+"&start_block=1001&accounts=bob")
		tail := c.source.(driver.Confirmer).ConfirmedTail(confirmations)
		batch, err := tail.Start(t.Context())
		must(t, err)
		var live []*driver.Event
		for block := range strings.SplitSeq("xx.x..xx", "") {
			c.write(block)
			c.wantAtTip(now.Drain(), first, confirmed())
			c.wantAtTip(oldest.Resume(), 0, confirmed())
			c.wantAtTip(filtered.Drain(), 1001, confirmed())

			batch, err = tail.Read(t.Context(), batch.End, 1<<20)
			must(t, err)
			live = append(live, batch.Events...)
			must(t, filtered.Pick(live).Differs(now.Entries))
			if batch.State != driver.AtTip || batch.End.Place != now.At.Place || batch.End.Branch != now.At.Branch || now.Complete != confirmed() {
				t.Fatalf("with %s at head %d, the tail ends at %+v and a subscriber at %+v", query, c.Head, batch.End, now.At)
			}
		}
	}
}

func TestCursorPastTheConfirmedBlockWaitsAsAtTheTip(t *testing.T) {
	t.Parallel()
	for _, earlier := range []string{"irreversible=true", "accounts=bob", ""} {
		c := newChain(t)
		c.FinalityLag = 2
		c.write("xxxxxxxx")
		client := c.subscribe("from=oldest&" + earlier).Drain()
		held := client.At.Block
		client.Request["confirmations"] = []string{"5"}
		must(t, client.Reconnect())
		for range 8 {
			c.wantAtTip(client, 0, max(held, c.Head-5))
			c.write("x")
			client.Drain()
		}
	}
}

func TestOrphanedCursorIsRefusedWithConfirmations(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.FinalityLag = 2
	c.write("xxxxxxxx")
	client := c.subscribe("from=oldest").Drain()
	c.fork(c.Head)
	c.write("xx")
	client.Request["confirmations"] = []string{"5"}
	client.Resume()
	c.write("x")
	wantError(t, client.TryDrain(), reader.CodeBadRequest, "orphaned")
}

func TestConfirmedStreamsFollowAnyWriter(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		c := newChain(t)
		c.FinalityLag = 2 + random.Int64N(5)
		confirmations := c.FinalityLag - 1 + random.Int64N(8)
		writer := &sim.Mischief{Writer: c.Writer, Random: random, MostTraces: 2}
		selections, clients := []sim.Selection{{}, {Accounts: []string{"alice"}}}, []*client{}
		for _, selection := range selections {
			clients = append(clients, c.subscribe(fmt.Sprintf("from=oldest&confirmations=%d%s", confirmations, queryOf(selection))))
		}
		c.write("x" + strings.Repeat(".", int(c.FinalityLag)))
		for range 100 {
			must(t, writer.Step(t.Context()))
			client := clients[random.IntN(len(clients))]
			before := client.At.Block
			must(t, client.Read(1+random.IntN(20_000), random.IntN(8)))
			if at := client.At.Block; at > max(before, min(c.Final(), c.Head-confirmations)) {
				t.Fatalf("it went on to %d, with head %d and final %d", at, c.Head, c.Final())
			}
		}
		must(t, writer.Settle(t.Context()))
		must(t, c.Commit(t.Context(), make([]sim.Block, confirmations)...))
		for i, client := range clients {
			selections[i].Through = c.Head
			must(t, client.Drain().Differs(sim.Select(c.Chain, selections[i])))
			client.WantForks()
		}
	})
}

func TestTracePrunedWhileItWaitsForConfirmationsIsNoGap(t *testing.T) {
	t.Parallel()
	for _, history := range []string{"x" + strings.Repeat(".", 200), "..."} {
		c := newChain(t)
		c.FinalityLag = 1
		client := c.subscribe("confirmations=20")
		must(t, c.Commit(t.Context(), pattern(history)...))
		client.Drain()
		c.write("x..x..")
		c.wantAtTip(client.Drain(), 0, c.Head-20)
		// The log would tell of the loss.
		c.db.Do("DELETE FROM event_log")
		must(t, c.Prune(t.Context(), c.Head-3))
		wantError(t, client.TryDrain(), reader.CodeHistoryUnavailable, fmt.Sprint(c.Head-2))
	}
}

func TestQuietChainOutlivesItsHistoryWithConfirmations(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("...")
	client := c.subscribe("confirmations=12")
	for _, blocks := range []string{"............x", ".......", ".......", ".......", ".......", "...x.", ".......", "......."} {
		must(t, c.Commit(t.Context(), pattern(blocks)...))
		must(t, c.Prune(t.Context(), client.Resume().At.Block))
	}
	c.wantAtTip(client, 0, c.Head-12)
}

func TestTakeoverDoesNotMakeEmptyBlocksLookPruned(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.FinalityLag = 1
	c.write("xxx")
	client := c.subscribe("from=oldest&confirmations=10").Drain()
	c.write(".")
	finish, err := c.BeginTakeover(t.Context(), pattern("xxxxxxxxxxxx")...)
	must(t, err)
	client.Drain()
	must(t, finish(t.Context()))
	c.wantAtTip(client.Drain(), 0, c.Head-10)
}

func TestConfirmationsAreCheckedAndStored(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	for _, bad := range []string{"10001", "-1", "", "1,2", "1&confirmations=2", "0&irreversible=false", "3&irreversible=0"} {
		_, err := c.open("confirmations=" + bad)
		wantError(t, err, reader.CodeBadRequest, "confirmations")
	}
	parse := func(request reader.Request) driver.Query {
		query, err := readertest.Parse(c.source, request)
		must(t, err)
		return query
	}
	typed := parse(reader.Request{"accounts": {"Bob"}, "where.memo": {`"a,b"`}, "confirmations": {"010000"}, "irreversible": {"1"}}).Lists()
	stored := parse(reader.Request(typed.Values()))
	if stored.IsReversible() || stored.Confirmations != 10_000 || stored.Lists().String() != typed.String() || stored.Lists()["where.memo"][0] != "a,b" {
		t.Errorf("%s came back as %+v", typed, stored)
	}
	if none := parse(reader.Request{"confirmations": {"0"}}); none.IsReversible() || len(none.Lists()) > 0 {
		t.Errorf("confirmations=0 is %+v", none)
	}
}
