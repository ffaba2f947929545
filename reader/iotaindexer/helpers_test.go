package iotaindexer_test

import (
	"net/url"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	must      = pgtest.Must
	wantError = readertest.WantError

	alice, bob = sim.Users[0], sim.Users[1]
	busy       = sim.Checkpoint{sim.Pay(alice, bob), sim.Stake(bob), sim.Trade(alice, 3)}
)

type chain struct {
	*sim.Writer
	t      *testing.T
	db     *pgtest.Database
	source reader.Source
}

func newChain(t *testing.T, db *pgtest.Database, layout sim.Layout) *chain {
	writer, err := sim.New(t.Context(), db.Pool, layout)
	must(t, err)
	return &chain{Writer: writer, t: t, db: db, source: iotaindexer.New(db.Pool, iotaindexer.Options{})}
}

func inEachLayout(t *testing.T, test func(*testing.T, *chain)) {
	t.Parallel()
	for _, layout := range sim.Layouts {
		t.Run(layout.Name, func(t *testing.T) {
			t.Parallel()
			test(t, newChain(t, pgtest.New(t), layout))
		})
	}
}

func (c *chain) commit(checkpoints ...sim.Checkpoint) {
	c.t.Helper()
	must(c.t, c.Commit(c.t.Context(), checkpoints...))
}

func (c *chain) subscribe(query string) *readertest.Client {
	c.t.Helper()
	return readertest.Subscribe(c.t, c.source, query)
}

func (c *chain) refusal(query string) error {
	_, err := readertest.Open(c.t, c.source, query)
	return err
}

func (c *chain) wantFrom(client *readertest.Client, filters url.Values, checkpoint int64) {
	c.t.Helper()
	must(c.t, client.Drain().Differs(sim.Select(c.Chain, filters, checkpoint)))
}

func readAll(t *testing.T, from driver.Tail, after reader.Cursor) (events []*driver.Event) {
	t.Helper()
	for {
		batch, err := from.Read(t.Context(), after, 1<<20)
		must(t, err)
		if events, after = append(events, batch.Events...), batch.End; batch.State != driver.More {
			return events
		}
	}
}
