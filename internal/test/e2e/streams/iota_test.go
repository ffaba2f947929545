package streams_test

import (
	"net/url"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestRealCheckpointsArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	var samples []iotasim.Checkpoint
	for _, name := range []string{"iota-localnet-528.json", "sui-mainnet-20958462.json.gz", "iota-localnet-788.json", "sui-15918264.json.gz"} {
		sample, err := iotasim.ReadSample(pgtest.Sample(t, "iota/"+name))
		must(t, err)
		samples = append(samples, sample, nil)
	}
	clob, user := iotasim.Address("dee9")+"::clob_v2", samples[2][5].Sender
	call := samples[2][0].Calls[0]
	filters := []url.Values{
		{"types": {"transaction"}},
		{"senders": {user}},
		{"recipients": {user}},
		{"functions": {call.Package + "::" + call.Module + "::" + call.Function}},
		{"functions": {clob, iotasim.Address("2")}},
		{"kinds": {"system"}, "types": {"transaction"}},
		{"kinds": {"end_of_epoch"}, "modules": {iotasim.Address("3") + "::iota_system"}},
		{"event_types": {clob + "::OrderPlaced"}},
		{"event_types": {samples[0][1].Events[0].Type}, "types": {"event"}},
	}

	chain := harness.NewIOTAChain(t, pgtest.New(t), iotasim.Of2026)
	s := chain.Serve()
	dropping := (&harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{s.Base()}, Request: harness.ParseQuery(t, "from=now"), DropChance: 1}).Start(0).AwaitSubscribed()
	var live []*harness.Follower
	for _, filter := range filters {
		live = append(live, harness.Follow(s, harness.DialWebSocket, filter.Encode()).AwaitSubscribed())
	}
	eventually(t, "they follow the shared tail", func() bool { return s.Metric("pgfeed_subscribers", `tier="buffer"`) > float64(len(filters)) })
	for _, sample := range samples {
		must(t, chain.CommitSlowly(t.Context(), func() {
			// Rows without their checkpoint are not there yet.
			committed := iotasim.Select(chain.Chain, url.Values{"types": {"transaction"}}, 0)
			harness.Follow(s, harness.DialWebSocket, "from=oldest&types=transaction").AwaitEntries(committed).AwaitLive().AwaitEntries(committed).Stop()
		}, sample))
	}

	dropping.AwaitEntries(iotasim.Select(chain.Chain, nil, 0))
	for i, filter := range filters {
		want := iotasim.Select(chain.Chain, filter, 0)
		if len(want) == 0 {
			t.Errorf("%v matches nothing in the samples", filter)
		}
		live[i].AwaitEntries(want)
		harness.Follow(s, harness.DialWebSocket, "from=oldest&"+filter.Encode()).AwaitLive().AwaitEntries(want)
	}
}
