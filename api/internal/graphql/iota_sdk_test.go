package graphql_test

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// These select what IOTA's Rust SDK does. Its library may send a filter's unset fields as null.
const (
	sdkTransactions = `subscription TransactionsSubscription($startAfter: String, $filter: SubscriptionTransactionFilter) {
		transactions(startAfter: $startAfter, filter: $filter) { __typename ... on TransactionBlock { digest bcs } ... on Lagged { count } } }`
	sdkEvents = `subscription EventsSubscription($startAfter: String, $filter: SubscriptionEventFilter) {
		events(startAfter: $startAfter, filter: $filter) { __typename
			... on Event { transactionBlock { digest } sendingModule { package { address } name } sender { address } type { repr } bcs timestamp data json }
			... on Lagged { count } } }`
)

func TestSubscriptionsOfIOTAsRustSDKAreAnswered(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	address, staked := "ws://"+chain.ServeInProcess(harness.Options{}).Address+"/subscriptions", chain.Chain[1]
	subscribe := func(query string, filter any) *harness.NodeClient {
		return harness.StockClient(t, "graphql", address, object{"query": query, "variables": object{"startAfter": base58.Encode(chain.Chain[0].Digest), "filter": filter}})
	}
	for _, filter := range []any{nil, object{"kind": nil, "signingAddress": staked.Sender, "function": nil}} {
		if got := subscribe(sdkTransactions, filter).Result(t, "data.transactions"); got.Get("bcs").Str != base64.StdEncoding.EncodeToString(staked.BCS) {
			t.Errorf("with %v came %s", filter, got)
		}
	}
	event := subscribe(sdkEvents, object{"emittingModule": "0x3::iota_system"}).Result(t, "data.events")
	if event.Get("json").Raw != fmt.Sprintf(`{"staker_address":%q,"amount":"1000000000"}`, staked.Sender) ||
		event.Get("data.Struct.1").Raw != `{"name":"amount","value":{"Number":"1000000000"}}` {
		t.Errorf("the event is %s", event)
	}

	types := subscribe(`subscription($startAfter: String, $filter: SubscriptionEventFilter) {
		events(startAfter: $startAfter, filter: $filter) { ... on Event { json data decodeError type { abilities layout signature } } } }`, nil)
	if got := types.Result(t, "data.events.type"); got.Get("abilities").Raw != `["COPY","DROP"]` ||
		got.Get("layout.struct.fields.1.layout").Str != "u64" || got.Get("signature.datatype.type").Str != "StakingRequestEvent" {
		t.Errorf("the type is %s", got)
	}
	staked.Digest, staked.Events = nil, []iotasim.Event{{Package: iotasim.Dex, Module: "book", Type: iotasim.Address("404") + "::m::T", BCS: []byte{1}}}
	chain.AddCheckpoints(iotasim.Checkpoint{staked})
	if got := types.Result(t, "data.events"); got.Get("[json,data,type.layout,type.abilities]").Raw != "[null,null,null,null]" || got.Get("decodeError").Str == "" {
		t.Errorf("an event without a package is %s", got)
	}
}
