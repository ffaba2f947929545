package streams_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	outOfDate = "out of date; stop the servers and run `pgfeed migrate`"
	tooNew    = "use a newer pgfeed"
)

// restamp makes a set look as if another release had migrated it. It takes expressions over the stored format.
func restamp(t *testing.T, db *pgtest.Database, set, version, checksum string) {
	var statement string
	must(t, db.QueryRow(t.Context(), fmt.Sprintf(`
		SELECT format('CREATE OR REPLACE VIEW pgfeed.%[1]s_format AS SELECT %%s AS version, %%L::text AS checksum, %%L::text[] AS functions', %s, %s, functions)
		FROM pgfeed.%[1]s_format`, set, version, checksum)).Scan(&statement))
	db.Do(statement)
}

var serveArguments = slices.Concat([]string{"serve", "--source", "table", "--public", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}, harness.WithQueues)

func wantRefusals(t *testing.T, db *pgtest.Database, remedy string, commands ...[]string) {
	t.Helper()
	for _, command := range commands {
		harness.MustFail(t, remedy, slices.Concat(command, []string{"--database-url", db.URL})...)
	}
}

func TestCommandsRefuseAnotherStoredFormat(t *testing.T) {
	t.Parallel()
	migrate, doctor := []string{"migrate", "--source", "table"}, []string{"doctor", "--source", "table"}
	users := [][]string{serveArguments, doctor, {"track", "jobs"}, {"track", "--list"}, {"untrack", "jobs"}, {"reset"}}

	for _, format := range pgtest.Formats {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			db := pgtest.New(t)
			db.InstallFormat(format)
			wantRefusals(t, db, outOfDate, users...)
			harness.MustRun(t, append(migrate, "--database-url", db.URL)...)
			harness.NewJobsIn(t, db)
		})
	}
	t.Run("other functions", func(t *testing.T) {
		j := harness.NewJobs(t)
		restamp(t, j.DB, "queues", "version", "'other'")
		wantRefusals(t, j.DB, outOfDate, serveArguments, doctor)
		restamp(t, j.DB, "table", "version", "'other'")
		wantRefusals(t, j.DB, outOfDate, users...)
		harness.MustRun(t, append(migrate, "--database-url", j.DB.URL)...)
		harness.MustRun(t, j.DoctorArgs()...)
	})
	t.Run("a newer one", func(t *testing.T) {
		j := harness.NewJobs(t)
		restamp(t, j.DB, "table", "version + 1", "checksum")
		j.DB.Do("ALTER TABLE pgfeed.log_state DROP floor; ALTER TABLE pgfeed.tracked DROP problem")
		wantRefusals(t, j.DB, tooNew, append(users, migrate, append(migrate, "--down"))...)
		j.DB.Do("SELECT FROM pgfeed.queues")
	})
}

func TestRunningServerStallsAtAnotherStoredFormat(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work", "")
	j.Add(1)
	s.AwaitDepth("work", 1)
	client := harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitLive()

	for _, set := range []string{"table", "queues"} {
		restamp(t, j.DB, set, "version + 1", "checksum")
	}
	j.Add(1)
	s.AwaitReadiness(503)
	eventually(t, "the client is told why", func() bool { return strings.Contains(client.StallReason(), tooNew) })
	if _, answer := s.Get("/wax/events?from=oldest"); !strings.Contains(answer, tooNew) {
		t.Errorf("a page is %s", answer)
	}
	if answer := s.Manage(503, "DELETE", "/work", ""); !strings.Contains(answer, tooNew) {
		t.Errorf("deleting a queue gives %s", answer)
	}
	if written := j.DB.Count("SELECT (SELECT max(last_seq) FROM pgfeed.changes) + count(*) FROM pgfeed.queue_items"); written != 2 {
		t.Errorf("the log and the queue have %d rows, and had 2", written)
	}

	for _, set := range []string{"table", "queues"} {
		restamp(t, j.DB, set, "version - 1", "checksum")
	}
	s.AwaitDepth("work", 2)
	eventually(t, "the client has both changes", func() bool { return len(client.Held().Entries) == 2 })
}
