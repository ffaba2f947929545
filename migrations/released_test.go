package migrations_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Checksums have no order. Only a higher number keeps the last release from putting its functions back.
func TestReleasedFormatsKeepTheirFunctions(t *testing.T) {
	var guards []string
	for _, set := range allSets {
		guards = append(guards, schema.Of(set).Guard())
	}
	if os.Getenv("PGFEED_TEST_RELEASE") != "" {
		pgtest.KeepsReleased(t, "formats", guards)
	}
	for _, released := range pgtest.Broken(t, "formats", guards) {
		setAndNumber, _, _ := strings.Cut(released, ",")
		if slices.ContainsFunc(guards, func(guard string) bool { return strings.HasPrefix(guard, setAndNumber+",") }) {
			t.Errorf("functions have changed since the release of %s; add a numbered file to that set, even if it has only a comment", released)
		}
	}
}

func TestServersOfEarlierFormatsMissWhatTheyNeed(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(userTables)
	upAll(t, db)
	// They do not check the format.
	for need, statement := range map[string]string{
		"a read of format 1": "SELECT began_at FROM pgfeed.log_state",
		"a read of format 2": "SELECT kept_floor FROM pgfeed.log_state",
		"a heartbeat":        "SELECT seen_at FROM pgfeed.instances",
		"a lease":            "SELECT last_chance FROM pgfeed.queue_items",
	} {
		if _, err := db.Exec(t.Context(), statement); !pgcode.Is(err, pgcode.NoSuchColumn) {
			t.Errorf("%s gets %v", need, err)
		}
	}
}
