package indexer_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/driver"
	sim "github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

// homeMade describes the tables progress and logs.
func homeMade(final string) string {
	return "status: SELECT height AS head, " + final + " AS final FROM progress\ncommits: progress\noldest: never\ntables: [{name: logs, block: block, order: index}]"
}

func TestPruningPastAReaderIsRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		oldest    int64
		isRefused bool
	}{
		"its next rows":    {1025, true},
		"all that's final": {1054, true},
		"rows behind it":   {1012, false},
		"rows at its back": {1014, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChain(t, sim.Subsquid)
			c.write(twentyBlocks)
			// The cursor is at 1019 with 1013 final, or at 1013.
			clients := []*client{c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()}
			c.write(strings.Repeat("x", 40))
			must(t, c.Prune(t.Context(), test.oldest))
			c.write("......")
			for _, holder := range clients {
				holder.Source = c.anotherInstance()
				if !test.isRefused {
					c.wantAll(holder.Resume())
					holder.WantForks()
				} else if refusal := wantError(t, holder.Reconnect(), reader.CodeHistoryUnavailable, "begin at"); refusal.Oldest != test.oldest {
					t.Errorf("the oldest block is given as %d", refusal.Oldest)
				}
			}
		})
	}
}

func TestReaderThatKeepsUpOutlivesAQuietTablesLastRow(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write("x........")
	holder := c.subscribe("from=oldest&irreversible=true").Drain()
	c.write("...")
	must(t, c.Prune(t.Context(), 1001))
	holder.Drain()
	c.write("x......")
	c.wantAll(holder.Resume())
}

func TestStatedOldestBlockServesQuietTables(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do("CREATE TABLE progress AS SELECT 10 AS height, 1 AS kept; CREATE TABLE logs AS SELECT 5 AS block, 0 AS index")
	file := strings.Replace(homeMade("kept AS oldest, height"), "oldest: never", "", 1)
	holder := readertest.Subscribe(t, open(t, db.Pool, file, indexer.Options{}), "from=oldest").Drain()
	// The rows alone would not show that nothing was between 10 and 90.
	db.Do("UPDATE progress SET height = 100, kept = 8; UPDATE logs SET block = 90")
	if holder.Source = open(t, db.Pool, file, indexer.Options{}); len(holder.Resume().Entries) != 2 {
		t.Errorf("it holds %v", holder.Entries)
	}
	db.Do("UPDATE progress SET height = 200, kept = 150; DELETE FROM logs")
	wantError(t, holder.TryDrain(), reader.CodeHistoryUnavailable, "150")
	_, err := readertest.Open(t, holder.Source, "start_block=149")
	wantError(t, err, reader.CodeHistoryUnavailable, "150")
}

// A deployment indexes into a new schema, and the views move when it has caught up, or before.
func TestRedeploymentContinuesExactlyOrEnds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change string
		code   reader.Code
	}{
		"the same rows": {"SELECT", ""},
		"another value": {"UPDATE green.logs SET id = 'other' WHERE block = 9", reader.CodeGenerationChanged},
		"a row more":    {"INSERT INTO green.logs VALUES (10, 7, 'more')", reader.CodeGenerationChanged},
		"a row fewer":   {"DELETE FROM green.logs WHERE block = 8", reader.CodeGenerationChanged},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := pgtest.New(t)
			deploy := func(schema string, height int) {
				db.Do(fmt.Sprintf(`CREATE SCHEMA %s; CREATE TABLE %[1]s.progress AS SELECT %d AS height;
					CREATE TABLE %[1]s.logs AS SELECT n AS block, 0 AS index, n::text AS id FROM generate_series(20, 1, -1) n;
					CREATE OR REPLACE VIEW logs AS TABLE %[1]s.logs; CREATE OR REPLACE VIEW progress AS TABLE %[1]s.progress`, schema, height))
			}
			deploy("blue", 12)
			source := open(t, db.Pool, homeMade("height - 2"), indexer.Options{})
			stayed, moved := readertest.Subscribe(t, source, "from=oldest").Drain(), readertest.Subscribe(t, source, "from=oldest").Drain()
			deploy("green", 4)
			db.Do("DROP SCHEMA blue CASCADE;" + test.change)
			if stayed.Drain().State != driver.Ahead {
				t.Errorf("while the deployment is behind, the state is %v", stayed.State)
			}
			db.Do("UPDATE green.progress SET height = 20")
			moved.Source = open(t, db.Pool, homeMade("height - 2"), indexer.Options{})
			if test.code != "" {
				wantError(t, stayed.TryDrain(), test.code, "block 10")
				wantError(t, moved.Reconnect(), test.code, "block 10")
			} else if len(stayed.Drain().Entries) != 20 || len(moved.Resume().Entries) != 20 || len(stayed.Forks)+len(moved.Forks) > 0 {
				t.Errorf("they hold %v and %v", stayed.Ledger, moved.Ledger)
			}
		})
	}
}

