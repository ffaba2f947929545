package changelog_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestWideRowsAfterNarrowOnesAreReadOnce(t *testing.T) {
	t.Parallel()
	const wide, width = 30, 400_000
	s := newStore(t, docs, "docs")
	s.write(fmt.Sprintf(`INSERT INTO docs SELECT generate_series(1, 1100), 'narrow';
		INSERT INTO docs SELECT 2000 + n, (SELECT string_agg(encode(sha512((n || ' ' || part)::bytea), 'hex'), '') FROM generate_series(1, %[2]d / 128) part) FROM generate_series(1, %[1]d) n`, wide, width))
	want := s.Rows("public.docs", "id")
	for _, query := range []string{"from=oldest", "from=oldest&tables=docs", "from=snapshot"} {
		// The log is compressed, to half with such rows.
		stored := int64(wide * (width - 128))
		if query != "from=snapshot" {
			stored = s.Count("SELECT sum(length(entries)) FROM pgfeed.changes")
		}
		pool, received := s.Counted()
		client := readertest.Subscribe(t, changelog.New(pool, changelog.Options{}), query).Drain()
		must(t, client.Rows.Differs(want))
		readertest.WantReadOnce(t, query, received.Load(), stored)
	}
}

func TestTextThatIsNotValidWedgesNothing(t *testing.T) {
	t.Parallel()
	// Each text is in the database's encoding, and the last two of each have no place in Unicode.
	for encoding, tc := range map[string]struct{ stored, keys, bodies []string }{
		"SQL_ASCII": {[]string{`c3a9`, `61e8`, `61e9`}, []string{"é", `a\xe8`, `a\xe9`}, []string{"é", "a\uFFFD", "a\uFFFD"}},
		"WIN1252":   {[]string{`80`, `e981`, `e98d`}, []string{"€", `é\x81`, `é\x8d`}, []string{"€", "é\uFFFD", "é\uFFFD"}},
		"LATIN1":    {[]string{`80`, `e9`, `ff`}, []string{"\u0080", "é", "ÿ"}, []string{"\u0080", "é", "ÿ"}},
		"EUC_JP":    {[]string{`a4a2`, `a4a2f5a1`, `a4a2f5a2`}, []string{"あ", `あ\xf5a1`, `あ\xf5a2`}, []string{"あ", "あ\uFFFD", "あ\uFFFD"}},
	} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			db := pgtest.NewWith(t, "ENCODING "+encoding)
			s := newStoreIn(t, db, "CREATE TABLE docs (id text PRIMARY KEY, body text)", "docs")
			want := ledger.Rows{}
			for i, stored := range tc.stored {
				s.write(fmt.Sprintf("INSERT INTO docs SELECT text, text FROM convert_from(decode('%s', 'hex'), '%s') text", stored, encoding))
				want[ledger.RowID("public.docs", map[string]string{"id": tc.keys[i]})] = fmt.Sprintf(`{"id":"%s","body":"%[1]s"}`, tc.bodies[i])
			}
			for _, query := range []string{"from=oldest", "from=oldest&tables=docs", "from=snapshot"} {
				// It resumes after every row, so each key has to travel in a cursor.
				client := s.subscribe(query)
				for client.State == driver.More {
					must(t, client.Read(1, math.MaxInt))
					must(t, client.Reconnect())
				}
				must(t, client.Rows.Differs(want))
			}
		})
	}
}

func TestNamesAreFoldedAsPostgresDoes(t *testing.T) {
	t.Parallel()
	s := newStore(t, `CREATE TABLE Ärzte (id int PRIMARY KEY); CREATE TABLE "ärzte" (id int PRIMARY KEY); CREATE TABLE öfen (id int PRIMARY KEY)`,
		"Ärzte", "ärzte", "öfen")
	s.write(`INSERT INTO Ärzte VALUES (1); INSERT INTO ärzte VALUES (2); INSERT INTO öfen VALUES (3)`)
	for typed, want := range map[string]string{"Ärzte": "1", "PUBLIC.ÄRZTE": "1", `"Ärzte"`: "1", "ärzte": "2", "Öfen": "3"} {
		wantChanges(t, s.subscribe("from=oldest&tables="+typed), "insert "+want)
	}
}

func TestNameThatHasBecomeAmbiguousKeepsItsFirstMeaning(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"CREATE SCHEMA archive; CREATE TABLE archive.docs (LIKE docs INCLUDING ALL)", "docs", "archive.docs")
	query, err := readertest.Parse(s.source, reader.Request{"tables": {"Docs"}, "ops": {"insert"}})
	must(t, err)
	resolver, request := s.source.(driver.Resolver), query.Filter
	resolved, err := resolver.Resolve(t.Context(), request)
	if err != nil || resolved.String() != "ops=insert&tables=public.docs" || request.String() != "ops=insert&tables=Docs" {
		t.Errorf("%v became %v, with %v", request, resolved, err)
	}
	wantError(t, s.refusal("tables=docs"), reader.CodeBadRequest, "give its schema")

	// Format 1 could not prove which table came first after a restore.
	s.Do("UPDATE pgfeed.tracked SET tracked_order = NULL")
	_, err = resolver.Resolve(t.Context(), request)
	wantError(t, err, reader.CodeBadRequest, "give its schema")
}

func TestResumeNeedsNoNumbering(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs, "docs")
	client := s.subscribe("")
	s.write("INSERT INTO docs VALUES (1)")
	release := s.Hold("LOCK pgfeed.changes IN EXCLUSIVE MODE")
	s.Do("INSERT INTO docs VALUES (2)")

	wantChanges(t, client.Resume(), "insert 1")
	if client.State != driver.Held {
		t.Errorf("with a change that waits for its number, the state is %d", client.State)
	}
	if err := s.refusal("from=now"); err == nil || reader.Classify(err) != reader.Transient {
		t.Errorf("a start that cannot be placed got %v", err)
	}
	release()
	s.sequence()
	wantChanges(t, client, "insert 1", "insert 2")
	if client.State != driver.AtTip {
		t.Errorf("after the lock, the state is %d", client.State)
	}
}
