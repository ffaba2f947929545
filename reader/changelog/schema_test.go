package changelog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
)

func TestSchemaComesBeforeTheFirstChangeInTheNewShape(t *testing.T) {
	t.Parallel()
	const mood = "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE docs (id int PRIMARY KEY, body text, mood mood);"
	for alter, columns := range map[string]string{
		"ALTER TABLE docs ADD n numeric(5,2) DEFAULT 1": "{id integer} {body text} {mood public.mood} {n numeric(5,2)}",
		"ALTER TABLE docs ALTER body TYPE varchar(9)":   "{id integer} {body character varying(9)} {mood public.mood}",
		"ALTER TABLE docs RENAME id TO number":          "{number integer} {body text} {mood public.mood}",
		"ALTER TABLE docs DROP body":                    "{id integer} {mood public.mood}",
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'":  "{id integer} {body text} {mood public.mood}",
	} {
		for _, isolation := range []string{"READ COMMITTED", "REPEATABLE READ"} {
			t.Run(alter+" at "+isolation, func(t *testing.T) {
				t.Parallel()
				s := newStore(t, mood, "docs")
				told, resumed, plain := s.subscribe("include=schema"), s.subscribe("include=schema"), s.subscribe("")
				// This writer has planned its trigger, and has its snapshot from before.
				writer := s.begin("INSERT INTO docs VALUES (1)")
				if strings.HasPrefix(alter, "ALTER TYPE") {
					s.sequence()
				}
				writer("BEGIN ISOLATION LEVEL " + isolation + "; SELECT 1")
				s.Do(alter)
				writer("INSERT INTO docs VALUES (2); COMMIT")
				s.sequence()
				writer("INSERT INTO docs VALUES (3)")
				s.sequence()

				want := "insert 1, schema [" + columns + "], insert 2, insert 3"
				// An old snapshot cannot see a new column's length, so that is announced afterwards.
				if short := strings.NewReplacer("(5,2)", "", "(9)", "").Replace(columns); short != columns && isolation != "READ COMMITTED" {
					want = "insert 1, schema [" + short + "], insert 2, schema [" + columns + "], insert 3"
				}
				wantTranscript(t, told, want)
				wantTranscript(t, drainOneByOne(t, resumed), want)
				wantTranscript(t, plain, "insert 1, insert 2, insert 3")
			})
		}
	}
}

func TestSchemaIsAnnouncedOnceAndWithoutAChange(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+notes+"INSERT INTO docs VALUES (1, 'a')", "docs", "notes")
	client, other := s.subscribe("include=schema"), s.subscribe("include=schema&tables=notes")
	s.write("ALTER TABLE docs ALTER body SET DEFAULT '', ALTER body SET NOT NULL; CREATE INDEX ON docs (body)")
	wantTranscript(t, client, "")
	s.write("ALTER TABLE docs ALTER body TYPE text USING upper(body)")
	wantTranscript(t, client.Resume().Resume(), "schema [{id integer} {body text}]")
	wantTranscript(t, other, "")
	wantTranscript(t, drainOneByOne(t, s.subscribe("include=schema&from=snapshot")), "snapshot 1")
}

func TestRenameNeverExposesAColumnThatWasLeftOut(t *testing.T) {
	t.Parallel()
	s := newStore(t, "CREATE TABLE docs (id int PRIMARY KEY, body text, secret text); INSERT INTO docs VALUES (1, 'b', 'hush')")
	s.track("docs", "body")
	client := s.subscribe("from=snapshot&include=schema,resets")
	early := s.begin("UPDATE docs SET id = id")
	early("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	s.Do("ALTER TABLE docs RENAME body TO text; ALTER TABLE docs RENAME secret TO body")
	early("INSERT INTO docs VALUES (2, 'b', 'hush'); COMMIT")
	client.Drain()
	s.track("docs", "text")
	s.write("UPDATE docs SET text = 'c'; UPDATE docs SET text = 'b'")
	want := ledger.Rows{`public.docs {"id":"1"}`: `{"id":1,"text":"b"}`, `public.docs {"id":"2"}`: `{"id":2,"text":"b"}`}
	must(t, client.Drain().Rows.Differs(want))
	if all := fmt.Sprint(client.Entries); strings.Contains(all, "hush") {
		t.Errorf("the client has had %s", all)
	}
}

func TestSnapshotGoesOnAfterItsKeyIsRenamed(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1), (2), (3)", "docs")
	client := s.subscribe("from=snapshot&include=schema")
	must(t, client.Read(1, 1))
	s.Do("ALTER TABLE docs RENAME id TO number")
	wantTranscript(t, client.Resume(), "snapshot 1, snapshot 2, snapshot 3, schema [{number integer} {body text}]")
}
