package api_test

import (
	"net/url"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// In the older layout the shared tail cannot know a transaction's objects, so those streams read for themselves.
func TestValuesAndObjectsFilterIOTAOnEveryTransport(t *testing.T) {
	t.Parallel()
	for _, layout := range []iotasim.Layout{iotasim.Of2025, iotasim.Of2026} {
		chain := harness.NewIOTAChain(t, pgtest.New(t), layout)
		chain.Stake()
		s := chain.ServeInProcess(harness.Options{})
		filters := []url.Values{{"objects": {iotasim.Book}}, {"modules": {iotasim.Dex}, "where.order.lots": {"1"}}}
		var clients []*harness.Follower
		for _, transport := range harness.Transports {
			for i := 0; !transport.OnlyMemento && !transport.NeedsNode && i < len(filters); i++ {
				clients = append(clients, harness.Follow(s, transport.Prepare(t), "from=oldest&"+filters[i].Encode()).AwaitLive())
			}
		}
		for range 3 {
			chain.Stake()
			for i, client := range clients {
				client.AwaitEntries(iotasim.Select(chain.Chain, filters[i%len(filters)], 0))
			}
		}
	}
}
