package changelog_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestOutboxThatDeletesItsOwnRowsLosesNone(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	// They are more than one segment takes.
	const rows = 4100
	s := newStore(t, docs+meddler("INSERT", "DELETE FROM docs WHERE id = NEW.id"), "docs")
	client := s.subscribe("")
	s.write(fmt.Sprintf("INSERT INTO docs VALUES (0); INSERT INTO docs SELECT generate_series(1, %d)", rows))
	var want []string
	for id := range rows + 1 {
		want = append(want, fmt.Sprint("insert ", id), fmt.Sprint("delete ", id))
	}
	if transcript(client.Drain()) != strings.Join(want, ", ") {
		t.Errorf("%d messages came, which are not each insert and then its delete", len(client.Messages))
	}
}

func TestRowsThatAreChangedLongBeforeTheirTriggerLeaveCopiesExact(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+meddler("INSERT", "IF NEW.id = 1 THEN DELETE FROM docs WHERE id % 3 = 0; UPDATE docs SET tenant = 8 WHERE id % 3 = 1; END IF"), "docs")
	all, own := s.subscribe("ops=insert"), s.subscribe("where.tenant=7")
	s.write("INSERT INTO docs SELECT generate_series(1, 4500), 7")
	must(t, own.Drain().Rows.Differs(s.RowsWhere("tenant = 7", "public.docs", "id")))
	if inserts := len(all.Drain().Entries); inserts != 4500 {
		t.Errorf("%d inserts came", inserts)
	}
}

func TestOwnTriggersNeverDisorderARow(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 4, func(t *testing.T, random *rand.Rand) {
		statement := func() string {
			from := random.IntN(6)
			ids := fmt.Sprintf("id BETWEEN %d AND %d", from, from+random.IntN(3))
			return []string{
				fmt.Sprintf("INSERT INTO docs SELECT generate_series(%d, %d), %d ON CONFLICT (id) DO UPDATE SET body = random()", from, from+2, 7+random.IntN(2)),
				"UPDATE docs SET tenant = 15 - tenant, body = random() WHERE " + ids,
				"DELETE FROM docs WHERE " + ids,
				"UPDATE docs SET id = id + 10 WHERE " + ids + " AND NOT EXISTS (SELECT FROM docs other WHERE other.id = docs.id + 10)",
			}[random.IntN(4)]
		}
		s := newStore(t, orders+meddler("INSERT OR UPDATE OR DELETE", "EXECUTE current_setting('test.meddling')"), "docs")
		client, own := s.subscribe("include=old"), s.subscribe("where.tenant=7")
		for range 40 {
			s.Do(fmt.Sprintf("SET LOCAL test.meddling = $$%s$$; %s; %s; DELETE FROM docs WHERE id > 12", statement(), statement(), statement()))
		}
		s.sequence()
		// Each change begins where the last one of its row has ended.
		rows := map[string]string{}
		for _, m := range client.Drain().Messages {
			if id := m.Key["id"]; rows[id] != string(m.Old) {
				t.Fatalf("the %s of %s is from %s, but the row was %q", m.Op, id, m.Old, rows[id])
			} else if rows[id] = string(m.Data); m.Op == "delete" {
				delete(rows, id)
			}
		}
		s.wantDocs(client)
		must(t, own.Drain().Rows.Differs(s.RowsWhere("tenant = 7", "public.docs", "id")))
	})
}

func TestDeepJSONEndsNoOtherTenantsStream(t *testing.T) {
	t.Parallel()
	s := newStore(t, "CREATE TABLE docs (id int PRIMARY KEY, tenant int, body jsonb, secret text)")
	s.track("docs", "tenant", "body")
	other, own := s.subscribe("where.tenant=7"), s.subscribe("where.tenant=8")
	// This finds the deepest that Postgres takes.
	s.write(`DO $$ DECLARE depth int := 0; step int := 65536; BEGIN
		WHILE step > 0 LOOP
			BEGIN PERFORM (repeat('[', depth + step) || repeat(']', depth + step))::jsonb; depth := depth + step; EXCEPTION WHEN OTHERS THEN END;
			step := step / 2;
		END LOOP;
		INSERT INTO docs VALUES (1, 8, (repeat('[', depth - 20) || repeat(']', depth - 20))::jsonb);
	END $$`)
	s.write("UPDATE docs SET id = 2; DELETE FROM docs; INSERT INTO docs VALUES (3, 7)")
	wantTranscript(t, other, "insert 3")
	wantTranscript(t, own, "insert 1, delete 1, insert 2, delete 2")
}

func TestChangeThatIsTooLargeIsALossAndFailsNoWriter(t *testing.T) {
	pgtest.Slow(t, "it spells 270 MB several times")
	t.Parallel()
	s := newStore(t, `CREATE TABLE docs (id int PRIMARY KEY, n int, blob bytea); INSERT INTO docs VALUES (1, 0, repeat('x', 270000000)::bytea)`, "docs")
	client := s.subscribe("")
	s.write("UPDATE docs SET n = n + 1")
	wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "too large to log")
}

