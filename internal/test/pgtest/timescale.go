package pgtest

import (
	"os"
	"testing"
)

// timescaleChunk, such as "5s", makes every simulated Memento database use hypertables with chunks of that span.
var timescaleChunk = os.Getenv("PGFEED_TEST_TIMESCALE")

func timescaleSettings() []string {
	if timescaleChunk == "" {
		return nil
	}
	return []string{
		"shared_preload_libraries=timescaledb,pg_stat_statements", "timescaledb.telemetry_level=off", "timescaledb.max_background_workers=0",
		"max_locks_per_transaction=1024", "mementosim.chunk=" + timescaleChunk,
	}
}

// NeedTimescale skips a test unless TimescaleDB has been asked for, since few systems have a package of it.
func NeedTimescale(t testing.TB) {
	t.Helper()
	if timescaleChunk == "" {
		t.Skip("set PGFEED_TEST_TIMESCALE=5s, and PGFEED_POSTGRES_BIN to a Postgres that has TimescaleDB")
	}
}
