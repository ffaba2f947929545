package harness

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
)

// MementoChain is a migrated Memento database and its writer.
type MementoChain struct {
	*sim.Writer
	T  *testing.T
	DB *pgtest.Database
}

func NewChain(t *testing.T) *MementoChain { return NewChainIn(t, pgtest.New(t)) }

func NewChainIn(t *testing.T, db *pgtest.Database) *MementoChain {
	t.Helper()
	writer, err := sim.New(t.Context(), db.Pool)
	must(t, err)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Memento))
	return &MementoChain{Writer: writer, T: t, DB: db}
}

func (c *MementoChain) Serve(flags ...string) *Server {
	return Serve(c.T, "memento", c.DB.URL, flags...)
}

// Pay commits blocks one by one, each with a transfer from alice to bob.
func (c *MementoChain) Pay(blocks int) { c.T.Helper(); c.PayWithMemo(blocks, 0) }

func (c *MementoChain) PayWithMemo(blocks, memoBytes int) {
	c.T.Helper()
	for range blocks {
		must(c.T, c.Commit(c.T.Context(), sim.Block{sim.Transfer("alice", "bob", "1.00000000 WAX", strings.Repeat("m", memoBytes))}))
	}
}

func (c *MementoChain) Finalise() {
	c.T.Helper()
	must(c.T, c.Commit(c.T.Context(), make([]sim.Block, c.FinalityLag)...))
}

func (c *MementoChain) ForkAt(block int64) { c.T.Helper(); must(c.T, c.Fork(c.T.Context(), block)) }

func (c *MementoChain) From(block int64) []ledger.Entry {
	return sim.Select(c.Chain, sim.Selection{From: block, Through: c.Head})
}

// MementoWorld is a chain whose writer does all that a real one can.
type MementoWorld struct {
	*MementoChain
	mischief *sim.Mischief
	kept     *trimPositions
}

func NewMementoWorld(t *testing.T, db *pgtest.Database, random *rand.Rand) World {
	w := MementoWorld{MementoChain: NewChainIn(t, db), kept: &trimPositions{1000, 1000}}
	w.FinalityLag, w.KeepLog = 2+random.Int64N(8), 1+random.Int64N(5)
	w.mischief = &sim.Mischief{Writer: w.Writer, Random: random, MostTraces: 4}
	w.Pay(1)
	w.Finalise()
	return w
}

func (w MementoWorld) Step() { must(w.T, w.mischief.Step(w.T.Context())) }

func (w MementoWorld) Settle() {
	must(w.T, w.mischief.Settle(w.T.Context()))
	// Every client's stream ends on a trace of this block, so none can be done early.
	var last sim.Block
	for _, account := range sim.Accounts {
		last = append(last, sim.Transfer(account, "alice", "1.00000000 WAX", "last"))
	}
	must(w.T, w.Commit(w.T.Context(), last))
	w.Finalise()
}

func (w MementoWorld) PruneAll() { must(w.T, w.Prune(w.T.Context(), w.Final())) }

func (w MementoWorld) RandomSubscription(random *rand.Rand) *Subscription {
	selection := sim.Selection{Accounts: sim.Accounts[random.IntN(len(sim.Accounts)):], From: w.kept.oldest + random.Int64N(w.Head+5-w.kept.oldest)}
	request := fmt.Sprintf("accounts=%s&start_block=%d&irreversible=%t", strings.Join(selection.Accounts, ","), selection.From, random.IntN(3) == 0)
	if random.IntN(3) == 0 {
		selection.Actions = []string{"eosio.token:transfer", "market:*"}
		request += "&actions=" + strings.Join(selection.Actions, ",")
	}
	return &Subscription{Request: request, Events: func() []ledger.Entry {
		selection.Through = w.Head
		return sim.Select(w.Chain, selection)
	}}
}

func (w MementoWorld) WholeSubscription() *Subscription {
	return &Subscription{Request: "from=oldest", Events: func() []ledger.Entry { return w.From(0) }}
}

// Enlarge allows for steps that are many blocks.
func (w MementoWorld) Enlarge() { w.mischief.MostTraces = 3 * largeStep / 2 }

func (w MementoWorld) Trim() {
	// A restart writes the last 64 blocks again, and would bring pruned ones back.
	w.kept.advance(max(w.kept.next, w.Head-64))
	must(w.T, w.Prune(w.T.Context(), w.kept.oldest))
}

func (MementoWorld) Maintenance(int) []string {
	return append(rewritingDDL("transactions", "block_time"), rewritingDDL("event_log", "event_type")...)
}
