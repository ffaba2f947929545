package memento_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func TestHugeBlockAndAMillionEmptyOnesTakeFewReads(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.source = memento.New(c.db.Pool, memento.Options{HistoryBlocks: 10, HistoryRows: 20, LogRows: 20})
	must(t, c.Commit(t.Context(), slices.Repeat(payment, 100)))
	c.Head += 1_000_000
	c.write("x.x")
	for _, query := range []string{"", "&accounts=alice", "&actions=eosio.token:*"} {
		client := c.subscribe("start_block=1000" + query)
		for reads := 0; client.State == driver.More; reads++ {
			held := len(client.Entries)
			must(t, client.Read(1<<20, math.MaxInt))
			if reads > 8 || len(client.Entries)-held > 20 {
				t.Fatalf("%q: read %d brought %d traces", query, reads, len(client.Entries)-held)
			}
		}
		c.wantAll(client, 0, c.Head)
	}
}

func TestHistoryComesInSeqOrderHoweverItIsStored(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	// A block must not fit in one read, which sorts what it has taken.
	must(t, c.Commit(t.Context(), slices.Repeat(payment, 100), slices.Repeat(payment, 100)))
	c.db.Do(`WITH moved AS (DELETE FROM transactions RETURNING *) INSERT INTO transactions SELECT * FROM moved ORDER BY seq DESC`)
	for _, query := range []string{"", "&accounts=alice"} {
		client := c.subscribe("from=oldest" + query)
		must(t, client.Read(1, 1))
		c.wantAll(client.Drain(), 0, c.Head)
	}
}

func TestFiltersAgreeLiveAndInHistory(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	tail := readertest.Tail(c.source, true)
	start, err := tail.Start(t.Context())
	must(t, err)
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		must(t, c.Commit(t.Context(), sim.RandomBlock(random, 6)))
	}
	live, err := tail.Read(t.Context(), start.End, 1<<30)
	must(t, err)

	many := []string{"dave"}
	for i := range 100 {
		many = append(many, fmt.Sprint("user", i))
	}
	for _, selection := range []sim.Selection{
		{Accounts: []string{"alice", "bob"}},
		{Accounts: many},
		{Actions: []string{"eosio:*", "market:buy", "eosio.token:issue"}},
		{Accounts: []string{"alice"}, Actions: []string{"market:buy"}},
		{Accounts: []string{"market", "bob"}, Actions: []string{"eosio.token:*"}},
	} {
		selection.Through = c.Head
		want := sim.Select(c.Chain, selection)
		if len(want) == 0 || len(want) == len(c.Chain) {
			t.Fatalf("%v selects %d traces, which shows nothing", selection, len(want))
		}
		history := c.subscribe("from=oldest" + queryOf(selection)).Drain()
		must(t, history.Differs(want))
		must(t, history.Pick(live.Events).Differs(want))
	}
}

func queryOf(s sim.Selection) (query string) {
	if s.Accounts != nil {
		query += "&accounts=" + strings.Join(s.Accounts, ",")
	}
	if s.Actions != nil {
		query += "&actions=" + strings.Join(s.Actions, ",")
	}
	return query
}

func TestStarts(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxxxxxxxxxx")
	starts := map[string]int64{
		"": 1020, "from=now": 1020, "irreversible=true": 1012, "from=oldest": 1000,
		"start_block=1000": 1000, "start_block=1005": 1005, "start_block=1017": 1017, "start_block=1020": 1020,
	}
	clients := map[string]*client{}
	for query := range starts {
		clients[query] = c.subscribe(query)
	}
	c.write("xxx........")
	for query, from := range starts {
		t.Log(query)
		c.wantAll(clients[query].Drain(), from, c.Head)
	}
}

