package graphql_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/mr-tron/base58"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestStockClientsRunTheSubscriptionsOfIOTAsOwnServer(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"graphql", "legacyGraphql"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			chain := harness.NewStakingChain(t)
			s := chain.ServeInProcess(harness.Options{})
			url := "ws://" + s.Address + "/subscriptions"
			events := harness.StockClient(t, client, url, object{
				"query": `subscription { events(filter: {emittingModule: "0x3"}) { ... on Event { bcs timestamp type { repr } } ... on Lagged { count } } }`,
			})
			s.AwaitMetric(1, "pgfeed_subscribers", `tier="buffer"`)
			transactions := harness.StockClient(t, client, url, object{"query": fmt.Sprintf(
				`subscription { transactions(startAfter: %q) { __typename ... on TransactionBlock { digest effects { checkpoint { sequenceNumber } } } ... on Lagged { count } } }`,
				base58.Encode(chain.Chain[0].Digest))})
			chain.Stake()

			for _, transaction := range chain.Chain[1:] {
				want := fmt.Sprintf(`{"__typename":"TransactionBlock","digest":%q,"effects":{"checkpoint":{"sequenceNumber":%d}}}`,
					base58.Encode(transaction.Digest), transaction.Checkpoint)
				if got := transactions.Result(t, "data.transactions").Raw; got != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
			staked, event := chain.Chain[3], events.Result(t, "data.events")
			if event.Get("bcs").Str != base64.StdEncoding.EncodeToString(staked.Events[0].BCS) || event.Get("type.repr").Str != staked.Events[0].Type || !event.Get("timestamp").Time().Equal(staked.Time) {
				t.Errorf("got %s", event)
			}

			must(t, events.Send(object{"query": `subscription { events(startAfter: "unknown") { __typename } }`}))
			if refusal := events.Expect(t, "error").Value; !bytes.Contains(refusal, []byte(`"code":"bad_request"`)) {
				t.Errorf("got %s", refusal)
			}
		})
	}
}

func TestStockGraphQLClientThatStallsLosesNothing(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	s := chain.ServeInProcess(harness.Options{Hub: fanout.Options{BufferBytes: 512 << 10}})
	client := harness.StockClient(t, "graphql", "ws://"+s.Base()+"/graphql", chain.AfterFirst("digest bcs"))
	client.Digests(t, chain.Chain[1:])
	quick := harness.Follow(s, harness.DialWebSocket, "from=oldest")
	s.AwaitMetric(2, "pgfeed_subscribers", `tier="buffer"`)
	must(t, client.Send(object{"call": "pause"}))
	client.Expect(t, "pause")

	// Far more than the sockets and the server's buffer hold.
	large := iotasim.Pay(iotasim.Users[0], iotasim.Users[1])
	large.BCS = bytes.Repeat([]byte("large"), 12_000)
	for range 80 {
		chain.AddCheckpoints(iotasim.Checkpoint{large, large})
	}
	quick.AwaitEntries(iotasim.Select(chain.Chain, nil, 0))

	read := s.Metric("pgfeed_events_read_total", `kind="catch_up"`)
	must(t, client.Send(object{"call": "resume"}))
	client.Expect(t, "resume")
	chain.Stake()
	client.Digests(t, chain.Chain[2:])
	if s.Metric("pgfeed_events_read_total", `kind="catch_up"`) == read {
		t.Error("the client never fell back")
	}
}

func TestStockGraphQLClientGetsWhatItIncludes(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.ServeInProcess(harness.Options{})
	j.DB.Do(`SET LOCAL pgfeed.context = '{"user":7}'; INSERT INTO jobs VALUES (1, 'a'); UPDATE jobs SET body = 'b'`)
	j.DB.Do("ALTER TABLE jobs DROP body; DELETE FROM jobs")
	j.DB.Do("TRUNCATE jobs")
	client := harness.StockClient(t, "graphql", "ws://"+s.Base()+"/graphql", object{"query": `subscription {
		stream(from: OLDEST, include: [OLD, CONTEXT, COMMITS, SCHEMA, RESETS]) {
			... on Change { op tx old context } ... on Commit { tx } ... on SchemaChange { columns { name type } } ... on Reset { table }
		} }`})
	for _, want := range []string{
		`{"op":"INSERT","tx":1,"old":null,"context":{"user":7}}`,
		`{"op":"UPDATE","tx":1,"old":{"id":1,"body":"a"},"context":{"user":7}}`,
		`{"tx":1}`,
		`{"columns":[{"name":"id","type":"integer"}]}`,
		`{"op":"DELETE","tx":3,"old":{"id":1},"context":null}`,
		`{"tx":3}`,
		`{"table":"public.jobs"}`,
	} {
		got := "{}"
		for got == "{}" {
			got = client.Result(t, "data.stream").Raw
		}
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestToolsFetchEachSourcesOwnSchema(t *testing.T) {
	t.Parallel()
	for own, s := range map[string]*harness.Server{"type Trace": harness.NewChain(t).ServeInProcess(harness.Options{}), "type TransactionBlock": harness.NewStakingChain(t).ServeInProcess(harness.Options{})} {
		printed := gjson.ParseBytes(harness.StockClient(t, "introspection", "http://"+s.Base()+"/graphql").Expect(t, "schema").Value).Str
		for _, definition := range []string{"type Trace", "type TransactionBlock", "type Change"} {
			if strings.Contains(printed, definition) != (definition == own) {
				t.Errorf("the schema with %s is wrong about %s:\n%s", own, definition, printed)
			}
		}
	}
}
