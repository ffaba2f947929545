package changelog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// meddler is a trigger of the writer's own, whose name makes it fire before pgfeed's.
func meddler(event, statement string) string {
	return `CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + statement + `; RETURN NULL; END $$;
		CREATE TRIGGER "A" AFTER ` + event + ` ON docs FOR EACH ROW WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION meddle();`
}

func TestChangesLeadToTheTable(t *testing.T) {
	t.Parallel()
	const two = "INSERT INTO docs VALUES (2, 'b'), (3, 'c');"
	for _, tc := range []struct{ name, schema, writes, changes string }{
		{"plain", docs, two + "UPDATE docs SET body = 'B' WHERE id = 2; DELETE FROM docs WHERE id = 3", "insert 2,insert 3,update 2,delete 3"},
		{"rolled back", docs, "BEGIN; SAVEPOINT s;" + two + "ROLLBACK TO s; INSERT INTO docs VALUES (1); COMMIT", "insert 1"},
		{"upsert", docs, two + "INSERT INTO docs VALUES (2), (4) ON CONFLICT (id) DO UPDATE SET body = 'B'", "insert 2,insert 3,update 2,insert 4"},
		{"keys move onto each other", docs, two + "UPDATE docs SET id = id - 1", "insert 2,insert 3,delete 2,insert 1,delete 3,insert 2"},
		{"across partitions", partitionedDocs, two + "UPDATE docs SET id = 150 WHERE id = 2", "insert 2,insert 3,delete 2,insert 150"},
		{"as a replica", partitionedDocs, "SET LOCAL session_replication_role = replica;" + two, "insert 2,insert 3"},
		{"own trigger updates", docs + meddler("INSERT", "UPDATE docs SET body = 'new' WHERE id = 3"), two, "insert 3,update 3,insert 2,update 3"},
		{"own trigger deletes", docs + meddler("INSERT", "DELETE FROM docs WHERE id = 2"), two, "insert 2,delete 2,insert 3"},
		{"own trigger puts back", docs + meddler("DELETE", "INSERT INTO docs VALUES (OLD.id, 'gone')"), two + "DELETE FROM docs WHERE id = 2", "insert 2,insert 3,delete 2,insert 2"},
		{"own trigger fills the old key", docs + meddler("UPDATE", "INSERT INTO docs VALUES (OLD.id, 'moved')"), two + "UPDATE docs SET id = 9 WHERE id = 2", "insert 2,insert 3,delete 2,insert 2,insert 9"},
		{
			"own function updates", docs + "CREATE FUNCTION fix(n int) RETURNS void LANGUAGE sql AS $$ UPDATE docs SET body = 'new' WHERE id = n $$",
			"WITH made AS (INSERT INTO docs VALUES (1) RETURNING id) SELECT fix(id) FROM made", "insert 1,update 1",
		},
		{"json with a zero", "CREATE TABLE docs (id int PRIMARY KEY, body json)", `INSERT INTO docs VALUES (1, '"\u0000"'), (2, '1'); DELETE FROM docs WHERE id = 2`, "insert 1,insert 2,delete 2"},
		{"an equal key spelled anew", "CREATE TABLE docs (id numeric PRIMARY KEY)", "INSERT INTO docs VALUES (1.0); UPDATE docs SET id = 1.00", "insert 1.0,delete 1.0,insert 1.00"},
		{
			"the table is altered", docs,
			two + "ALTER TABLE docs ADD r int, ADD kept int; ALTER TABLE docs RENAME body TO text; ALTER TABLE docs DROP text; UPDATE docs SET r = id",
			"insert 2,insert 3,update 2,update 3",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, tc.schema, "docs")
			client := s.subscribe("")
			s.write(tc.writes)
			// The WAL has the changes of different rows in their true order, which a trigger cannot know.
			if !pgtest.CapturesWAL() || !strings.HasPrefix(tc.name, "own trigger") {
				wantChanges(t, client, strings.Split(tc.changes, ",")...)
			}
			s.wantDocs(client)
		})
	}
}

func TestRowPutBackIsNoticedInATransactionThatOnlyDeleted(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ schema, writes string }{
		"by a trigger": {meddler("DELETE", "INSERT INTO docs SELECT OLD.id, 'back' WHERE OLD.id > 2"), "DELETE FROM docs"},
		"by a function with settings": {
			`CREATE FUNCTION restore(n int) RETURNS void LANGUAGE plpgsql SET work_mem = '8MB' AS $$
			 BEGIN INSERT INTO docs SELECT n, 'back' WHERE n > 2; EXCEPTION WHEN division_by_zero THEN END $$`,
			"DELETE FROM docs RETURNING restore(id)",
		},
		"by the same statement": {"", "WITH gone AS (DELETE FROM docs RETURNING id) INSERT INTO docs SELECT id, 'back' FROM gone WHERE id > 2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, docs+"INSERT INTO docs SELECT generate_series(1, 4);"+tc.schema, "docs")
			client := s.subscribe("from=snapshot").Drain()
			s.write(tc.writes)
			s.wantDocs(client)
		})
	}
}

func TestKeyThatChangesOnlyItsCaseIsAnotherKey(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	if !db.HasICU() {
		t.Skip("this Postgres lacks ICU")
	}
	s := newStoreIn(t, db, `CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE docs (id text COLLATE caseless, part text COLLATE "C" DEFAULT '', PRIMARY KEY (id, part))`, "docs")
	client := s.subscribe("")
	s.write("INSERT INTO docs VALUES ('a'); UPDATE docs SET id = 'A'; UPDATE docs SET id = 'A'")
	wantChanges(t, client, "insert a", "delete a", "insert A", "update A")
}

func TestWritersSettingsDoNotSpellTheKey(t *testing.T) {
	t.Parallel()
	const table = `"My Schema"."odd ""%s"" name"`
	s := newStore(t, `CREATE SCHEMA "My Schema"; CREATE SCHEMA hidden; CREATE EXTENSION citext SCHEMA hidden;
		CREATE TABLE `+table+` ("At%" timestamptz, span interval, raw bytea, ratio float8, word hidden.citext, list int[], more text,
			PRIMARY KEY (word, "At%", span, raw, ratio, list) INCLUDE (more))`, table)
	live := s.subscribe("")
	s.write(`SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = German; SET LOCAL IntervalStyle = iso_8601;
		SET LOCAL bytea_output = escape; SET LOCAL extra_float_digits = -5;
		INSERT INTO ` + table + ` SELECT '2026-01-02 03:04:05+00', '1 day', 'a', 1.0 / 3, word, ARRAY[n, 2]
		FROM unnest('{a,B,c,D''}'::text[]) word, generate_series(1, 2) n`)
	s.write(`DELETE FROM ` + table + ` WHERE word::text = 'c'`)

	key := map[string]string{"At%": "2026-01-02 03:04:05+00", "span": "1 day", "raw": `\x61`, "ratio": "0.3333333333333333", "word": "a", "list": "{1,2}"}
	if rows := live.Drain().Rows; len(rows) != 6 || rows[ledger.RowID(table, key)] == "" {
		t.Errorf("the client holds %q", rows)
	}
	// One row to a read makes every key travel through a cursor.
	rebuilt := s.subscribe("from=snapshot")
	for rebuilt.State == driver.More {
		must(t, rebuilt.Read(1, 1))
		must(t, rebuilt.Reconnect())
	}
	must(t, rebuilt.Rows.Differs(live.Rows))
}

func TestOtherColumnsStayOut(t *testing.T) {
	t.Parallel()
	s := newStore(t, `CREATE TABLE docs (id int PRIMARY KEY, "Title" text, body text, secret text); INSERT INTO docs VALUES (1, 't', 'b', 'hush')`)
	s.track("docs", "Title", "BODY")
	client := s.subscribe("from=snapshot&include=schema").Drain()
	s.write("INSERT INTO docs VALUES (2, 't', 'b', 'hush'); ALTER TABLE docs DROP body; INSERT INTO docs VALUES (3, 't', 'hush')")
	must(t, client.Drain().Rows.Differs(ledger.Rows{
		`public.docs {"id":"1"}`: `{"id":1,"Title":"t","body":"b"}`,
		`public.docs {"id":"2"}`: `{"id":2,"Title":"t","body":"b"}`,
		`public.docs {"id":"3"}`: `{"id":3,"Title":"t"}`,
	}))
}

func TestTrackNamesWhatItRefuses(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs+`CREATE TABLE heap (id int); CREATE TABLE lax (id int PRIMARY KEY DEFERRABLE);
		CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY); CREATE VIEW shown AS SELECT 1`)
	for table, mentions := range map[string]string{
		"heap": "no primary key", "lax": "deferrable", "scratch": "unlogged", "shown": "not a table", "low": "track public.docs",
		"pgfeed.inbox": "not a table", "nothing": "does not exist", "docs; DROP TABLE docs": "invalid name", "docs": "no column idd",
	} {
		columns := map[string][]string{"docs": {"idd"}}[table]
		if _, err := changelog.Track(t.Context(), s.Pool, table, columns); err == nil || !strings.Contains(err.Error(), mentions) {
			t.Errorf("%s got %v", table, err)
		}
	}
	if left := s.Count("SELECT count(*) FROM pg_trigger WHERE tgname ~ '^_pgfeed'"); left != 0 {
		t.Errorf("%d triggers are left", left)
	}
}

func TestKeyWithoutOverlapsIsRefused(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	if db.Count("SELECT current_setting('server_version_num')::int") < 180000 {
		t.Skip("such keys came with PostgreSQL 18")
	}
	s := newStoreIn(t, db, "CREATE TABLE rooms (id int4range, during daterange, PRIMARY KEY (id, during WITHOUT OVERLAPS))")
	if _, err := changelog.Track(t.Context(), s.Pool, "rooms", nil); err == nil || !strings.Contains(err.Error(), "WITHOUT OVERLAPS") {
		t.Errorf("got %v", err)
	}
}

func TestEveryRoleNeedsOnlyItsOwnGrants(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	db := pgtest.New(t)
	owner := db.As("CREATE ON DATABASE "+db.Config().ConnConfig.Database, "CREATE ON SCHEMA public")
	s := newStoreIn(t, owner, partitionedDocs+"CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "docs")
	if _, err := changelog.Track(t.Context(), s.Pool, "guarded", nil); err == nil || !strings.Contains(err.Error(), "see all its rows") {
		t.Errorf("a table that hides rows got %v", err)
	}

	writer := db.As("INSERT, DELETE ON docs", "CREATE ON SCHEMA public")
	s.source = changelog.New(writer.Pool, changelog.Options{})
	wantError(t, s.refusal(""), reader.CodeUnavailable, "USAGE on the schema pgfeed")
	s.source = changelog.New(db.As("USAGE ON SCHEMA pgfeed", "SELECT ON pgfeed.changes, pgfeed.log_state, pgfeed.tracked",
		"EXECUTE ON FUNCTION pgfeed.sequence_changes, pgfeed.prune_changes, pgfeed.snapshot").Pool, changelog.Options{})
	client := s.subscribe("from=snapshot")
	writer.Do(`CREATE FUNCTION public.lower(text) RETURNS text LANGUAGE sql AS $$ SELECT 'hijacked' $$; SET LOCAL search_path = public, pg_catalog;
		INSERT INTO docs VALUES (1); DELETE FROM docs; INSERT INTO docs VALUES (2)`)
	s.sequence()
	wantChanges(t, client, "snapshot 2", "insert 1", "delete 1", "insert 2")

	if open := db.Count(`SELECT count(*) FROM pg_proc WHERE pronamespace = 'pgfeed'::regnamespace AND prosecdef
		AND (has_function_privilege('public', oid, 'EXECUTE') OR NOT 'search_path=pg_catalog, pg_temp' = ANY (proconfig))`); open != 0 {
		t.Errorf("%d definer functions are open to all, or follow the caller's search_path", open)
	}
}

func TestTrackYieldsToWritersAndUntrackLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs)
	open := s.begin("BEGIN; INSERT INTO docs VALUES (1)")
	// This writer's snapshot is older than the tracking.
	early := s.begin("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	tracked := make(chan error, 1)
	go func() {
		_, err := changelog.Track(t.Context(), s.Pool, "docs", nil)
		tracked <- err
	}()
	pgtest.Eventually(t, "track waits for its lock", func() bool {
		return s.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'docs'::regclass") > 0
	})
	s.Do("INSERT INTO docs VALUES (2)")
	open("COMMIT")
	must(t, <-tracked)

	client := s.subscribe("from=snapshot").Drain()
	early("INSERT INTO docs VALUES (3); COMMIT")
	s.sequence()
	s.wantDocs(client)

	s.Do("ALTER TABLE docs DETACH PARTITION high")
	_, err := changelog.Untrack(t.Context(), s.Pool, "DOCS")
	must(t, err)
	if left := s.Count("SELECT count(*) FROM pg_trigger WHERE tgname ~ '^_pgfeed'"); left != 0 {
		t.Errorf("%d triggers are left", left)
	}
	s.track("docs")
	must(t, migrations.Down(t.Context(), s.Pool, migrations.Table))
	s.Do("INSERT INTO docs VALUES (4); TRUNCATE docs")
}

// begin runs SQL on a connection of its own, and returns a function that runs more.
func (s *store) begin(sql string) func(string) {
	conn, err := s.Acquire(s.t.Context())
	must(s.t, err)
	s.t.Cleanup(conn.Release)
	do := func(sql string) {
		_, err := conn.Exec(s.t.Context(), sql)
		must(s.t, err)
	}
	do(sql)
	return do
}

func TestTwoPhaseCommitsKeepWorking(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStoreIn(t, pgtest.NewIn(t, pgtest.Own(t, "max_prepared_transactions=2")), docs, "docs")
	client := s.subscribe("")
	s.write("BEGIN; INSERT INTO docs VALUES (1); PREPARE TRANSACTION 'p'")
	s.write("INSERT INTO docs VALUES (2)")
	s.write("COMMIT PREPARED 'p'")
	wantChanges(t, client, "insert 2", "insert 1")
	_, err := s.source.(driver.Source).Channels(t.Context())
	wantError(t, err, reader.CodeUnavailable, "--wake wal")
}

func TestSerializableWritersGainNoConflict(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs SELECT generate_series(1, 10); ANALYZE docs", "docs")
	const upsert = "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO docs VALUES (%d) ON CONFLICT (id) DO UPDATE SET body = 'new'"
	client := s.subscribe("")
	for _, finish := range []func(string){s.begin(fmt.Sprintf(upsert, 1)), s.begin(fmt.Sprintf(upsert, 2))} {
		finish("COMMIT")
	}
	s.sequence()
	wantChanges(t, client, "update 1", "update 2")
}

func TestGeneratedColumnsAreLogged(t *testing.T) {
	t.Parallel()
	db, kind := pgtest.New(t), "STORED"
	if db.Count("SELECT current_setting('server_version_num')::int") >= 180000 {
		kind = "VIRTUAL"
	}
	s := newStoreIn(t, db, "CREATE TABLE docs (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) "+kind+")", "docs")
	client := s.subscribe("")
	s.write("INSERT INTO docs VALUES (5)")
	s.wantDocs(client)
}