func TestFinalThatMovesBackIsNeverCrossedInSilence(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Shovel)
	c.write(twentyBlocks)
	clients := []*client{c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()}
	// Shovel's final block moves back with its head, which by itself undoes nothing.
	c.fork(1016, "")
	for _, holder := range clients {
		holder.Drain()
	}
	c.wantAll(clients[0])

	c.Final = 0
	c.fork(1012, "xxxxxxxxxxxxxxxxxxxx")
	for _, holder := range clients {
		wantError(t, holder.TryDrain(), reader.CodeGenerationChanged, "block 1013, which was final")
		holder.Source = c.anotherInstance()
		wantError(t, holder.Reconnect(), reader.CodeGenerationChanged, "block 1013, which was final")
	}
}

func TestPlaceWithinAnOldBlockKnowsItsRow(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(strings.Repeat("x", 60))
	var clients [2]*client
	for i := range clients {
		clients[i] = c.subscribe("from=oldest")
		must(t, clients[i].Read(1<<20, 5))
	}
	c.wantAll(clients[0].Resume())
	c.db.Do("INSERT INTO approvals VALUES ('found later', 1002, 0, -1)")
	wantError(t, clients[1].Reconnect(), reader.CodeGenerationChanged, "block 1002")
}

func TestPruningOfARowThatWasNotYetFinalIsRefused(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write("........x")
	holder := c.subscribe("from=oldest&irreversible=true").Drain()
	c.write("........x........")
	must(t, c.Prune(t.Context(), 1010))
	wantError(t, holder.Reconnect(), reader.CodeHistoryUnavailable, "1010")
}

func TestClientThatLeftAnEmptyTableIsNotServedPastPruning(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write("........")
	holder := c.subscribe("from=now").Drain()
	c.write(strings.Repeat("x", 50))
	must(t, c.Prune(t.Context(), 1033))
	wantError(t, holder.Reconnect(), reader.CodeHistoryUnavailable, "1033")
	_, err := readertest.Open(t, c.source, "start_block=1010")
	wantError(t, err, reader.CodeHistoryUnavailable, "1033")
}

func TestChangeOfColumnsEndsNoCursor(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	c.write(twentyBlocks)
	stayed, moved := c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()
	for _, change := range []string{"ADD fee int NOT NULL DEFAULT 0", "DROP fee"} {
		c.db.Do("ALTER TABLE transfers " + change)
		c.write(".")
		stayed.Drain().Source, moved.Source = c.anotherInstance(), c.anotherInstance()
		c.wantAll(stayed.Resume())
		moved.Resume()
	}
	stayed.WantForks(1014, 1015)

	c.db.Do("ALTER TABLE transfers ADD fee int; DELETE FROM transfers WHERE block_number = 1012 AND log_index = 1")
	wantError(t, moved.Reconnect(), reader.CodeGenerationChanged, "which was final")
}

