package memento_test

import (
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/ledger"
	sim "github.com/pgfeed/pgfeed/internal/mementosim"
	"github.com/pgfeed/pgfeed/internal/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

// chain is a database, its writer and a source.
type chain struct {
	*sim.Writer
	t      *testing.T
	db     *pgtest.Database
	source reader.Source
}

func newChain(t *testing.T) *chain {
	db := pgtest.New(t)
	writer, err := sim.New(t.Context(), db.Pool)
	must(t, err)
	return &chain{Writer: writer, t: t, db: db, source: memento.New(db.Pool, memento.Options{})}
}

var payment = sim.Block{sim.Transfer("alice", "bob", "1.00000000 WAX", "")}

// write commits blocks one by one: "x" has a payment, and "." is empty.
func (c *chain) write(blocks string) {
	c.t.Helper()
	for _, block := range pattern(blocks) {
		must(c.t, c.Commit(c.t.Context(), block))
	}
}

func pattern(blocks string) []sim.Block {
	made := make([]sim.Block, len(blocks))
	for i, kind := range blocks {
		if kind == 'x' {
			made[i] = payment
		}
	}
	return made
}

func (c *chain) fork(block int64) { c.t.Helper(); must(c.t, c.Fork(c.t.Context(), block)) }

func (c *chain) forkAndExit(block int64) {
	c.t.Helper()
	c.fork(block)
	must(c.t, c.Exit(c.t.Context()))
}

// client drives a reader by hand, so that a test decides which commits it sees apart.
type client struct {
	ledger.Ledger
	t       *testing.T
	source  reader.Source
	request reader.Request
	reader  reader.Reader
	cursor  reader.Cursor
	state   reader.State
}

func (c *chain) open(query string) (*client, error) {
	request, err := url.ParseQuery(query)
	must(c.t, err)
	opened := &client{t: c.t, source: c.source, request: reader.Request(request)}
	return opened, opened.start()
}

func (c *chain) subscribe(query string) *client {
	c.t.Helper()
	opened, err := c.open(query)
	must(c.t, err)
	return opened
}

func (c *client) start() (err error) {
	if c.reader, err = c.source.Open(c.request); err != nil {
		return err
	}
	start, err := c.reader.Start(c.t.Context())
	if err != nil {
		return err
	}
	c.cursor, c.state = start.End, start.State
	return c.apply(reader.NewSubscribed(start.End, reader.Progress{Final: start.End.Final}, ""))
}

// reconnect keeps nothing but the text of the last cursor.
func (c *client) reconnect() error {
	c.request["cursor"] = []string{c.Cursor}
	return c.start()
}

func (c *client) apply(event *reader.Event) error {
	message, err := ledger.Parse(event.JSON)
	if err != nil {
		return err
	}
	return c.Apply(message)
}

// read makes one read, and keeps at most the given number of its events.
func (c *client) read(maxBytes, keep int) error {
	batch, err := c.reader.Read(c.t.Context(), c.cursor, maxBytes)
	if err != nil {
		return err
	}
	for i, event := range batch.Events {
		if i == keep {
			return c.reconnect()
		}
		if err := c.apply(event); err != nil {
			return err
		}
	}
	c.cursor, c.state = batch.End, batch.State
	return c.apply(reader.NewProgress(batch.End, reader.Progress{Final: max(0, min(batch.End.Final, batch.End.WholeBlock()))}))
}

func (c *client) tryDrain() error {
	for {
		if err := c.read(1<<20, math.MaxInt); err != nil || c.state != reader.More {
			return err
		}
	}
}

func (c *client) drain() *client {
	c.t.Helper()
	must(c.t, c.tryDrain())
	return c
}

func (c *client) resume() *client {
	c.t.Helper()
	must(c.t, c.reconnect())
	return c.drain()
}

func (c *client) wantForks(blocks ...int64) {
	c.t.Helper()
	if !slices.Equal(c.Forks, blocks) {
		c.t.Errorf("forks at %v, want %v", c.Forks, blocks)
	}
}

func (c *chain) wantAll(holder *client, from, through int64) {
	c.t.Helper()
	must(c.t, holder.Differs(sim.Select(c.Chain, sim.Selection{From: from, Through: through})))
}

func wantError(t *testing.T, err error, code reader.Code, mentions string) reader.Error {
	t.Helper()
	coded, ok := errors.AsType[*reader.Error](err)
	if !ok || coded.Code != code || !strings.Contains(coded.Message, mentions) {
		t.Fatalf("got %v, want %s that mentions %q", err, code, mentions)
	}
	return *coded
}
