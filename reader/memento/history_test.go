package memento_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/mementosim"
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
		for reads := 0; client.state == reader.More; reads++ {
			held := len(client.Entries)
			must(t, client.read(1<<20, math.MaxInt))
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
	must(t, c.Commit(t.Context(), slices.Repeat(payment, 5), slices.Repeat(payment, 5)))
	c.db.Do(`WITH moved AS (DELETE FROM transactions RETURNING *) INSERT INTO transactions SELECT * FROM moved ORDER BY seq DESC`)
	for _, query := range []string{"", "&accounts=alice"} {
		c.wantAll(c.subscribe("from=oldest"+query).drain(), 0, c.Head)
	}
}

func TestFiltersAgreeLiveAndInHistory(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	tail := c.source.Tail(true)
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
		history := c.subscribe("from=oldest" + queryOf(selection)).drain()
		must(t, history.Differs(want))

		filter, matched := history.reader.Filter(), &client{}
		for _, event := range live.Events {
			hasKey := slices.ContainsFunc(event.Keys, func(key string) bool { _, has := filter.Keys[key]; return has })
			if hasKey && (filter.Match == nil || filter.Match(event)) {
				must(t, matched.apply(event))
			}
		}
		must(t, matched.Differs(want))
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
		c.wantAll(clients[query].drain(), from, c.Head)
	}
}

func TestPrunedHistoryIsAnErrorAndNeverAGap(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxx")
	overtaken, atTheEdge := c.subscribe("from=oldest").drain(), c.subscribe("from=oldest&accounts=bob")
	c.write("xxxxxxxxxxxxx")
	atTheEdge.drain()
	c.write("xxxxxxxx")
	atTheEdge.request["irreversible"] = []string{"1"}
	atTheEdge.resume()
	c.write("xxxxxxxxxxxx")
	must(t, c.Prune(t.Context(), 1018))

	c.wantAll(atTheEdge.resume(), 0, c.Final())
	_, refused := c.open("start_block=1017")
	for _, err := range []error{refused, overtaken.tryDrain(), overtaken.reconnect()} {
		if oldest := wantError(t, err, reader.CodeHistoryUnavailable, "1018").Oldest; oldest != 1018 {
			t.Errorf("oldest is %d", oldest)
		}
	}
	overtaken.wantForks()
	c.wantAll(c.subscribe("from=oldest").drain(), 1018, c.Head)
}

func TestReceiptsPrunedBeforeTransactions(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("xxxxxxxxxxxxxxxxxxxx")
	client := c.subscribe("start_block=1002&accounts=alice")
	c.db.Do("DELETE FROM receipts WHERE block_num < 1005")
	wantError(t, client.tryDrain(), reader.CodeHistoryUnavailable, "1005")
}

func TestQuietChainOutlivesItsHistory(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.write("...")
	head, final := c.subscribe(""), c.subscribe("irreversible=1")
	for _, blocks := range []string{"............x", ".......", ".......", ".......", ".......", "...x.", ".......", "......."} {
		must(t, c.Commit(t.Context(), pattern(blocks)...))
		head.resume()
		final.resume()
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
	wantError(t, client.reconnect(), reader.CodeHistoryUnavailable, "1002")
}

func TestStartBelowADatabaseThatBeginsLater(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	client := c.subscribe("start_block=5").drain()
	c.Head = 1_000_000
	c.write("x")
	wantError(t, client.tryDrain(), reader.CodeHistoryUnavailable, "block 5 ")
}

func TestCursorFromAnotherChain(t *testing.T) {
	t.Parallel()
	first, second := newChain(t), newChain(t)
	second.Time, second.Head = first.Time.Add(-1e12), 990
	first.write("xxxxxxxxxxxx")
	second.write("xxxxxxxxxxxxxxxxxxxxxxxx")
	client := first.subscribe("from=oldest&irreversible=1").drain()
	client.source = second.source
	wantError(t, client.reconnect(), reader.CodeGenerationChanged, "another chain")
}

func TestCursorMovesToADatabaseWithLongerHistory(t *testing.T) {
	t.Parallel()
	short, long := newChain(t), newChain(t)
	long.Time = short.Time
	short.write("xxxxxxxxxxxxxxxxxxxx")
	long.write("xxxxxxxxxxxxxxxxxxxx")
	must(t, short.Prune(t.Context(), 1005))
	client := short.subscribe("from=oldest")
	client.source = long.source
	long.wantAll(client.resume(), 1005, long.Head)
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
	tail := c.source.Tail(true)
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