func TestChangeOfColumnsThatAReadWaitsForEndsNoCursor(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	// With a pool of its own, each read has the connection that has parsed it before.
	c.source = open(t, pgtest.Open(t, c.db.URL).Pool, c.Style.File(), indexer.Options{})
	c.write(twentyBlocks)
	holder := c.subscribe("from=oldest&irreversible=true").Drain()

	// After this, Postgres parses the read anew, and meets the lock in the midst of that.
	c.db.Do("CREATE INDEX ON approvals (sender)")
	altering, err := c.db.Begin(t.Context())
	must(t, err)
	_, err = altering.Exec(t.Context(), "ALTER TABLE transfers ADD fee int DEFAULT 7")
	must(t, err)
	var reading errgroup.Group
	reading.Go(func() (err error) {
		for err = holder.TryDrain(); err != nil && t.Context().Err() == nil && strings.Contains(err.Error(), "lock"); {
			err = holder.TryDrain()
		}
		return err
	})
	pgtest.Eventually(t, "the read waits", func() bool {
		return c.db.Count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'") > 0
	})
	must(t, altering.Commit(t.Context()))
	must(t, reading.Wait())

	c.write(twentyBlocks)
	holder.Drain()
	c.db.Do("ALTER TABLE transfers DROP fee")
	holder.Source = c.anotherInstance()
	holder.Resume()
}

func TestChangeOfColumnsEndsNoCursorWhileFinalIsMovedBack(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Shovel)
	c.write(strings.Repeat("x", 20))
	reversible, irreversible := c.subscribe("from=oldest").Drain(), c.subscribe("from=oldest&irreversible=true").Drain()
	c.fork(1016, "")
	for _, change := range []string{"ADD fee int NOT NULL DEFAULT 0", "DROP fee"} {
		reversible.Drain()
		c.db.Do("ALTER TABLE transfers " + change)
		c.wantAll(reversible.Drain())
		irreversible.Drain()
	}

	c.db.Do("ALTER TABLE transfers ADD fee int DEFAULT 1; DELETE FROM transfers WHERE block_number = 1012 AND log_index = 1")
	c.write("....")
	wantError(t, irreversible.TryDrain(), reader.CodeGenerationChanged, "block 1013, which was final")
}

func TestOtherTablesInTheFileEndACursor(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Ponder)
	c.write("xx")
	holder := c.subscribe("from=oldest").Drain()
	holder.Source = open(t, c.db.Pool, strings.Replace(c.Style.File(), "tx_index, ", "", 1), indexer.Options{})
	wantError(t, holder.Reconnect(), reader.CodeGenerationChanged, "indexer's file")
}

func TestPondersCheckpointsAreReadAsItMeansThem(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Ponder)
	// Its first checkpoint names block 1000, whose rows are still to come.
	early := c.subscribe("from=now&irreversible=true").Drain()
	c.write("x......")
	c.wantAll(early.Drain())

	c.db.Do("INSERT INTO _ponder_checkpoint VALUES ('base', 8453, $1, $2, $3)", sim.Checkpoint(8453, 2090), sim.Checkpoint(8453, 2080), sim.Checkpoint(8453, 2070))
	_, err := c.source.Status(t.Context())
	wantError(t, err, reader.CodeUnavailable, "several rows")
	for _, chain := range []string{"base", "8453"} {
		status, err := open(t, c.db.Pool, c.Style.File()+"chain: "+chain, indexer.Options{}).Status(t.Context())
		if err != nil || status.Head != 2090 || status.Final != 2070 || status.HeadTime.IsZero() {
			t.Errorf("the status of %s is %+v, with %v", chain, status, err)
		}
	}
	c.db.Do("UPDATE _ponder_checkpoint SET latest_checkpoint = $1", sim.Checkpoint(1, 1006))
	_, err = open(t, c.db.Pool, c.Style.File()+"chain: base", indexer.Options{}).Status(t.Context())
	wantError(t, err, reader.CodeUnavailable, "no row")
}

