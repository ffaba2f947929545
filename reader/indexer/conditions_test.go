package indexer_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/conditions"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

const thingsFile = `
status: SELECT head, head AS final FROM progress
oldest: never
commits: progress
tables: [{name: things, block: block, order: [id]}]`

func blocksOf(held *ledger.Ledger) (blocks []int64) {
	for _, entry := range held.Entries {
		blocks = append(blocks, entry.Block)
	}
	return blocks
}

func TestConditionsSelectWhatPostgresDoes(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 2, func(t *testing.T, random *rand.Rand) {
		db := pgtest.New(t)
		db.Do(conditions.TypesSQL + "CREATE TABLE progress AS SELECT 0 AS head; CREATE TABLE things (id int PRIMARY KEY, block int, " + conditions.Columns() + ")")
		db.Do("CREATE INDEX ON things (block);" + conditions.Indexes("things", ", block"))
		source := open(t, db.Pool, thingsFile, indexer.Options{HistoryRows: 16})
		tail := readertest.Tail(source, false)
		batch, err := tail.Start(t.Context())
		must(t, err)
		for id := range 50 {
			db.Do(fmt.Sprintf("INSERT INTO things VALUES (%d, 20 * %[1]d + 1, %s)", id, conditions.Values(random)))
		}
		db.Do("UPDATE progress SET head = 1000")
		live := readertest.ReadAll(t, tail, batch.End)

		for i := range 120 {
			where := conditions.Condition(random, i%4)
			rows, err := db.Query(t.Context(), "SELECT block::bigint FROM things WHERE "+where+" ORDER BY block")
			must(t, err)
			want, err := pgx.CollectRows(rows, pgx.RowTo[int64])
			must(t, err)
			c := readertest.Subscribe(t, source, "from=oldest&where="+url.QueryEscape(where)).Drain()
			if history, picked := blocksOf(&c.Ledger), blocksOf(c.Pick(live)); !slices.Equal(history, want) || !slices.Equal(picked, want) {
				t.Fatalf("%s gives %v in history and %v live, and Postgres %v", where, history, picked, want)
			}
		}
	})
}

func TestColumnsOfAnIndexer(t *testing.T) {
	t.Parallel()
	c := newChain(t, styles[0])
	c.write("x")
	narrow := c.subscribe("from=oldest&tables=transfers&columns=SENDER&where=" + url.QueryEscape("sender = 'alice' OR recipient = 'alice'")).Drain()
	if len(narrow.Messages) != 1 || gjson.GetBytes(narrow.Messages[0].Data, "@keys").Raw != `["sender"]` {
		t.Fatalf("got %v", narrow.Messages)
	}
	_, err := readertest.Narrow(t.Context(), c.source, "where=amount>1", "tables=transfers&columns=sender")
	wantError(t, err, reader.CodeForbidden, "amount, at character 1: it is not among the columns")

	shown := c.subscribe("tables=transfers&columns=recipient")
	c.write("x")
	c.db.Do("ALTER TABLE transfers RENAME recipient TO payee")
	for range 2 {
		err = shown.TryDrain()
	}
	wantError(t, err, reader.CodeBadRequest, "columns: recipient")
}
