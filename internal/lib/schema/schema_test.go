package schema_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

// load takes the names and the texts of files, in turns.
func load(steps map[int]schema.Step, files ...string) *schema.Set {
	folder := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		folder["demo/"+files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return schema.Load(folder, "demo", steps)
}

func withAnswer(definition string) *schema.Set {
	return load(nil, "functions/answer.sql", "CREATE OR REPLACE FUNCTION pgfeed.answer"+definition+"; REVOKE ALL ON FUNCTION pgfeed.answer FROM PUBLIC;")
}

func up(t *testing.T, db *pgtest.Database, set *schema.Set) error {
	return set.Up(pgtest.Context(t), db.Pool, schema.Options{})
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

const answers = "SELECT count(*) FROM pg_proc WHERE proname = 'answer'"

func TestChangedFunctionKeepsItsGrants(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ definition, call string }{
		"body":            {"(n int) RETURNS int LANGUAGE sql AS 'SELECT 2'", "answer(0)"},
		"arguments":       {"(n int, m int) RETURNS int LANGUAGE sql AS 'SELECT 2'", "answer(0, 0)"},
		"argument's name": {"(m int) RETURNS int LANGUAGE sql AS 'SELECT 2'", "answer(m => 0)"},
		"result":          {"(n int) RETURNS bigint LANGUAGE sql AS 'SELECT 2'", "answer(0)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := pgtest.New(t)
			must(t, up(t, db, withAnswer("(n int) RETURNS int LANGUAGE sql AS 'SELECT 1'")))
			granted, other := db.As("USAGE ON SCHEMA pgfeed", "EXECUTE ON FUNCTION pgfeed.answer"), db.As("USAGE ON SCHEMA pgfeed")

			must(t, up(t, db, withAnswer(tc.definition)))
			if got := granted.Count("SELECT pgfeed." + tc.call); got != 2 || db.Count(answers) != 1 {
				t.Errorf("it gives %d, and there are %d of it", got, db.Count(answers))
			}
			if _, err := other.Exec(t.Context(), "SELECT pgfeed."+tc.call); !pgcode.Is(err, pgcode.NoPrivilege) {
				t.Errorf("a role without the grant got %v", err)
			}

			db.Do("GRANT EXECUTE ON FUNCTION pgfeed.answer TO PUBLIC")
			must(t, up(t, db, withAnswer("(n int) RETURNS int LANGUAGE sql AS 'SELECT 3'")))
			if _, err := other.Exec(t.Context(), "SELECT pgfeed.answer(0)"); !pgcode.Is(err, pgcode.NoPrivilege) {
				t.Errorf("it has stayed open to all, as a restore without privileges leaves it: %v", err)
			}
		})
	}
}

func TestFunctionIsAppliedOnceAndGoesWithItsFile(t *testing.T) {
	t.Parallel()
	db, set := pgtest.New(t), withAnswer("() RETURNS int LANGUAGE sql AS 'SELECT 1'")
	must(t, up(t, db, set))
	db.Do("CREATE FUNCTION pgfeed.theirs() RETURNS int LANGUAGE sql AS 'SELECT 1'")
	const version = "SELECT xmin::text::bigint FROM pg_proc WHERE proname = 'answer'"
	before := db.Count(version)
	must(t, up(t, db, set))
	if db.Count(version) != before {
		t.Error("an unchanged function was applied again")
	}

	must(t, up(t, db, load(nil)))
	if db.Count(answers) != 0 {
		t.Error("the function has outlasted its file")
	}
	db.Do("SELECT pgfeed.theirs()")
}

func TestOtherFormatsAreRefused(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	older, present, newer := load(nil), load(nil, "00002_a.sql", ""), load(nil, "00003_b.sql", "")
	changed := load(nil, "00002_a.sql", "", "functions/f.sql", "CREATE OR REPLACE FUNCTION pgfeed.f() RETURNS int LANGUAGE sql AS 'SELECT 1'")
	if installed, err := present.Check(t.Context(), db.Pool); installed || err != nil {
		t.Errorf("an empty database gives %t and %v", installed, err)
	}
	db.Do("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")
	must(t, up(t, db, present))
	server := db.As("USAGE ON SCHEMA pgfeed")
	server.Do("SELECT " + present.Guard())

	for set, remedy := range map[*schema.Set]string{older: "use a newer pgfeed", changed: "run `pgfeed migrate`", newer: "run `pgfeed migrate`"} {
		_, err := server.Exec(t.Context(), "SELECT "+set.Guard())
		wantError(t, err, remedy+" (SQLSTATE "+pgcode.OtherFormat)
		_, err = set.Check(t.Context(), server.Pool)
		wantError(t, err, remedy)
	}
	wantError(t, up(t, db, older), "use a newer pgfeed")
	wantError(t, older.Down(t.Context(), db.Pool), "use a newer pgfeed")
	server.Do("SELECT " + present.Guard())
}

func TestUpgradeWaitsForATransactionThatHasCheckedTheFormat(t *testing.T) {
	t.Parallel()
	db, old := pgtest.New(t), load(nil)
	must(t, up(t, db, old))
	release := db.Hold("SELECT " + old.Guard())

	var upgrade errgroup.Group
	upgrade.Go(func() error { return up(t, db, load(nil, "00002_a.sql", "")) })
	pgtest.Eventually(t, "the upgrade waits", func() bool {
		return db.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'pgfeed.demo_format'::regclass") > 0
	})
	release()
	must(t, upgrade.Wait())
}

func TestFailedUpgradeKeepsOnlyWhatAskedToBeCommitted(t *testing.T) {
	t.Parallel()
	db, old := pgtest.New(t), load(nil)
	must(t, up(t, db, old))
	files := []string{"00002_a.sql", "-- pgfeed: commit\nCREATE TABLE pgfeed.a ()", "00003_b.sql", "CREATE TABLE pgfeed.b ()"}
	failing := load(map[int]schema.Step{3: func(context.Context, pgx.Tx) error { return errors.New("no luck") }}, files...)
	wantError(t, up(t, db, failing), "migration 3: no luck")
	const tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'pgfeed'"
	if got := db.Count(tables); got != 1 {
		t.Errorf("there are %d tables", got)
	}
	for _, set := range []*schema.Set{old, failing} {
		if _, err := db.Exec(t.Context(), "SELECT "+set.Guard()); !pgcode.Is(err, pgcode.OtherFormat) {
			t.Errorf("halfway, a server gets %v", err)
		}
	}

	must(t, up(t, db, load(nil, files...)))
	if got := db.Count(tables); got != 2 {
		t.Errorf("there are %d tables", got)
	}
}