func TestPrunedHistoryIsAnErrorAndNeverAGap(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxx")
	overtaken, atTheEdge := c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&accounts=bob")
	c.write("xxxxxxxxxxxxx")
	atTheEdge.Drain()
	c.write("xxxxxxxx")
	atTheEdge.Request["irreversible"] = []string{"1"}
	atTheEdge.Resume()
	c.write("xxxxxxxxxxxx")
	must(t, c.Prune(t.Context(), 1018))

	c.wantAll(atTheEdge.Resume(), 0, c.Final())
	_, refused := c.open("start_block=1017")
	for _, err := range []error{refused, overtaken.TryDrain(), overtaken.Reconnect()} {
		if oldest := wantError(t, err, reader.CodeHistoryUnavailable, "1018").Oldest; oldest != 1018 {
			t.Errorf("oldest is %d", oldest)
		}
	}
	overtaken.WantForks()
	c.wantAll(c.subscribe("from=oldest").Drain(), 1018, c.Head)
}

func TestReceiptsPrunedBeforeTransactions(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxxxxxxxxxx")
	client := c.subscribe("start_block=1002&accounts=alice")
	c.db.Do("DELETE FROM receipts WHERE block_num < 1005")
	wantError(t, client.TryDrain(), reader.CodeHistoryUnavailable, "1005")
}

func TestQuietChainOutlivesItsHistory(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("...")
	head, final := c.subscribe(""), c.subscribe("irreversible=1")
	for _, blocks := range []string{"............x", ".......", ".......", ".......", ".......", "...x.", ".......", "......."} {
		must(t, c.Commit(t.Context(), pattern(blocks)...))
		head.Resume()
		final.Resume()
		must(t, c.Prune(t.Context(), c.Final()))
	}
	c.wantAll(head, 0, c.Head)
	c.wantAll(final, 0, c.Head)
}

func TestCursorFromAnEmptyDatabaseNoticesPruning(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	client := c.subscribe("")
	c.write("xxxxxxxxxxxx")
	must(t, c.Prune(t.Context(), 1002))
	wantError(t, client.Reconnect(), reader.CodeHistoryUnavailable, "1002")
}

func TestStartBelowADatabaseThatBeginsLater(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	client := c.subscribe("start_block=5").Drain()
	c.Head = 1_000_000
	c.write("x")
	wantError(t, client.TryDrain(), reader.CodeHistoryUnavailable, "block 5 ")
}

func TestCursorFromAnotherChain(t *testing.T) {
	t.Parallel()
	first, second := newChain(t), newChain(t)
	second.Time, second.Head = first.Time.Add(-1e12), 990
	first.write("xxxxxxxxxxxx")
	second.write("xxxxxxxxxxxxxxxxxxxxxxxx")
	client := first.subscribe("from=oldest&irreversible=1").Drain()
	client.Source = second.source
	wantError(t, client.Reconnect(), reader.CodeGenerationChanged, "another chain")
}

func TestCursorMovesToADatabaseWithLongerHistory(t *testing.T) {
	t.Parallel()
	short, long := newChain(t), newChain(t)
	long.Time = short.Time
	short.write("xxxxxxxxxxxxxxxxxxxx")
	long.write("xxxxxxxxxxxxxxxxxxxx")
	must(t, short.Prune(t.Context(), 1005))
	client := short.subscribe("from=oldest")
	client.Source = long.source
	long.wantAll(client.Resume(), 1005, long.Head)
}

func TestOddlyStoredTracesAreDelivered(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("[", 2_000_000) + strings.Repeat("]", 2_000_000)
	cases := []struct {
		stored, data string
		malformed    bool
	}{
		{"{\"memo\":\"caf\xe9\"}", "{\"memo\":\"caf\uFFFD\"}", false},
		{"{\r\n\"b\": 1.0, \"a\": \"\\u0000\"\n}", `{  "b": 1.0, "a": "\u0000" }`, false},
		{`{"trace": "cut`, `"{\"trace\": \"cut"`, true},
		{``, `""`, true},
		{deep, `"` + deep + `"`, true},
	}
	c := newChain(t)
	tail := readertest.Tail(c.source, true)
	batch, err := tail.Start(t.Context())
	must(t, err)
	for _, tc := range cases {
		trace := sim.Call("game", "play", "alice")
		trace.Stored = append([]byte{}, tc.stored...)
		must(t, c.Commit(t.Context(), sim.Block{trace}))
		batch, err = tail.Read(t.Context(), batch.End, 1<<20)
		must(t, err)
		event := batch.Events[0]
		if string(event.Data) != tc.data || event.Value.(*memento.Trace).Malformed != tc.malformed {
			t.Errorf("%.40q arrived as %.200s", tc.stored, event.JSON)
		}
		if tc.malformed && !slices.Contains(event.Keys, "alice") {
			t.Errorf("%.40q would not reach alice: its keys are %v", tc.stored, event.Keys)
		}
	}
}