func TestValueThatItsCastCannotHoldIsSentAsText(t *testing.T) {
	t.Parallel()
	if os.Getenv("PGFEED_POSTGRES_BIN") != "" {
		t.Skip("only the default Postgres has PostGIS")
	}
	db := pgtest.New(t)
	if db.Count("SELECT count(*) FROM pg_available_extensions WHERE name = 'postgis'") == 0 {
		pgtest.Missing(t, "PostGIS")
	}
	s := newStoreIn(t, db, "CREATE EXTENSION postgis; CREATE TABLE docs (id int PRIMARY KEY, shape geometry, more geometry[])", "docs")
	live := s.subscribe("")
	s.write(`INSERT INTO docs VALUES (1, 'POINT Z (1 2 3)', NULL), (2, 'SRID=4326;POINT M (1 2 3)', NULL), (3, 'CIRCULARSTRING(0 0, 1 1, 2 0)', NULL),
		(4, NULL, ARRAY['POINT (1 2)', 'POINT ZM (1 2 3 4)']::geometry[])`)
	must(t, s.subscribe("from=snapshot").Drain().Rows.Differs(live.Drain().Rows))
	for i, m := range live.Messages {
		const isWhole = `SELECT count(*) FROM docs WHERE id = $1 AND CASE id WHEN 1 THEN $2::json #>> '{shape,coordinates}' = '[1,2,3]'
			WHEN 4 THEN $2::json ->> 'more' = more::text ELSE $2::json ->> 'shape' = shape::text END`
		if s.Count(isWhole, i+1, string(m.Data)) != 1 {
			t.Errorf("row %d is %s", i+1, m.Data)
		}
	}
}

// listen returns a function that counts the notifications so far.
func (s *store) listen() (count func() int) {
	conn, err := pgx.Connect(s.t.Context(), s.URL)
	must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	_, err = conn.Exec(s.t.Context(), "LISTEN pgfeed_table; LISTEN mark")
	must(s.t, err)
	heard := 0
	return func() int {
		s.Do("NOTIFY mark")
		for {
			notification, err := conn.WaitForNotification(pgtest.Context(s.t))
			if must(s.t, err); notification.Channel == "mark" {
				return heard
			}
			heard++
		}
	}
}

func TestOnlyACommitUnderWayKeepsOthersFromNotifying(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs, "docs")
	client, heard := s.subscribe(""), s.listen()
	open := s.begin("BEGIN; INSERT INTO docs VALUES (1)")
	s.Do("INSERT INTO docs VALUES (2), (3)")
	if count := heard(); count != 1 {
		t.Errorf("beside an open transaction, %d notifications came", count)
	}
	// This runs the trigger that its commit would.
	open("SET CONSTRAINTS ALL IMMEDIATE")
	s.Do("INSERT INTO docs VALUES (4)")
	for range 3 {
		if more, err := s.source.(driver.Sequencer).Sequence(t.Context()); !more || err != nil || heard() != 1 {
			t.Errorf("beside a commit under way, the server has more: %t, with %v and %d notifications", more, err, heard())
		}
	}
	open("COMMIT")
	s.sequence()
	wantTranscript(t, client, "insert 2, insert 3, insert 4, insert 1")
}

func TestCommitThatWaitsForAStandbyFailsNoOtherWriter(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStoreIn(t, pgtest.NewIn(t, pgtest.Own(t, "synchronous_standby_names=absent", "synchronous_commit=local")), docs+notes, "docs", "notes")
	client := s.subscribe("tables=notes")
	var waiting errgroup.Group
	waiting.Go(func() error {
		_, err := s.Exec(t.Context(), "SET LOCAL synchronous_commit = on; INSERT INTO docs VALUES (1)")
		return err
	})
	pgtest.Eventually(t, "a commit waits", func() bool { return s.Count("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") == 1 })
	s.Do("SET LOCAL lock_timeout = '10ms'; INSERT INTO notes VALUES (2)")
	wantTranscript(t, client.Resume(), "insert 2")
	s.Do("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	must(t, waiting.Wait())
}

func TestWriteWithinARestrictedOperationCommitsAndNotifies(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs+`CREATE FUNCTION note() RETURNS int LANGUAGE sql AS 'INSERT INTO public.docs VALUES (1) RETURNING id';
		CREATE MATERIALIZED VIEW noted AS SELECT note() WITH NO DATA`, "docs")
	client, heard := s.subscribe(""), s.listen()
	s.write("REFRESH MATERIALIZED VIEW noted")
	if wantTranscript(t, client, "insert 1"); heard() != 1 {
		t.Errorf("%d notifications came", heard())
	}
}

func TestVirtualColumnsHarmNoWriter(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	if db.Count("SELECT current_setting('server_version_num')::int") < 180000 {
		t.Skip("virtual columns came with PostgreSQL 18")
	}
	s := newStoreIn(t, db, "CREATE TABLE docs (id int PRIMARY KEY, n int, gone int, twice int GENERATED ALWAYS AS (n * 2) VIRTUAL); INSERT INTO docs VALUES (9, 9)", "docs")
	client := s.subscribe("")
	first, second := s.begin("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO docs VALUES (1, 1)"), s.begin("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO docs VALUES (2, 2)")
	first("INSERT INTO docs VALUES (3, 3)")
	second("INSERT INTO docs VALUES (4, 4); COMMIT")
	first("COMMIT")

	first("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	s.Do("ALTER TABLE docs DROP gone")
	first("UPDATE docs SET n = n + 1; COMMIT")
	s.sequence()
	s.wantDocs(client)
}
