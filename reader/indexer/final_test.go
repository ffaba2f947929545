package indexer_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

func wantChangeFrom(t *testing.T, err error, mentions string, lowest int64, hasOrphans bool) {
	t.Helper()
	if got := wantError(t, err, reader.CodeGenerationChanged, mentions); got.BlockNum == nil || *got.BlockNum != lowest || got.HasOrphans != hasOrphans {
		t.Errorf("got %q, with orphans %t; want block %d and %t", got.Message, got.HasOrphans, lowest, hasOrphans)
	}
}

// deepFork replaces blocks that are final.
func (c *chain) deepFork(at int64, blocks string) {
	c.t.Helper()
	c.Final = 0
	c.fork(at, blocks)
}

func TestFirstRowThatAForkReplacesIsNeverTakenForPruning(t *testing.T) {
	t.Parallel()
	t.Run("in the only table", func(t *testing.T) {
		t.Parallel()
		c := newChain(t, sim.Subsquid)
		c.write("....x.......")
		stayed, moved := c.subscribe("from=oldest&irreversible=true").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()
		c.deepFork(1004, ".x.......")
		wantChangeFrom(t, stayed.TryDrain(), "deeper reorg", 1004, true)
		moved.Source = c.anotherInstance()
		wantChangeFrom(t, moved.Reconnect(), "deeper reorg", 1000, true)
	})
	t.Run("in a quiet table beside a busy one", func(t *testing.T) {
		t.Parallel()
		c := newChain(t, sim.Subsquid)
		c.write(strings.Repeat("x", 30))
		must(t, c.Commit(t.Context(), sim.Block{{Table: "approvals"}}))
		c.write("xxxxxxx")
		holder := c.subscribe("from=oldest&tables=transfers&irreversible=true").Drain()
		c.deepFork(1028, "xxxxxxxxxxx")
		wantChangeFrom(t, holder.TryDrain(), "deeper reorg", 1028, true)
	})
}

func TestLowestBlockIsNeverAboveTheFork(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ at, lowest int64 }{"within what the instance has seen": {1050, 1050}, "before that": {1010, 1000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, sim.Shovel)
			c.write(strings.Repeat("x", 60))
			holder := c.subscribe("from=oldest&irreversible=true").Drain()
			c.Between = func() { _ = holder.TryDrain() }
			c.deepFork(test.at, strings.Repeat("x", int(1061-test.at)))
			wantChangeFrom(t, holder.TryDrain(), "deeper reorg", test.lowest, true)
		})
	}
}

func TestRowsThatComeOrGoFarBelowACursorAreTold(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]string{
		"rows have appeared": "INSERT INTO transfers VALUES ('late', 1003, 9, 9)",
		"rows have vanished": "DELETE FROM transfers WHERE block_number < 1003",
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, sim.Subsquid)
			c.write(strings.Repeat("x", 60))
			stayed, moved := c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest").Drain()
			c.db.Do(change)
			c.write(strings.Repeat("x", 40))
			moved.Source = c.anotherInstance()
			wantChangeFrom(t, moved.Reconnect(), cause, 1000, false)

			// The first instance has yet to count again, and must not hold that against a client who has the rows.
			later := readertest.Subscribe(t, moved.Source, "from=oldest").Drain()
			later.Source = c.source
			later.Resume()
			wantChangeFrom(t, stayed.TryDrain(), cause, 1000, false)
			later.Drain()
		})
	}
}

func TestClientThatStaysHearsOfOldRowsWithoutACommitOfTheIndexer(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(strings.Repeat("x", 60))
	tail := readertest.Subscribe(t, tailSource{c.source.(driver.Source), t}, "").Drain()
	c.db.Do("INSERT INTO transfers VALUES ('late', 1003, 9, 9)")
	pgtest.Eventually(t, "the rows are counted again", func() bool { return tail.TryDrain() != nil })
	wantChangeFrom(t, tail.TryDrain(), "rows have appeared", 1000, false)
}

