package harness

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// World is a database with a random writer, and a model of what was written.
type World interface {
	Step()
	// Settle makes all that was written final.
	Settle()
	// PruneAll removes all but the newest history.
	PruneAll()
	// RandomSubscription makes up a subscription, within the history that trim has left.
	RandomSubscription(*rand.Rand) *Subscription
	// WholeSubscription is the subscription to all there is.
	WholeSubscription() *Subscription

	// Enlarge readies the world for a soak, with about [largeStep] events in a step.
	Enlarge()
	// Trim removes the history from before its last call. The world must have settled.
	Trim()
	// Maintenance returns DDL that changes nothing in the model.
	Maintenance(round int) []string
}

const largeStep = 20

// Subscription is a subscription, and what the model gives its client once the world has settled.
type Subscription struct {
	Request string
	Events  func() []ledger.Entry
	// rows stands in for events after a snapshot.
	rows ledger.Rows
}

// Check asks the model once, so it serves until the next step.
func (w *Subscription) Check(folds bool) func(*ledger.Ledger) error {
	if w.rows != nil {
		return func(held *ledger.Ledger) error { return held.Rows.Differs(w.rows) }
	}
	events := w.Events()
	if !folds {
		return func(held *ledger.Ledger) error { return held.Differs(events) }
	}
	want := ledger.Digest{}.With(events)
	return func(held *ledger.Ledger) error {
		got := held.Digest()
		// A digest cannot show where it went wrong, but it can show that a client is only behind.
		if got.Count < want.Count && got == (ledger.Digest{}).With(events[:got.Count]) {
			return fmt.Errorf("it has the first %d events exactly, and lacks the other %d", got.Count, want.Count-got.Count)
		}
		return ErrorUnless(got == want, "its digest is %+v, and should be %+v", got, want)
	}
}

// trimPositions are the positions of the last two trims, or of the world's beginning.
type trimPositions struct{ oldest, next int64 }

func (m *trimPositions) advance(position int64) { m.oldest, m.next = m.next, position }

// rewritingDDL is DDL that takes every kind of lock on a table, and gives it new files.
func rewritingDDL(table, column string) []string {
	return []string{
		"ALTER TABLE " + table + " ADD spare int DEFAULT 7; ALTER TABLE " + table + " DROP spare",
		"CREATE INDEX spare ON " + table + " (" + column + ")", "DROP INDEX spare",
		"VACUUM FULL " + table, "REINDEX TABLE " + table, "ANALYZE " + table,
	}
}

var Worlds = map[string]func(*testing.T, *pgtest.Database, *rand.Rand) World{
	"memento":  NewMementoWorld,
	"iota":     NewIOTAWorld,
	"table":    newTableWorld,
	"shovel":   IndexerWorldOf(indexersim.Shovel),
	"subsquid": IndexerWorldOf(indexersim.Subsquid),
}

// Clients is the clients of one world.
type Clients struct {
	t       *testing.T
	World   World
	random  *rand.Rand
	Bases   []string
	dialers map[string]Dialer
	// Folds makes new clients keep a digest in place of their final events.
	Folds bool

	Followers     []*Follower
	subscriptions map[*Follower]*Subscription
}

func NewClients(t *testing.T, source string, w World, random *rand.Rand, bases ...string) *Clients {
	c := &Clients{t: t, World: w, random: random, Bases: bases, dialers: map[string]Dialer{}, subscriptions: map[*Follower]*Subscription{}}
	for _, transport := range Transports {
		// Without Node the other transports still run, and its own tests say that it is missing.
		if (!transport.OnlyMemento || source == "memento") && (!transport.NeedsNode || HasNode()) {
			c.dialers[transport.Name] = transport.Prepare(t)
		}
	}
	return c
}

// AddOnEachTransport adds a client on each transport.
func (c *Clients) AddOnEachTransport(dropChance float64) {
	for _, transport := range Transports {
		if dial := c.dialers[transport.Name]; dial != nil {
			c.Add(" over "+transport.Name, dial, dropChance, c.Bases...)
		}
	}
}

func (c *Clients) Add(name string, dial Dialer, dropChance float64, bases ...string) *Follower {
	return c.AddFor(c.World.RandomSubscription(c.random), name, dial, dropChance, bases...)
}

func (c *Clients) AddFor(wanted *Subscription, name string, dial Dialer, dropChance float64, bases ...string) *Follower {
	f := &Follower{T: c.t, Name: name, Dial: dial, Bases: bases, Request: ParseQuery(c.t, wanted.Request), DropChance: dropChance}
	f.Ledger.Folds = c.Folds
	c.Followers, c.subscriptions[f] = append(c.Followers, f.Start(c.random.Uint64())), wanted
	return f
}

// Verify settles the world, and returns how many events the clients hold.
func (c *Clients) Verify() (events int64) {
	c.t.Helper()
	c.World.Settle()
	checks := map[*Subscription]func(*ledger.Ledger) error{}
	for _, f := range c.Followers {
		wanted := c.subscriptions[f]
		if checks[wanted] == nil {
			checks[wanted] = wanted.Check(c.Folds)
		}
		f.Await(func() error { return cmp.Or(f.Failure, checks[wanted](&f.Ledger)) })
		events += f.Count()
	}
	return events
}

// SmallLimits makes a server use all its tiers on little data.
var SmallLimits = slices.Clip([]string{
	"--poll-interval", "15ms", "--buffer", "24KiB", "--history-blocks", "9", "--history-rows", "7", "--log-rows", "5", "--public",
})

func ForEachWorld(t *testing.T, test func(t *testing.T, source string, random *rand.Rand)) {
	t.Parallel()
	for source := range Worlds {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			test(t, source, rand.New(rand.NewPCG(7, 7)))
		})
	}
}

func TakeSteps(w World, count int) {
	for range count {
		w.Step()
	}
}

// Stop ends the clients, which would otherwise keep polling and reconnecting.
func (c *Clients) Stop() {
	for _, f := range c.Followers {
		f.Stop()
	}
}
