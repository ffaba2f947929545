package commands_test

import (
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// newRole makes a role whose name needs quotes, and returns that name.
func newRole(db *pgtest.Database) string {
	name := `The "feed"; of ` + db.Config().ConnConfig.Database + `'s`
	db.Do("CREATE ROLE " + pgx.Identifier{name}.Sanitize() + " LOGIN PASSWORD 'secret'")
	return name
}

func urlAs(t *testing.T, db *pgtest.Database, role string) string {
	address, err := url.Parse(db.URL)
	pgtest.Must(t, err)
	address.User = url.UserPassword(role, "secret")
	return address.String()
}

// closeToPublic takes away what Postgres and the simulators give to every role.
func closeToPublic(db *pgtest.Database) {
	db.Do(`DO $$ DECLARE name text; BEGIN
		EXECUTE format('REVOKE ALL ON DATABASE %I FROM PUBLIC', current_database());
		FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|pgfeed|information_schema)' LOOP
			EXECUTE format('REVOKE ALL ON SCHEMA %1$I FROM PUBLIC; REVOKE ALL ON ALL TABLES IN SCHEMA %1$I FROM PUBLIC', name);
		END LOOP;
	END $$`)
}

func TestGrantedRoleServesStreamsAndQueues(t *testing.T) {
	t.Parallel()
	worlds := map[string]func(*testing.T, *pgtest.Database, *rand.Rand) harness.World{"envio": harness.IndexerWorldOf(indexersim.Envio)}
	maps.Copy(worlds, harness.Worlds)
	for source, newWorld := range worlds {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			db, random := pgtest.New(t), rand.New(rand.NewPCG(7, 7))
			world, role := newWorld(t, db, random), newRole(db)
			harness.MustRun(t, "migrate", "--source", source, "--database-url", db.URL)
			db.Do("CREATE TABLE private (id int)")
			closeToPublic(db)

			grant := []string{"grant", role, "--source", source, "--database-url", db.URL}
			harness.WantLines(t, harness.MustRun(t, grant...), `GRANT CONNECT ON DATABASE`, `GRANT USAGE ON SCHEMA pgfeed TO "The ""feed""; of`,
				`GRANT SELECT ON TABLE`, `GRANT SELECT, INSERT, UPDATE, DELETE ON TABLE pgfeed.queues `)
			if again := harness.MustRun(t, grant...); !strings.Contains(again, "already") || strings.Contains(again, "GRANT") {
				t.Errorf("the second time it printed\n%s", again)
			}
			if db.Count(`SELECT count(*) FROM pg_class, aclexplode(relacl) JOIN pg_roles r ON r.oid = grantee
				WHERE rolname = $1 AND (relname IN ('private', 'inbox', 'docs') OR privilege_type <> 'SELECT' AND relname !~ '^(queue|instances)')`, role) != 0 {
				t.Error("the role has got more than it needs")
			}

			s := harness.Serve(t, source, urlAs(t, db, role), slices.Concat(harness.SmallLimits, harness.WithQueues)...)
			s.Manage(201, "PUT", "/work?from=oldest", "")
			clients := harness.NewClients(t, source, world, random, s.Base())
			for range 8 {
				harness.TakeSteps(world, 2)
				clients.Add("", harness.DialWebSocket, 0, s.Base())
			}
			if clients.Verify() == 0 {
				t.Error("no client got an event")
			}
			s.Drain("work", 1)
			if source == "table" {
				harness.Follow(s, harness.DialWebSocket, "from=snapshot").AwaitLive()
			}
			if report := harness.MustRun(t, "doctor", "--source", source, "--database-url", urlAs(t, db, role)); strings.Contains(report, "pgfeed grant") {
				t.Errorf("the doctor misses a grant:\n%s", report)
			}
		})
	}
}

func TestGrantReachesQueuesInAnotherDatabase(t *testing.T) {
	t.Parallel()
	c, state := harness.NewChain(t), pgtest.New(t)
	role := newRole(c.DB)
	flags := []string{"--source", "memento", "--database-url", c.DB.URL, "--state-url", state.URL}
	harness.MustFail(t, "queues are not installed", append([]string{"grant", role}, flags...)...)
	harness.MustRun(t, append([]string{"migrate"}, flags...)...)

	if output := harness.MustRun(t, append([]string{"grant", role, "--queues-only"}, flags...)...); !strings.Contains(output, "pgfeed.queues") || strings.Contains(output, "sync") {
		t.Errorf("for queues alone it printed\n%s", output)
	}
	harness.WantLines(t, harness.MustRun(t, append([]string{"grant", role}, flags[:4]...)...), "GRANT SELECT ON TABLE public.sync", "-- This database has no tables for queues")
	c.DB.Do("REVOKE ALL ON sync FROM " + pgx.Identifier{role}.Sanitize())
	state.Do("REVOKE DELETE ON pgfeed.queue_items FROM " + pgx.Identifier{role}.Sanitize())
	harness.WantLines(t, harness.MustRun(t, append([]string{"grant", role}, flags...)...), "GRANT SELECT ON TABLE public.sync", "GRANT DELETE ON TABLE pgfeed.queue_items")

	s := harness.Serve(t, "memento", urlAs(t, c.DB, role), append([]string{"--state-url", urlAs(t, state, role)}, harness.WithQueues...)...)
	s.Manage(201, "PUT", "/work?accounts=bob", "")
	c.Pay(2)
	c.Finalise()
	s.Drain("work", 2)
}

func TestGrantSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	role := newRole(db)
	grant := func(mentions, role, source, databaseURL string) {
		t.Helper()
		harness.MustFail(t, mentions, "grant", role, "--source", source, "--database-url", databaseURL)
	}
	grant("not installed", role, "table", db.URL)
	for _, source := range []string{"memento", "iota", "shovel"} {
		grant("check --source and --database-url", role, source, db.URL)
	}

	harness.MustRun(t, "migrate", "--source", "table", "--database-url", db.URL)
	for _, name := range []string{"nobody", "public", strings.ToLower(role), "x; DROP SCHEMA pgfeed CASCADE", ""} {
		grant("has no role", name, "table", db.URL)
	}
	grant("run this as the owner", role, "table", db.As().URL)
	// Postgres would only warn this one, which has the privileges but may not pass them all on.
	halfway := db.As("USAGE ON SCHEMA pgfeed", "ALL ON ALL TABLES IN SCHEMA pgfeed")
	db.Do("GRANT USAGE ON SCHEMA pgfeed TO " + halfway.Config().ConnConfig.User + " WITH GRANT OPTION")
	grant("the table pgfeed.changes; run this as its owner, postgres", role, "table", halfway.URL)
	if db.Count("SELECT has_schema_privilege($1::name, 'pgfeed', 'USAGE')::int", role) != 0 {
		t.Error("a refused command has granted a part")
	}
}
