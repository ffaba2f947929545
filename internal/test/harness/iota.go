package harness

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"testing"

	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
)

// IOTAChain is a migrated IOTA database and its writer.
type IOTAChain struct {
	*iotasim.Writer
	t  *testing.T
	DB *pgtest.Database
}

func NewIOTAChain(t *testing.T, db *pgtest.Database, layout iotasim.Layout) *IOTAChain {
	t.Helper()
	writer, err := iotasim.New(t.Context(), db.Pool, layout)
	must(t, err)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.IOTA))
	return &IOTAChain{Writer: writer, t: t, DB: db}
}

func (i *IOTAChain) Serve(flags ...string) *Server { return Serve(i.t, "iota", i.DB.URL, flags...) }

func (i *IOTAChain) AddCheckpoints(checkpoints ...iotasim.Checkpoint) {
	i.t.Helper()
	must(i.t, i.Commit(i.t.Context(), checkpoints...))
}

type IOTAWorld struct {
	*IOTAChain
	random *rand.Rand
	// most is the size of the largest checkpoint.
	most int
	// kept has checkpoints, and keptEpochs the epochs that they begin.
	kept, keptEpochs trimPositions
}

func NewIOTAWorld(t *testing.T, db *pgtest.Database, random *rand.Rand) World {
	w := &IOTAWorld{IOTAChain: NewIOTAChain(t, db, iotasim.Layouts[random.IntN(len(iotasim.Layouts))]), random: random, most: 2}
	w.Step()
	return w
}

func (w *IOTAWorld) Step() {
	batch := make([]iotasim.Checkpoint, 1+w.random.IntN(2))
	for i := range batch {
		batch[i] = iotasim.RandomCheckpoint(w.random, w.most)
	}
	w.AddCheckpoints(batch...)
	if w.random.IntN(50) == 0 {
		must(w.t, w.EndEpoch(w.t.Context()))
	}
}

// Settle ends every client's stream in one checkpoint, so that none can be done early.
func (w *IOTAWorld) Settle() {
	var last iotasim.Checkpoint
	for _, user := range iotasim.Users {
		last = append(last, iotasim.Stake(user), iotasim.Trade(user, 3))
	}
	w.AddCheckpoints(last)
}

func (w *IOTAWorld) PruneAll() {
	must(w.t, w.EndEpoch(w.t.Context()))
	w.Settle()
	must(w.t, w.Prune(w.t.Context(), w.Epoch()))
}

func (w *IOTAWorld) RandomSubscription(random *rand.Rand) *Subscription {
	filters, from := url.Values{}, w.kept.oldest+random.Int64N(w.Head+5-w.kept.oldest)
	for _, choice := range []struct {
		name   string
		values []string
	}{
		{"senders", iotasim.Users[random.IntN(len(iotasim.Users)):]},
		{"types", []string{"event"}},
		{"functions", []string{iotasim.Address("3"), iotasim.Dex + "::book::place"}},
		{"event_types", []string{iotasim.Dex + "::book::Placed", iotasim.Address("3") + "::validator"}},
	} {
		if random.IntN(3) == 0 {
			filters[choice.name] = choice.values
		}
	}
	return &Subscription{
		Request: fmt.Sprintf("start_checkpoint=%d&%s", from, filters.Encode()),
		Events:  func() []ledger.Entry { return iotasim.Select(w.Chain, filters, from) },
	}
}

func (w *IOTAWorld) WholeSubscription() *Subscription {
	return &Subscription{Request: "from=oldest", Events: func() []ledger.Entry { return iotasim.Select(w.Chain, nil, 0) }}
}

// Enlarge reckons with one event in a transaction, and one and a half checkpoints in a step.
func (w *IOTAWorld) Enlarge() { w.most = 2 * largeStep / 3 }

func (w *IOTAWorld) Trim() {
	must(w.t, w.EndEpoch(w.t.Context()))
	w.kept.advance(w.Head + 1)
	w.keptEpochs.advance(int64(w.Epoch()))
	must(w.t, w.Prune(w.t.Context(), int(w.keptEpochs.oldest)))
}

func (*IOTAWorld) Maintenance(int) []string {
	return append(rewritingDDL("events", "module"), rewritingDDL("checkpoints", "epoch")...)
}

func NewStakingChain(t *testing.T) *IOTAChain {
	chain := NewIOTAChain(t, pgtest.New(t), iotasim.Of2026)
	chain.Stake()
	return chain
}

func (i *IOTAChain) Stake() {
	i.AddCheckpoints(iotasim.Checkpoint{iotasim.Trade(iotasim.Users[1], 2), iotasim.Stake(iotasim.Users[0])})
}

func (i *IOTAChain) AfterFirst(fields string) map[string]any {
	return object{"query": fmt.Sprintf(`subscription($cursor: String) { transactions(startAfter: %q, cursor: $cursor) { ... on TransactionBlock { %s } } }`,
		base58.Encode(i.Chain[0].Digest), fields)}
}
