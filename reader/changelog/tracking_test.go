package changelog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestTableWithoutAPrimaryKeyHasAnotherKey(t *testing.T) {
	t.Parallel()
	const table = "CREATE TABLE docs (a int NOT NULL, b text NOT NULL, c int); INSERT INTO docs VALUES (1, 'x'), (2, 'y');"
	const both = table + "CREATE UNIQUE INDEX by_a ON docs (a); CREATE UNIQUE INDEX by_b ON docs (b, a);"
	for name, tc := range map[string]struct {
		schema  string
		typed   []string
		key     []string
		refusal string
	}{
		"the only index": {schema: table + "CREATE UNIQUE INDEX ON docs (b, a); CREATE UNIQUE INDEX ON docs (c); CREATE UNIQUE INDEX ON docs (a) WHERE c > 0", key: []string{"b", "a"}},
		"the identity":   {schema: both + "ALTER TABLE docs REPLICA IDENTITY USING INDEX by_b", key: []string{"b", "a"}},
		"the one named":  {schema: both, typed: []string{"A", "b"}, key: []string{"b", "a"}},
		"several":        {schema: both, refusal: "choose one with --key a or --key b,a"},
		"no such index":  {schema: both, typed: []string{"b"}, refusal: "no unique index on those columns"},
		"another order":  {schema: table + "CREATE UNIQUE INDEX ON docs (b text_pattern_ops); CREATE UNIQUE INDEX ON docs (lower(b))", refusal: "no unique index on NOT NULL columns"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, tc.schema)
			_, err := changelog.TrackWithKey(t.Context(), s.Pool, "docs", nil, tc.typed)
			if tc.refusal != "" {
				if !strings.Contains(fmt.Sprint(err), tc.refusal) {
					t.Errorf("got %v", err)
				}
				return
			}
			must(t, err)
			client := drainOneByOne(t, s.subscribe("from=snapshot"))
			// Neither a further index nor repeating track changes the key.
			s.write("CREATE UNIQUE INDEX ON docs (a, b) INCLUDE (c); CREATE UNIQUE INDEX ON docs (b); UPDATE docs SET b = 'z' WHERE a = 1; INSERT INTO docs VALUES (3, 'w')")
			s.track("docs")
			must(t, client.Drain().Rows.Differs(s.Rows("public.docs", tc.key...)))

			restored := s.restored()
			client.Source = restored.source
			restored.write("DELETE FROM docs WHERE a = 2")
			must(t, client.Resume().Rows.Differs(restored.Rows("public.docs", tc.key...)))

			restored.write("ALTER TABLE docs REPLICA IDENTITY DEFAULT; ALTER TABLE docs ALTER b DROP NOT NULL")
			wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "may be NULL")
		})
	}
}

func TestWiderIntegerKeyIsNoLoss(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1)", "docs")
	client := s.subscribe("include=schema")
	s.write("ALTER TABLE docs ALTER id TYPE bigint; INSERT INTO docs VALUES (9999999999)")
	s.write("DELETE FROM docs WHERE id = 1")
	wantTranscript(t, client, "schema [{id bigint} {body text}], insert 9999999999, delete 1")
	s.write("ALTER TABLE docs ALTER id TYPE text")
	wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "primary key was changed")
}

func TestTrackedNameStaysTracked(t *testing.T) {
	t.Parallel()
	const copied = "CREATE TABLE fresh (LIKE docs INCLUDING ALL); INSERT INTO fresh TABLE docs;"
	for name, away := range map[string]string{"dropped": "DROP TABLE docs", "renamed": "ALTER TABLE docs RENAME TO stale"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := newOwnedStore(t, docs, "docs")
			client, plain := s.subscribe("include=resets&tables=docs"), s.subscribe("tables=docs")
			s.write("INSERT INTO docs VALUES (1);" + copied + away)
			if state := s.tables()[0].State(); name == "dropped" && state != "not logged, because it was dropped" {
				t.Errorf("meanwhile it is %s", state)
			}
			s.write("ALTER TABLE fresh RENAME TO docs")
			s.write("INSERT INTO docs VALUES (2)")
			if got := transcript(client.Drain()); !strings.HasPrefix(got, "insert 1, reset") || !strings.HasSuffix(got, "reset public.docs, insert 2") || !isLogged(s.tables()[0]) {
				t.Errorf("the client has had %s, and the table is %s", got, s.tables()[0].State())
			}
			wantError(t, plain.TryDrain(), reader.CodeGenerationChanged, "from=snapshot")
			if left := s.Count("SELECT count(*) FROM pg_trigger WHERE tgname ~ '^_pgfeed' AND tgrelid <> 'docs'::regclass"); left != 0 {
				t.Errorf("%d triggers are left", left)
			}
		})
	}
}

