package changelog_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func FuzzForgedCursor(f *testing.F) {
	db := pgtest.New(f)
	db.Do("CREATE TABLE docs (shelf text, id int, PRIMARY KEY (shelf, id))")
	must(f, migrations.Up(f.Context(), db.Pool, migrations.Table))
	_, err := changelog.Track(f.Context(), db.Pool, "docs", nil)
	must(f, err)
	db.Do("INSERT INTO docs SELECT 'it''s', generate_series(1, 9)")
	readertest.FuzzCursors(f, changelog.New(db.Pool, changelog.Options{}),
		reader.Request{"from": {"oldest"}}, reader.Request{"from": {"snapshot"}, "tables": {"docs"}})
}

func FuzzRequest(f *testing.F) {
	readertest.FuzzRequests(f, changelog.New(nil, changelog.Options{}),
		`tables=a."b,c",d&ops=Insert&after_time=2026-01-02 03:04:05 02`, "after_seq=1&generation=g")
}

func FuzzGrant(f *testing.F) {
	db := pgtest.New(f)
	db.Do("CREATE TABLE docs (id int PRIMARY KEY, shelf text, pages numeric); CREATE TABLE notes (id int PRIMARY KEY, shelf text)")
	must(f, migrations.Up(f.Context(), db.Pool, migrations.Table))
	for _, table := range []string{"docs", "notes"} {
		_, err := changelog.Track(f.Context(), db.Pool, table, nil)
		must(f, err)
	}
	db.Do(`INSERT INTO docs VALUES (1, 'a', 1.5), (2, 'b', 2), (3, 'a,b', NULL); INSERT INTO notes VALUES (1, 'a'), (2, '');
		UPDATE docs SET shelf = 'a' WHERE id = 2; UPDATE docs SET pages = 7 WHERE id = 1; DELETE FROM notes WHERE id = 1`)
	source := changelog.New(db.Pool, changelog.Options{})
	_, err := source.(driver.Sequencer).Sequence(f.Context())
	must(f, err)
	readertest.FuzzGrants(f, source,
		[2]string{"tables=Docs&where.pages=1.50", "tables=docs,notes&where.shelf=a"},
		[2]string{"ops=update&include=old", "ops=update,delete"},
		[2]string{"where.shelf=a,b&tables=docs", "ops=insert&where.shelf=a,b"},
		[2]string{`where.Shelf="a,b"`, `where.shelf="a,b",b`})
}