func TestReadsDoNotGrowWithTheHistory(t *testing.T) {
	t.Parallel()
	c := newChainIn(t, pgtest.Metered(t))
	c.db.Do(`INSERT INTO transactions SELECT n, 1 + n / 200, timestamp '2020-01-01' + n / 200 * interval '1s', n, '{}' FROM generate_series(1, 150000) n;
		INSERT INTO receipts SELECT seq, block_num, block_time, 'game', 'play', 'game', seq FROM transactions`)
	c.write("xxxxxxxxxxxx")
	for _, analysed := range []bool{false, true} {
		if analysed {
			c.db.Do("VACUUM ANALYZE")
		}
		for _, query := range []string{"from=now", "irreversible=1", "accounts=bob", "accounts=bob&irreversible=1"} {
			// From its sixth use, a statement may get a plan that ignores its values.
			client := c.subscribe(query)
			for range 8 {
				c.write("x")
				client.Drain()
			}
			c.write("x")
			if pages := c.db.PagesRead(func() { client.Drain().Resume() }); pages > 300 {
				t.Errorf("%s read %d pages for one block", query, pages)
			}
		}
	}
}

func TestWideRowsAfterNarrowOnesAreReadOnce(t *testing.T) {
	t.Parallel()
	const wide, width = 40, 500_000
	c := newChain(t)
	c.write("x")
	pool, received := c.db.Counted()
	c.source = memento.New(pool, memento.Options{})
	live := c.subscribe("from=oldest").Drain()
	large := sim.Call("game", "play", "bob")
	large.Stored = fmt.Appendf(nil, `{"memo":"%s"}`, strings.Repeat("w", width))
	must(t, c.Commit(t.Context(), slices.Repeat(payment, 300), slices.Repeat(sim.Block{large}, wide)))

	for name, client := range map[string]*client{"live": live, "filtered": c.subscribe("from=oldest&accounts=bob")} {
		received.Store(0)
		if got := len(client.Drain().Entries); got != len(c.Chain) {
			t.Errorf("%s got %d traces of %d", name, got, len(c.Chain))
		}
		readertest.WantReadOnce(t, name, received.Load(), wide*width)
	}
}

func TestFilteredHistoryIsWholeWhereItTurnsDenseAndSparse(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.source = memento.New(c.db.Pool, memento.Options{HistoryRows: 5, LogRows: 5})
	others := sim.Block{sim.Transfer("carol", "dave", "1.00000000 WAX", "")}
	for _, gap := range []int{0, 1, 100, 2, 0, 300, 1} {
		for range 12 {
			must(t, c.Commit(t.Context(), slices.Concat(payment, slices.Repeat(others, gap%10))))
		}
		must(t, c.Commit(t.Context(), slices.Repeat(others, gap)))
	}
	want := sim.Selection{Accounts: []string{"alice", "bob"}, Through: c.Head}
	must(t, c.subscribe("from=oldest"+queryOf(want)).Drain().Differs(sim.Select(c.Chain, want)))
}

// Each table has a retention job of its own, and a receipt without its trace must not use up a read's rows.
func TestReceiptsThatOutliveTheirTracesHideNothing(t *testing.T) {
	t.Parallel()
	for _, gone := range []string{"block_num < 1010", "block_num BETWEEN 1001 AND 1009"} {
		c := newChain(t)
		c.source = memento.New(c.db.Pool, memento.Options{HistoryRows: 3})
		c.write(strings.Repeat("x", 30))
		c.db.Do("DELETE FROM transactions WHERE " + gone)
		want := c.subscribe("from=oldest").Drain().Entries
		must(t, c.subscribe("accounts=bob&from=oldest").Drain().Differs(want))
	}
}
