package indexer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/indexer"
)

const oneTable = "\noldest: never\ntables:\n  - {name: logs, block: block, order: [index]}\n"

func TestBadFileIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	for file, mentions := range map[string]string{
		"":                              "needs status and commits",
		"preset: subsquid\n\tschema: a": "line 2",
		"preset: subsquid\ntabels: []":  "line 2: field tabels not found",
		"preset: subsquid\ntables:\n- name: a\n  blocks: b":                        "line 4: field blocks not found",
		"preset: subsquid\npreset: ponder":                                         "line 2",
		"preset: subsquid\ntables: logs":                                           "line 2: cannot unmarshal !!str `logs`",
		"preset: subsquid\ntables: {name: a}":                                      "tables is a list",
		"preset: subsquid":                                                         "tables: it needs",
		"preset: subsquid\ntables: [{name: a}]":                                    "public.a needs block",
		"preset: subsquid\ntables: [{block: a}]":                                   "number 1: name",
		"preset: graph" + oneTable:                                                 "not one of envio, ponder",
		"preset: ponder" + oneTable:                                                "needs schema",
		"preset: shovel\nsource: a\nintegrations: b" + oneTable:                    "depth",
		"preset: subsquid\ndepth: 3" + oneTable:                                    "depth belongs to preset: envio or rindexer or shovel",
		"preset: shovle\nsource: a\ndepth: 3" + oneTable:                           `"shovle" is not one of`,
		"preset: shovel\nsource: a\nintegrations: b\ndepth: six" + oneTable:        `whole number of blocks after which one is final, and is "six"`,
		"preset: subsquid\ntables:\n\t- {name: a, block: b}":                       "line 3 is indented with a tab",
		"preset: subsquid\ntables: [{name: a, block: b}]":                          "add `oldest: never`",
		"status: SELECT 1\ncommits: a\ntables: [{name: a, block: b}]":              "add `oldest: never`",
		"preset: envio\nchain: base" + oneTable:                                    "not a chain's id",
		"preset: rindexer\ndepth: 3" + oneTable:                                    "needs network",
		"preset: rindexer\nnetwork: a\ndepth: 3" + oneTable:                        "public.logs needs its schema",
		"preset: subsquid\ntables: [{name: a, block: b, order: [coalesce(c, 0)]}]": "put it in double quotes",
		"preset: subsquid\ntables: [{name: a, block: coalesce(c, 0)}]":             "a value that has a comma needs double quotes",
		"preset: subsquid\nstatus: SELECT 1" + oneTable:                            "either",
		"preset: subsquid" + oneTable + "  - {name: Public.LOGS, block: b}":        "listed twice",
	} {
		if _, err := indexer.ParseConfig([]byte(file)); err == nil || !strings.Contains(err.Error(), mentions) {
			t.Errorf("%q got %v, which should mention %q", file, err, mentions)
		}
	}
}

func TestFileThatDoesNotFitTheDatabaseIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do("CREATE TABLE progress AS SELECT 10 AS height; CREATE TABLE logs (block int, index int, hash text); CREATE SEQUENCE counter")
	db.Do(`CREATE TABLE "Transfer" (block int)`)
	for _, test := range [][3]string{
		{"name: logs", "name: log", "there is no table public.log"},
		{"name: logs", `name: "Transfer"`, `capitals need double quotes, which YAML keeps within single ones, as in name: 'public."Transfer"'`},
		{"block: block", "block: lower(range)", `"lower(range)" is neither a column of public.logs nor an expression: column "range" does not exist`},
		{"order: index", `order: "index, abs(index)"`, "give each value of an order by itself"},
		{"oldest: never", "oldest: now()", "must be a block's number"},
		{"FROM progress\ncommits: progress\noldest: never", "FROM progress -- oldest\ncommits: progress", "status has no column oldest"},
		{"block: block", "block: height", `public.logs has no column "height", but block, hash, index`},
		{"block: block", "block: hash", "a block is a whole number"},
		{"order: index", "order: log_index", `no column "log_index"`},
		{"order: index", "order: index, where: chain = 1", `"chain" does not exist`},
		{"}]", "}, {name: progress, block: height, order: height}, {name: pg_catalog.pg_class, block: relpages, order: relname}]", "cannot be sorted together"},
		{"FROM progress", "FROM progress WHERE false", "no row"},
		{"FROM progress", "FROM progress, generate_series(1, 2)", "several rows"},
		{"FROM progress", "FROM progres", `"progres" does not exist`},
		{"AS final", "AS safe", "final"},
		{"SELECT", "SELEKT", "syntax error"},
		{"height AS head", "'high' AS head", "high"},
		{"height AS head", "now() AS head", "timestamp"},
		{"height AS head", "nextval('counter') AS head", "only reads"},
		{"SELECT height AS head, height AS final FROM progress", "WITH gone AS (DELETE FROM progress RETURNING *) SELECT 1 AS head, 1 AS final", "only reads"},
	} {
		t.Run(test[1], func(t *testing.T) {
			_, err := open(t, db.Pool, strings.Replace(homeMade("height"), test[0], test[1], 1), indexer.Options{}).Status(t.Context())
			wantError(t, err, reader.CodeUnavailable, test[2])
		})
	}
	if db.Count("SELECT count(*) FROM progress, counter WHERE NOT is_called") != 1 {
		t.Error("a status has written")
	}
}

func TestExaminationGivesEachRemedy(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	examine := func(mentions ...string) {
		t.Helper()
		findings := fmt.Sprint(open(t, db.Pool, homeMade("height"), indexer.Options{}).(driver.Examiner).Examine(t.Context()))
		for _, words := range mentions {
			if !strings.Contains(findings, words) {
				t.Errorf("%s does not mention %q", findings, words)
			}
		}
	}
	db.Do("CREATE TABLE progress AS SELECT 10 AS height; CREATE TABLE logs AS SELECT 7 AS block, 0 AS index FROM generate_series(1, 2)")
	examine(`CREATE INDEX CONCURRENTLY ON "public"."logs" ("block", "index")`, "is not unique: rows of block 7")
	db.Do("UPDATE progress SET height = NULL")
	examine("no head, although the tables have rows")
	db.Do("DELETE FROM logs; CREATE UNIQUE INDEX ON logs (block, index)")
	examine("has an index on block", "an index keeps the order")
}
