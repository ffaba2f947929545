package commands_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestDoctorPassesAHealthyDatabaseAndNamesAWrongOne(t *testing.T) {
	harness.ForEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		db := pgtest.New(t)
		args := []string{"--source", source, "--database-url", db.URL}
		_, words, _ := strings.Cut(harness.MustFail(t, "--database-url", append([]string{"serve", "--public", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}, args...)...), "unavailable: ")
		harness.WantLines(t, harness.MustFail(t, words, append([]string{"doctor"}, args...)...), "FAIL +schema")

		harness.Worlds[source](t, db, random)
		harness.MustRun(t, append([]string{"migrate"}, args...)...)
		harness.WantLines(t, harness.MustRun(t, append([]string{"doctor"}, args...)...),
			"ok +grants", "ok +trigger", "ok +notification +one sent", "ok +retention", "ok +lag", "ok +queues")
	})
}

func TestDoctorGivesEachRemedy(t *testing.T) {
	t.Parallel()
	doctor := func(source string, db *pgtest.Database, flags ...string) []string {
		return append([]string{"doctor", "--source", source, "--database-url", db.URL}, flags...)
	}
	c := harness.NewChainIn(t, pgtest.NewIn(t, pgtest.Own(t)))
	c.KeepLog, c.Time = 0, c.Time.AddDate(0, 0, -1)
	c.Pay(20)
	harness.WantLines(t, harness.MustFail(t, "1 of the checks", doctor("memento", c.DB, "--wake", "wal")...), "ok +wal +a temporary slot", "FAIL +event log.*--events")
	c.DB.Do("DROP TRIGGER pgfeed_notify ON sync")
	weak := c.DB.As("SELECT ON sync, transactions, receipts")
	harness.WantLines(t, harness.MustFail(t, "checks failed", doctor("memento", weak)...),
		"FAIL +grants +run GRANT SELECT ON event_log", "FAIL +trigger.*pgfeed migrate", "ok +notification", "warn +lag +the head is 23h", "warn +queues")
	harness.WantLines(t, harness.MustFail(t, "checks failed", doctor("memento", weak, "--wake", "wal")...), "ok +trigger", "FAIL +wal.*ALTER ROLE")

	harness.WantLines(t, harness.MustRun(t, doctor("iota", harness.NewIOTAChain(t, pgtest.New(t), iotasim.Of2024).DB)...), "warn +indexes.*CREATE INDEX CONCURRENTLY")
	j := harness.NewJobs(t)
	partly := j.DB.As("USAGE ON SCHEMA pgfeed", "ALL ON ALL TABLES IN SCHEMA pgfeed", "EXECUTE ON ALL FUNCTIONS IN SCHEMA pgfeed")
	j.DB.Do("REVOKE ALL ON pgfeed.queues FROM " + partly.Config().ConnConfig.User)
	harness.WantLines(t, harness.MustFail(t, "checks failed", doctor("table", partly)...), "FAIL +queues.*DELETE on pgfeed.queues$")
	j.DB.Do("ALTER TABLE pgfeed.instances DROP stalls")
	harness.MustFail(t, "pgfeed migrate", append([]string{
		"serve", "--source", "table", "--database-url", j.DB.URL, "--public",
		"--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0",
	}, harness.WithQueues...)...)
	j.DB.Do("ALTER TABLE jobs DISABLE TRIGGER ALL")
	harness.WantLines(t, harness.MustFail(t, "checks failed", doctor("table", j.DB)...), "FAIL +tables.*disabled")
}
