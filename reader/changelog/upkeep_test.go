package changelog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// newOwnedStore has its tables made and tracked by a role that is no superuser, and returns the superuser's way in too.
func newOwnedStore(t *testing.T, sql string, tables ...string) (s *store, admin *pgtest.Database) {
	admin = pgtest.New(t)
	owner := admin.As("ALL ON SCHEMA public", "CREATE ON DATABASE "+admin.Config().ConnConfig.Database)
	if pgtest.CapturesWAL() {
		admin.Do("ALTER ROLE " + owner.Config().ConnConfig.User + " REPLICATION")
	}
	return newStoreIn(t, owner, sql, tables...), admin
}

func TestMendingOrReplacingATableKeepsItsColumnsOut(t *testing.T) {
	t.Parallel()
	for name, upkeep := range map[string]string{
		"a trigger was disabled": "ALTER TABLE docs DISABLE TRIGGER ALL",
		"it was swapped":         "CREATE TABLE fresh (LIKE docs INCLUDING ALL); ALTER TABLE docs RENAME TO stale; ALTER TABLE fresh RENAME TO docs",
		"it was made anew":       "DROP TABLE docs; CREATE TABLE docs (secret text, id int PRIMARY KEY, body text)",
		// The restored catalog has other ids, and the audit has not seen the renames.
		"it was restored": `ALTER TABLE docs RENAME body TO text; ALTER TABLE docs RENAME secret TO body; ALTER TABLE docs RENAME text TO secret;
			UPDATE pgfeed.tracked SET installation = 'another'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, "CREATE TABLE docs (id int PRIMARY KEY, body text, secret text)")
			s.track("docs", "body")
			client := s.subscribe("include=resets")
			s.Do(upkeep)
			want := `{"id":1,"body":"open"}`
			if name == "it was restored" {
				want = `{"id":1}`
				s.sequence()
			} else {
				s.track("docs")
			}
			s.write("INSERT INTO docs (id, body, secret) VALUES (1, 'open', 'hush')")
			if last := client.Drain().Messages[len(client.Messages)-1]; client.Messages[0].Type != "reset" || string(last.Data) != want {
				t.Errorf("the client has had %s, and last %s", transcript(client), last.Data)
			}
		})
	}
}

func TestPartitionThatAnotherRoleMakesIsNoLoss(t *testing.T) {
	t.Parallel()
	s, admin := newOwnedStore(t, partitionedDocs, "docs")
	client := s.subscribe("")
	admin.Do("CREATE TABLE nightly PARTITION OF docs FOR VALUES FROM (200) TO (300)")
	s.write("INSERT INTO docs VALUES (201), (202), (203); UPDATE docs SET id = 204 WHERE id = 201; DELETE FROM docs WHERE id = 202")
	s.write("INSERT INTO docs VALUES (203) ON CONFLICT (id) DO UPDATE SET body = 'again'")
	wantChanges(t, client, "insert 201", "insert 202", "insert 203", "delete 201", "insert 204", "delete 202", "update 203")

	admin.Do("CREATE TABLE filled (LIKE docs); INSERT INTO filled VALUES (300); ALTER TABLE docs ATTACH PARTITION filled FOR VALUES FROM (300) TO (400)")
	s.sequence()
	wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "attached with rows")
}

func TestFormerPartitionThatIsEmptiedAndDroppedIsNoFurtherLoss(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs, "docs")
	client := s.subscribe("include=resets")
	s.write("ALTER TABLE docs DETACH PARTITION low")
	s.write("TRUNCATE low; DROP TABLE low")
	wantTranscript(t, client, "reset public.docs")
}

func TestDDLThatIsUndoneAtOnceIsAnnounced(t *testing.T) {
	t.Parallel()
	const before = "schema [{id integer} {mood public.mood}]"
	for ddl, want := range map[[2]string]string{
		{"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "ALTER TYPE mood RENAME VALUE 'blue' TO 'sad'"}: before + ", update 1, update 1",
		{"ALTER TABLE docs ADD n int", "ALTER TABLE docs DROP n"}:                                        "schema [{id integer} {mood public.mood} {n integer}], update 1, " + before + ", update 1",
	} {
		s := newStore(t, "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE docs (id int PRIMARY KEY, mood mood); INSERT INTO docs VALUES (1, 'sad')", "docs")
		client := s.subscribe("include=schema")
		s.write(fmt.Sprintf("%s; UPDATE docs SET id = 1; %s; UPDATE docs SET id = 1", ddl[0], ddl[1]))
		wantTranscript(t, client, want)
	}
}

func TestKeyWhoseOperatorsHaveOtherNames(t *testing.T) {
	t.Parallel()
	s := newStore(t, "CREATE EXTENSION hstore; CREATE TABLE docs (id hstore PRIMARY KEY); INSERT INTO docs VALUES ('a=>1'), ('b=>2'), ('c=>3')", "docs")
	client := drainOneByOne(t, s.subscribe("from=snapshot"))
	s.write("UPDATE docs SET id = 'd=>4' WHERE id = 'a=>1'")
	s.wantDocs(client)
}

func TestRowSecurityThatIsForcedLaterShows(t *testing.T) {
	t.Parallel()
	s, _ := newOwnedStore(t, docs, "docs")
	s.Do("ALTER TABLE docs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
	known, err := changelog.Tables(t.Context(), s.Pool)
	if must(t, err); !strings.Contains(known[0].State(), "no snapshot") {
		t.Errorf("it is %s", known[0].State())
	}
	wantError(t, s.subscribe("from=snapshot").TryDrain(), reader.CodeUnavailable, "stop forcing it")
}

func TestVirtualColumnsHaveOldValuesAndAnnounceANewExpression(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	if db.Count("SELECT current_setting('server_version_num')::int") < 180000 {
		t.Skip("virtual columns came with PostgreSQL 18")
	}
	s := newStoreIn(t, db, "CREATE TABLE docs (id int PRIMARY KEY, gone int, n int, twice int GENERATED ALWAYS AS (n * 2) VIRTUAL); ALTER TABLE docs DROP gone", "docs")
	client := s.subscribe("where.twice=2&include=schema,old")
	s.write("INSERT INTO docs VALUES (1, 1), (2, 1); UPDATE docs SET n = 5 WHERE id = 1; DELETE FROM docs")
	s.write("ALTER TABLE docs ALTER twice SET EXPRESSION AS (n * 3)")
	wantTranscript(t, client, "insert 1, insert 2, delete 1, delete 2, schema [{id integer} {n integer} {twice integer}]")
	if old := string(client.Messages[3].Old); old != `{"id":2,"n":1,"twice":2}` {
		t.Errorf("the old row is %s", old)
	}
}
