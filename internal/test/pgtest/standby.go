package pgtest

import (
	"os/exec"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
)

// Program returns the path of one of Postgres's programs, which a downloaded Postgres may lack.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(Shared(t).Program(name))
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Standby starts a hot standby of a Postgres until the test ends.
func Standby(t testing.TB, primary *pgtemp.Server) *pgtemp.Server {
	t.Helper()
	Program(t, "pg_basebackup")
	standby, err := primary.Standby(t.Context())
	Must(t, err)
	t.Cleanup(func() { _ = standby.Close() })
	return standby
}

// On returns the same database on another Postgres.
func (d *Database) On(server *pgtemp.Server) *Database {
	return Open(d.t, server.URL(d.Config().ConnConfig.Database))
}

// AwaitReplay waits until a standby has all that has been committed.
func (d *Database) AwaitReplay(standby *Database) {
	d.t.Helper()
	const bytes = " - '0/0'::pg_lsn"
	written := d.Count("SELECT pg_current_wal_flush_lsn()" + bytes)
	Eventually(d.t, "the standby has caught up", func() bool { return standby.Count("SELECT pg_last_wal_replay_lsn()"+bytes) >= written })
}

// Promote makes a standby a primary. Waiting within pg_promote would hold a snapshot, which the replay of a vacuum may have to wait for.
func (d *Database) Promote() {
	d.t.Helper()
	d.Do("SELECT pg_promote(wait => false)")
	Eventually(d.t, "the standby is promoted", func() bool { return d.Count("SELECT pg_is_in_recovery()::int") == 0 })
}