func TestOnlyTheNewestRowsOfALongHistoryAreCounted(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE TABLE progress AS SELECT 60000 AS height;
		CREATE TABLE logs AS SELECT n / 10 AS block, n % 10 AS index FROM generate_series(0, 599999) n; CREATE INDEX ON logs (block)`)
	holder := readertest.Subscribe(t, open(t, db.Pool, homeMade("height"), indexer.Options{}), "from=now").Drain()
	db.Do("INSERT INTO logs VALUES (5, 10); UPDATE progress SET height = 60100")
	holder.Source = open(t, db.Pool, homeMade("height"), indexer.Options{})
	holder.Resume()
	db.Do("INSERT INTO logs VALUES (35000, 10)")
	holder.Source = open(t, db.Pool, homeMade("height"), indexer.Options{})
	wantChangeFrom(t, holder.Reconnect(), "rows have appeared", 0, false)
}

func TestFinalNeverMovesBackForClients(t *testing.T) {
	t.Parallel()
	deep := func(c *chain) reader.Source {
		return open(t, c.db.Pool, strings.Replace(c.Style.File(), "depth: 6", `depth: "64"`, 1), indexer.Options{})
	}
	t.Run("in the status", func(t *testing.T) {
		t.Parallel()
		c := newChain(t, sim.Shovel)
		c.write(twentyBlocks)
		for range 2 {
			if status, err := c.source.Status(t.Context()); err != nil || status.Final != 1013 {
				t.Errorf("the status is %+v, with %v", status, err)
			}
			c.fork(1016, "")
		}
	})
	t.Run("through a reorg of 30 and a restart", func(t *testing.T) {
		t.Parallel()
		c := newChain(t, sim.Shovel)
		c.write(strings.Repeat("x", 150))
		clients := []*client{readertest.Subscribe(t, deep(c), "from=oldest").Drain(), readertest.Subscribe(t, deep(c), "from=oldest&irreversible=true").Drain()}
		c.deepFork(1120, "")
		for _, holder := range clients {
			if holder.Source = deep(c); holder.Resume().State != driver.Ahead {
				t.Errorf("the state is %v", holder.State)
			}
		}
		c.write(strings.Repeat("x", 31) + strings.Repeat(".", 64))
		for _, holder := range clients {
			c.wantAll(holder.Drain())
		}
	})
	t.Run("while other rows stand there for a time", func(t *testing.T) {
		t.Parallel()
		c := newChain(t, sim.Shovel)
		c.write(twentyBlocks)
		holder, blocks := c.subscribe("from=oldest&irreversible=true").Drain(), c.blocksFrom(1010)
		c.deepFork(1010, "xxxxx")
		if holder.Drain().State != driver.Ahead {
			t.Errorf("the state is %v", holder.State)
		}
		c.Final = 0
		must(t, c.Fork(t.Context(), 1010, blocks...))
		c.write("......")
		c.wantAll(holder.Drain())
	})
}

func TestReindexOfTheSameRowsEndsNobody(t *testing.T) {
	t.Parallel()
	for _, style := range []sim.Style{sim.Shovel, sim.Envio, sim.Rindexer} {
		t.Run(string(style), func(t *testing.T) {
			t.Parallel()
			c := newChain(t, style)
			c.write(strings.Repeat("x.", 30))
			clients := []*client{c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()}
			blocks := c.blocksFrom(1000)
			c.Between = func() {
				for _, holder := range clients {
					if err := holder.TryDrain(); err != nil && reader.Classify(err) != reader.Transient {
						t.Fatal(err)
					}
				}
			}
			c.deepFork(1000, "")
			for _, block := range blocks {
				must(t, c.Commit(t.Context(), block))
				c.Between()
			}
			c.write("......")
			for _, holder := range clients {
				c.wantAll(holder.Drain())
			}
		})
	}
}

func TestConfirmationsHoldBackFinalBlocks(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(strings.Repeat("x", 40))
	for query, last := range map[string]int64{"confirmations=0": 1033, "confirmations=2": 1033, "confirmations=12": 1027, "confirmations=100": 0} {
		holder := c.subscribe("from=oldest&" + query).Drain()
		if err := holder.Differs(c.Select(func(r sim.Row) bool { return r.Block <= last })); err != nil || holder.State != driver.AtTip {
			t.Errorf("%s: %v, in the state %v", query, err, holder.State)
		}
	}
	patient, hasty := c.subscribe("from=oldest&confirmations=12").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()
	hasty.Request["confirmations"] = []string{"30"}
	if hasty.Resume().State != driver.AtTip {
		t.Errorf("a cursor that is past its confirmations is in the state %v", hasty.State)
	}

	c.deepFork(1030, strings.Repeat("x", 11))
	c.write(strings.Repeat(".", 12))
	c.wantAll(patient.Drain())
	patient.Source = c.anotherInstance()
	patient.Resume().WantForks()
	wantError(t, hasty.TryDrain(), reader.CodeGenerationChanged, "deeper reorg")
}

func TestNoStreamStartsNowWhileOldBlocksAreWrittenAgain(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Shovel)
	c.write(strings.Repeat("x", 60))
	c.subscribe("from=now")
	c.db.Do("INSERT INTO shovel.task_updates VALUES ('mainnet', 'new_token', 1010)")
	_, err := readertest.Open(t, c.withNewToken(), "from=now")
	wantError(t, err, reader.CodeUnavailable, "would get old rows")

	c.deepFork(1020, "x")
	_, err = readertest.Open(t, c.source, "from=now")
	wantError(t, err, reader.CodeUnavailable, "caught up with block 1053")
	if status, err := c.source.Status(t.Context()); err != nil || status.Final != 1053 {
		t.Errorf("the status is %+v, with %v", status, err)
	}
	c.write(strings.Repeat("x", 39))
	c.subscribe("from=now")
}
