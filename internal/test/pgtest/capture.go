package pgtest

import (
	"os"
	"slices"
	"testing"
)

// CapturesWAL reports whether PGFEED_TEST_CAPTURE asks the tests of tables to capture them from the WAL.
// Making a slot waits for every transaction in its cluster, so each database then has a Postgres to itself.
func CapturesWAL() bool { return os.Getenv("PGFEED_TEST_CAPTURE") == "wal" }

// OnlyWithTriggers skips a test of that capture's own workings while the other is tested.
func OnlyWithTriggers(t testing.TB) {
	t.Helper()
	if CapturesWAL() {
		t.Skip("it concerns only the capture by triggers")
	}
}

// Alone makes a database in a Postgres of its own.
func Alone(t testing.TB, settings ...string) *Database {
	t.Helper()
	return NewIn(t, Own(t, slices.Concat(sharedSettings, settings)...))
}