func TestRowsGoByBlockThenOrderThenTable(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE TABLE progress AS SELECT 10 AS height;
		CREATE TABLE logs (id text, "blockNumber" numeric(78, 0), tx int, index bigint, chain int, "from" text);
		CREATE TABLE "Calls" (id text, block int, tx smallint, "from" text);
		INSERT INTO logs VALUES ('above', 11, 0, 0, 1), ('f', 10, 0, 0, 1), ('e', 9, 10, 0, 1), ('c', 9, 2, 10, 1), ('elsewhere', 9, 2, 5, 2), ('b', 9, 2, 9, 1);
		INSERT INTO "Calls" VALUES ('d', 9, 10, '0x00000000219ab540356cbb839cbe05303d7705fa'), ('a', 9, 2, NULL), ('unplaced', NULL, 0, NULL)`)
	source := open(t, db.Pool, `
status: SELECT height AS head, height AS final FROM progress; 
commits: progress
oldest: never
tables:
  - {name: logs, block: blockNumber, order: [tx, index], where: chain = 1 -- ours}
  - {name: '"Calls"', block: BLOCK, order: tx}`, indexer.Options{HistoryRows: 2})
	for query, want := range map[string]string{"": "abcdef", `tables="Calls"`: "ad", "where.from=0x00000000219ab540356cBB839Cbe05303d7705Fa": "d"} {
		var got strings.Builder
		for _, entry := range readertest.Subscribe(t, source, "from=oldest&"+query).Drain().Entries {
			_, id, _ := strings.Cut(entry.ID, " ")
			got.WriteString(id)
		}
		if got.String() != want {
			t.Errorf("%q gave %s, want %s", query, &got, want)
		}
	}
}

const logsFile = `{status: "SELECT 1 AS head, 1 AS final", commits: logs, oldest: never, tables: [{name: logs, block: block, order: index}]}`

func TestRowsWithNullInAUniqueOrderKeepTheirPlaces(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE TABLE logs (id text, block int, index int, UNIQUE (block, index)); INSERT INTO logs VALUES ('a', 1, NULL), ('b', 1, NULL)`)
	source := open(t, db.Pool, logsFile, indexer.Options{})
	before := readertest.Subscribe(t, source, "from=oldest").Drain().Entries
	db.Do("DELETE FROM logs WHERE id = 'a'; INSERT INTO logs VALUES ('a', 1, NULL)")
	must(t, readertest.Subscribe(t, source, "from=oldest").Drain().Differs(before))
}

func TestTextThatIsLongerInTheDatabaseLosesNoRow(t *testing.T) {
	t.Parallel()
	admin := pgtest.New(t)
	admin.Do("CREATE DATABASE japanese ENCODING EUC_JP TEMPLATE template0")
	db := pgtest.Open(t, pgtest.Shared(t).URL("japanese")+"&client_encoding=UTF8")
	// This letter has three bytes there, and two in UTF-8.
	db.Do(`CREATE TABLE logs AS SELECT n::text AS id, 1 AS block, n AS index, repeat('é', 1000) AS memo FROM generate_series(1, 5) n`)
	stream, err := readertest.OpenReader(open(t, db.Pool, logsFile, indexer.Options{}), reader.Request{"from": {"oldest"}})
	must(t, err)
	batch, err := stream.Start(t.Context())
	rows := 0
	for ; err == nil && batch.State == driver.More; rows += len(batch.Events) {
		batch, err = stream.Read(t.Context(), batch.End, 3000)
	}
	if err != nil || rows != 5 {
		t.Errorf("it read %d rows, and ended with %v", rows, err)
	}
}

func TestClientMayStartBeforeTheIndexerHas(t *testing.T) {
	t.Parallel()
	c := newChain(t, sim.Subsquid)
	clients := []*client{c.subscribe("from=now"), c.subscribe("from=oldest&irreversible=true"), c.subscribe("confirmations=8")}
	for _, kind := range "xx.x........" {
		c.write(string(kind))
		for _, holder := range clients {
			holder.Resume()
		}
	}
	for _, holder := range clients {
		c.wantAll(holder)
	}
}
