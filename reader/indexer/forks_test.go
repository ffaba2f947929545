package indexer_test

import (
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

// The head is 1019 and the final block 1013. Of those between, 1016 is empty.
const twentyBlocks = "xxxxxxxxxxxxxxxx.xxx"

func (c *chain) blocksFrom(first int64) []sim.Block {
	blocks := make([]sim.Block, c.Head-first+1)
	for _, row := range c.Chain {
		if row.Block >= first {
			blocks[row.Block-first] = append(blocks[row.Block-first], row)
		}
	}
	return blocks
}

// An instance that has seen both branches names the exact block, and any other the first that is not final.
func TestEveryDifferenceAboveTheFinalBlockIsAFork(t *testing.T) {
	t.Parallel()
	replace := func(c *chain, at int64, block sim.Block) {
		blocks := c.blocksFrom(at)
		blocks[0] = block
		must(c.t, c.Fork(c.t.Context(), at, blocks...))
	}
	for name, test := range map[string]struct {
		change func(*chain)
		exact  int64
	}{
		"an early row under an unchanged last one": {func(c *chain) {
			replace(c, 1015, sim.Block{payment("alice", "mallory"), c.blocksFrom(1015)[0][1]})
		}, 1015},
		"an empty block that gained rows": {func(c *chain) { replace(c, 1016, pattern("x")[0]) }, 1016},
		"a block that lost its rows":      {func(c *chain) { replace(c, 1017, nil) }, 1017},
		"rows that moved to another block": {func(c *chain) {
			blocks := c.blocksFrom(1016)
			blocks[0], blocks[1] = blocks[1], blocks[0]
			must(c.t, c.Fork(c.t.Context(), 1016, blocks...))
		}, 1016},
		"a head that moved back":                  {func(c *chain) { c.fork(1018, "") }, 1018},
		"rows removed while the head stood still": {func(c *chain) { c.fork(1018, "..") }, 1018},
		"a fork that is final by now":             {func(c *chain) { c.fork(1017, "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx") }, 1017},
	} {
		for _, style := range styles {
			t.Run(name+" in "+string(style), func(t *testing.T) {
				t.Parallel()
				c := newChain(t, style)
				c.write(twentyBlocks)
				stayed, moved := c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest").Drain()
				stranger := c.subscribe("from=oldest&where.sender=nobody").Drain()
				test.change(c)
				moved.Source = c.anotherInstance()
				c.wantAll(stayed.Drain())
				c.wantAll(moved.Resume())
				stayed.WantForks(test.exact)
				stranger.Drain().WantForks(test.exact)
				moved.WantForks(1014)
				if len(stayed.ExactForks) != 1 || len(moved.ExactForks) != 0 {
					t.Errorf("the forks at %v and %v claim to be exact", stayed.ExactForks, moved.ExactForks)
				}
				if len(stayed.Cursor) > 100 {
					t.Errorf("the cursor has %d characters", len(stayed.Cursor))
				}
			})
		}
	}
}

func TestRowsWrittenAgainAsTheyWereAreNoFork(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(twentyBlocks)
	holder := c.subscribe("from=oldest").Drain()
	must(t, c.Fork(t.Context(), 1015, c.blocksFrom(1015)...))
	holder.Drain()
	for _, upkeep := range []string{"VACUUM FULL transfers", "ALTER TABLE transfers ADD note text", "UPDATE transfers SET amount = amount"} {
		c.db.Do(upkeep)
		c.write("x")
		holder.Drain()
	}
	c.wantAll(holder)
	holder.WantForks()
}

func TestForkBeforeTheClientsPlaceInABlockIsAFork(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(twentyBlocks)
	holder := c.subscribe("start_block=1019")
	must(t, holder.Read(1<<20, 1))
	c.fork(1019, "x")
	must(t, holder.Drain().Differs(c.Select(func(r sim.Row) bool { return r.Block == 1019 })))
	holder.WantForks(1019)
}

// Of a large window only the top is compared at each read, so this is found later, but before the block is called final.
func TestChangeInPlaceIsFoundBeforeItsBlockIsFinal(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	large := slices.Repeat(pattern("x")[0], 100)
	must(t, c.Commit(t.Context(), slices.Repeat([]sim.Block{large}, 8)...))
	holder := c.subscribe("from=oldest").Drain()
	c.db.Do("DELETE FROM transfers WHERE block_number = 1003 AND log_index = 199")
	c.Chain = slices.DeleteFunc(c.Chain, func(r sim.Row) bool { return r.Block == 1003 && r.Seq == 199 })
	for range 2 {
		c.write("x")
		holder.Drain()
	}
	c.wantAll(holder)
	holder.WantForks(1003)
}

// tailSource gives out its source's tail, which reads in one statement where it can.
type tailSource struct {
	driver.Source
	t *testing.T
}

type unfilteredTail struct{ driver.Tail }

func (unfilteredTail) Filter() filter.Filter   { return nil }
func (unfilteredTail) Matcher() driver.Matcher { return driver.Matcher{} }

func (s tailSource) Open(driver.Query) (driver.Reader, error) {
	tail := s.Tail(true)
	s.t.Cleanup(func() { _ = tail.(io.Closer).Close() })
	return unfilteredTail{tail}, nil
}

// Clients also read between the transactions of one step, stop within blocks, and move between instances.
func TestRandomClientsEndWithTheChain(t *testing.T) {
	t.Parallel()
	for _, style := range styles {
		t.Run(string(style), func(t *testing.T) {
			t.Parallel()
			pgtest.Seeds(t, 2, func(t *testing.T, random *rand.Rand) {
				c := newChain(t, style)
				c.write("........")
				instance := func() reader.Source {
					return open(t, c.db.Pool, style.File(), indexer.Options{HistoryRows: 1 + random.IntN(9), HistoryBlocks: 1 + random.Int64N(9)})
				}
				instances := []reader.Source{instance(), instance()}
				tail := readertest.Subscribe(t, tailSource{instances[0].(driver.Source), t}, "")
				filters := map[string]func(sim.Row) bool{
					"":                  nil,
					"irreversible=true": nil,
					"tables=approvals":  func(r sim.Row) bool { return r.Table == "approvals" },
					"where.sender=bob":  func(r sim.Row) bool { return r.Sender == "bob" },
				}
				queries := slices.Sorted(maps.Keys(filters))
				var clients []*client
				for _, query := range queries {
					clients = append(clients, readertest.Subscribe(t, instances[0], query))
				}
				c.Between = func() {
					if random.IntN(4) > 0 {
						must(t, tail.Read(1<<20, math.MaxInt))
					}
					holder := clients[random.IntN(len(clients))]
					holder.Source = instances[random.IntN(2)]
					must(t, holder.Read(1+random.IntN(4000), random.IntN(8)))
				}
				for range 120 {
					blocks := make([]sim.Block, random.IntN(3))
					for i := range blocks {
						blocks[i] = sim.RandomBlock(random, 3)
					}
					switch choice := random.IntN(20); {
					case choice < 5 && c.Head > c.Final:
						must(t, c.Fork(t.Context(), c.Head-random.Int64N(c.Head-c.Final), blocks...))
					case choice == 5:
						instances[1] = instance()
					default:
						must(t, c.Commit(t.Context(), append(blocks, sim.RandomBlock(random, 1))...))
					}
					c.Between()
					c.Between()
				}
				c.write(strings.Repeat(".", sim.Depth))
				c.wantAll(tail.Drain())
				for i, holder := range clients {
					if err := holder.Drain().Differs(c.Select(filters[queries[i]])); err != nil {
						t.Errorf("%q: %v", queries[i], err)
					}
				}
				if len(tail.Forks) == 0 || len(clients[1].Forks) > 0 {
					t.Errorf("the tail had the forks %v, and the irreversible stream %v", tail.Forks, clients[1].Forks)
				}
			})
		})
	}
}

func TestWindowIsNotReadAgainWithoutNeed(t *testing.T) {
	t.Parallel()
	db := pgtest.Metered(t)
	db.Do(`CREATE TABLE progress AS SELECT 64 AS height;
		CREATE TABLE logs AS SELECT n / 1000 + 1 AS block, n % 1000 AS index, md5(n::text) AS data FROM generate_series(0, 63999) n;
		ALTER TABLE logs ADD PRIMARY KEY (block, index); ANALYZE logs`)
	source := open(t, db.Pool, homeMade("height - 64"), indexer.Options{})
	var holder *client
	first := db.PagesRead(func() { holder = readertest.Subscribe(t, source, "from=now").Drain() })
	returning := db.PagesRead(func() { holder.Resume() })
	commit := int64(math.MaxInt64)
	// One of them may be the whole check that is due every few seconds.
	for block := 65; block <= 67; block++ {
		db.Do(fmt.Sprintf("INSERT INTO logs VALUES (%d, 0, ''); UPDATE progress SET height = %[1]d", block))
		commit = min(commit, db.PagesRead(func() { holder.Drain() }))
		returning = min(returning, db.PagesRead(func() { holder.Resume() }))
	}
	if len(holder.Entries) != 3 || commit > first/5 || returning > first/5 {
		t.Errorf("the first look read %d pages, a commit %d, and a returning client %d; %d rows came", first, commit, returning, len(holder.Entries))
	}
}

func TestPlantedBugsAreNoticed(t *testing.T) {
	t.Parallel()
	pgtest.PlantBugs(t, []pgtest.Bug{
		{Name: "stamps are not compared", File: "window.go", Old: "a.stamp == b.stamp && a.rows == b.rows", New: "a.rows == b.rows", Test: "TestEveryDifferenceAboveTheFinalBlockIsAFork"},
		{Name: "rows are not counted", File: "final.go", Old: "!isCounted ||", New: "true || !isCounted ||", Test: "TestRowsThatComeOrGoFarBelowACursorAreTold"},
		{Name: "the anchor is not compared", File: "final.go", Old: "anchor == at.anchor ||", New: "anchor == at.anchor || true ||", Test: "TestRedeploymentContinuesExactlyOrEnds"},
	})
}
