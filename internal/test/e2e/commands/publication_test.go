package commands_test

import (
	"regexp"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// replicated is a table with a logical replica, through a publication for all tables.
type replicated struct {
	*harness.Jobs
	replica *pgtest.Database
}

func newReplicated(t *testing.T, postgres *pgtemp.Server) replicated {
	r := replicated{&harness.Jobs{T: t, DB: pgtest.NewIn(t, postgres)}, pgtest.NewIn(t, postgres)}
	for _, db := range []*pgtest.Database{r.DB, r.replica} {
		db.Do("CREATE TABLE jobs (id int PRIMARY KEY, body text)")
	}
	r.DB.Do("CREATE PUBLICATION everything FOR ALL TABLES")
	// Within one cluster, a subscription that made its own slot would wait for itself.
	slot := r.DB.Config().ConnConfig.Database
	r.DB.Do("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", slot)
	r.replica.Do("CREATE SUBSCRIPTION copy CONNECTION '" + r.DB.URL + "' PUBLICATION everything WITH (create_slot = false, slot_name = " + slot + ")")
	r.wantReplication()
	return r
}

func (r replicated) wantReplication() {
	r.T.Helper()
	r.Add(1)
	eventually(r.T, "the replica has every row, and has copied every table", func() bool {
		return r.replica.Count("SELECT count(*) FROM jobs") == int64(r.Last) &&
			r.replica.Count("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')") == 0
	})
}

func TestLogicalReplicaOutlivesEachWayOfInstalling(t *testing.T) {
	t.Parallel()
	// Slots wait for every open transaction of their cluster, and a worker that has failed waits before it starts again.
	postgres := pgtest.Own(t, "wal_retrieve_retry_interval=50ms", "max_logical_replication_workers=6")
	section := regexp.MustCompile("(?s)## Logical replicas.*?```sql\n(.*?)```.*?```sql\n(.*?)```").FindStringSubmatch(harness.ManualPages(t)["operations.md"])
	narrow, empty := section[1], section[2]
	migrate := func(db *pgtest.Database, flags ...string) []string {
		return append([]string{"migrate", "--source", "table", "--database-url", db.URL}, flags...)
	}
	const schemas = "SELECT count(*) FROM pg_namespace WHERE nspname = 'pgfeed'"

	t.Run("refused, and then with a narrower publication", func(t *testing.T) {
		r, other := newReplicated(t, postgres), pgtest.NewIn(t, postgres)
		harness.MustFail(t, "--allow-publication everything", migrate(r.DB)...)
		harness.MustFail(t, "publication everything", migrate(other, "--state-url", r.DB.URL)...)
		harness.MustFail(t, "publication everything", "track", "jobs", "--database-url", r.DB.URL)
		harness.WantLines(t, harness.MustFail(t, "checks failed", "doctor", "--source", "table", "--database-url", r.DB.URL), "warn +publications.* everything")
		harness.MustRun(t, migrate(r.DB, "--down")...)
		r.wantReplication()
		if r.DB.Count(schemas)+other.Count(schemas) != 0 {
			t.Error("something was installed")
		}

		r.DB.Do(narrow)
		harness.MustRun(t, "track", "jobs", "--database-url", r.DB.URL)
		r.wantReplication()
		harness.WantLines(t, harness.MustRun(t, "doctor", "--source", "table", "--database-url", r.DB.URL), "ok +publications")
	})

	t.Run("with a prepared replica", func(t *testing.T) {
		r := newReplicated(t, postgres)
		prepare := func() {
			harness.MustRun(t, migrate(r.replica)...)
			r.replica.Do(empty)
		}
		prepare()
		harness.MustRun(t, migrate(r.DB, "--allow-publication", "everything")...)
		harness.MustRun(t, "track", "jobs", "--database-url", r.DB.URL)
		r.wantReplication()
		r.replica.Do("ALTER SUBSCRIPTION copy REFRESH PUBLICATION")
		harness.MustRun(t, "track", "--list", "--database-url", r.DB.URL)
		r.wantReplication()

		// An upgrade needs no flag, and the replica waits until it is prepared again.
		harness.WantLines(t, harness.MustRun(t, migrate(r.DB)...), "pgfeed: .*publication everything")
		r.replica.Do("DROP SCHEMA pgfeed CASCADE")
		r.Add(1)
		prepare()
		r.wantReplication()
	})
}
