package changelog_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestConformance(t *testing.T) {
	readertest.Conform(t, readertest.Subject{
		Open: func(pool *pgxpool.Pool) reader.Source { return changelog.New(pool, changelog.Options{}) },
		SetUp: func(t *testing.T, db *pgtest.Database) readertest.Writer {
			s := newStoreIn(t, db, docs+"CREATE TABLE notes (id serial PRIMARY KEY)", "docs", "notes")
			return readertest.Writer{
				Commit: func() int {
					s.Do("INSERT INTO docs VALUES (1); DELETE FROM docs; INSERT INTO notes DEFAULT VALUES")
					if pgtest.CapturesWAL() {
						// This is the source that reads the slot.
						s.sequence()
					}
					return 3
				},
				Prune: func() { s.Do("SELECT pgfeed.prune_changes(1000, '0')") },
			}
		},
		Filters: [][2]string{
			{"tables=docs", `tables=PUBLIC."docs",docs`},
			{"ops=delete", "ops=DELETE"},
			{"tables=docs,notes&ops=insert", "ops=insert&tables=notes&tables=public.docs"},
		},
	})
}
