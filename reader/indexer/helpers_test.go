package indexer_test

import (
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	must      = pgtest.Must
	wantError = readertest.WantError
	styles    = []sim.Style{sim.Ponder, sim.Shovel, sim.Subsquid, sim.Envio, sim.Rindexer}
)

type client = readertest.Client

func open(t testing.TB, pool *pgxpool.Pool, file string, options indexer.Options) reader.Source {
	t.Helper()
	config, err := indexer.ParseConfig([]byte(file))
	must(t, err)
	return indexer.New(pool, config, options)
}

// chain is a database, its writer and a source.
type chain struct {
	*sim.Writer
	t      *testing.T
	db     *pgtest.Database
	source reader.Source
}

func newChain(t *testing.T, style sim.Style) *chain { return newChainIn(t, pgtest.New(t), style) }

func newChainIn(t *testing.T, db *pgtest.Database, style sim.Style) *chain {
	writer, err := sim.New(t.Context(), db.Pool, style)
	must(t, err)
	c := &chain{Writer: writer, t: t, db: db}
	c.source = c.anotherInstance()
	return c
}

// anotherInstance has seen nothing of the past.
func (c *chain) anotherInstance() reader.Source {
	return open(c.t, c.db.Pool, c.Style.File(), indexer.Options{})
}

func payment(sender, recipient string) sim.Row {
	return sim.Row{Table: "transfers", Sender: sender, Recipient: recipient, Amount: rand.Uint64()}
}

// pattern makes blocks: "x" has two payments, and "." is empty.
func pattern(blocks string) []sim.Block {
	made := make([]sim.Block, len(blocks))
	for i, kind := range blocks {
		if kind == 'x' {
			made[i] = sim.Block{payment("alice", "bob"), payment("bob", "carol")}
		}
	}
	return made
}

func (c *chain) write(blocks string) {
	c.t.Helper()
	must(c.t, c.Commit(c.t.Context(), pattern(blocks)...))
}

func (c *chain) fork(at int64, blocks string) {
	c.t.Helper()
	must(c.t, c.Fork(c.t.Context(), at, pattern(blocks)...))
}

func (c *chain) subscribe(query string) *client {
	c.t.Helper()
	return readertest.Subscribe(c.t, c.source, query)
}

func (c *chain) wantAll(holder *client) {
	c.t.Helper()
	must(c.t, holder.Differs(c.Select(nil)))
}