func TestNewTableThatCannotBeTakenUpSaysWhy(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	wantState := func(mentions string) {
		t.Helper()
		if state := s.tables()[0].State(); !strings.Contains(state, mentions) {
			t.Errorf("it is %s", state)
		}
	}
	s.Do("DROP TABLE docs")
	s.As("CREATE ON SCHEMA public").Do(docs)
	wantState("since it has another owner")
	s.Do("DROP TABLE docs; CREATE TABLE docs (id int)")
	wantState("since it has no primary key")
	s.Do("ALTER TABLE docs ADD PRIMARY KEY (id)")
	if state := s.tables()[0].State(); !isLogged(s.tables()[0]) {
		t.Errorf("with a key it is %s", state)
	}

	_, err := changelog.Untrack(t.Context(), s.Pool, "docs")
	must(t, err)
	if s.Do("DROP TABLE docs;" + docs); len(s.tables()) != 0 {
		t.Error("a name that was untracked has been taken up")
	}
}

func TestDumpOfTheSchemaAloneIsMended(t *testing.T) {
	t.Parallel()
	for _, format := range append([]int{0}, pgtest.Formats...) {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			t.Parallel()
			original := &store{Database: pgtest.New(t), t: t}
			original.Do(users + docs)
			if format == 0 {
				must(t, migrations.Up(t.Context(), original.Pool, migrations.Table))
				must(t, migrations.Up(t.Context(), original.Pool, migrations.Queues))
			} else {
				original.InstallFormat(format)
			}
			original.Do("SELECT pgfeed.track('users', '{name}'), pgfeed.track('docs', NULL)")

			s := original.restored("--schema-only")
			s.Do("INSERT INTO users VALUES (1, 'ann', 'hush')")
			wantError(t, s.refusal(""), reader.CodeUnavailable, "pgfeed migrate")
			for _, set := range []migrations.Set{migrations.Table, migrations.Queues} {
				must(t, schema.Of(set).Mend(t.Context(), s.Pool))
				_, err := schema.Of(set).Check(t.Context(), s.Pool)
				must(t, err)
			}
			s.write("INSERT INTO users VALUES (2, 'bob', 'hush'); INSERT INTO docs VALUES (3, 'open')")
			if got := s.history(); !strings.HasSuffix(got, `{"id":1,"name":"ann"} {"id":2,"name":"bob"} {"id":3,"body":"open"}`) {
				t.Errorf("the log gives %s", got)
			}
			_, err := s.source.(driver.Source).Channels(t.Context())
			must(t, err)
		})
	}
}

func TestRestoreWithoutPrivilegesIsMended(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1)", "docs").restored("--no-acl")
	if findings := fmt.Sprint(s.source.(driver.Examiner).Examine(t.Context())); !strings.Contains(findings, "--no-acl") {
		t.Errorf("the doctor finds %s", findings)
	}
	s.source = s.asServer()
	wantError(t, s.refusal(""), reader.CodeUnavailable, "`pgfeed migrate` if the database was restored")
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	s.wantDocs(s.subscribe("from=snapshot"))
	if open := s.Count("SELECT count(*) FROM pg_proc WHERE pronamespace = 'pgfeed'::regnamespace AND prosecdef AND has_function_privilege('public', oid, 'EXECUTE')"); open != 0 {
		t.Errorf("%d definer functions are open to all", open)
	}
}

// This is what pg_createsubscriber does: a copy of the cluster goes on as a logical replica of all its tables.
func TestSwitchoverToALogicalCopyDoublesNothing(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	primary := pgtest.Own(t, "wal_retrieve_retry_interval=50ms")
	blue := newStoreIn(t, pgtest.NewIn(t, primary), docs, "docs")
	blue.Do("CREATE PUBLICATION everything FOR ALL TABLES")
	client := blue.subscribe("")
	blue.write("INSERT INTO docs VALUES (1)")

	db := blue.On(pgtest.Standby(t, primary))
	blue.Do("SELECT pg_create_logical_replication_slot('green', 'pgoutput')")
	blue.AwaitReplay(db)
	db.Promote()
	db.Do("CREATE SUBSCRIPTION copy CONNECTION '" + blue.URL + "' PUBLICATION everything WITH (create_slot = false, copy_data = false, slot_name = green)")
	blue.write("INSERT INTO docs VALUES (2), (3); UPDATE docs SET body = 'b' WHERE id = 2")
	client.Drain()
	blue.Do("INSERT INTO docs VALUES (4); UPDATE docs SET body = 'blue' WHERE id = 4")
	pgtest.Eventually(t, "the copy has all", func() bool { return db.Count("SELECT count(*) FROM docs") == 4 })
	db.Do("ALTER SUBSCRIPTION copy DISABLE")

	green := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	green.Do("UPDATE docs SET body = 'green' WHERE id = 4")
	client.Source = green.source
	wantTranscript(t, client.Resume(), "insert 1, insert 2, insert 3, update 2, insert 4, update 4, update 4")
	green.wantDocs(client)
}
