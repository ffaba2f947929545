package commands_test

import (
	"math/rand/v2"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMigrateForPollingTakesNotifyAway(t *testing.T) {
	harness.ForEachWorld(t, func(t *testing.T, source string, random *rand.Rand) {
		db := pgtest.New(t)
		migrate := []string{"migrate", "--source", source, "--database-url", db.URL}
		harness.Worlds[source](t, db, random)
		const triggers = "SELECT count(*) FROM pg_trigger WHERE tgname = 'pgfeed_notify'"
		installed := db.Count(triggers)
		db.Do("DROP PUBLICATION IF EXISTS pgfeed")

		for range 2 {
			harness.MustRun(t, append(migrate, "--wake", "poll")...)
		}
		if source == "table" {
			db.Do("CREATE TABLE later (id int PRIMARY KEY)")
			harness.MustRun(t, "track", "later", "docs", "--database-url", db.URL)
		}
		if left, published := db.Count(triggers), db.Count("SELECT count(*) FROM pg_publication"); installed == 0 || left+published != 0 {
			t.Errorf("of %d triggers %d are left, and there are %d publications", installed, left, published)
		}
		harness.MustRun(t, migrate...)
		if again := db.Count(triggers); again != installed {
			t.Errorf("of %d triggers %d came back", installed, again)
		}
	})
}

func TestMigrateForPollingNoticesAWrongDatabase(t *testing.T) {
	t.Parallel()
	harness.MustFail(t, "check --source", "migrate", "--source", "memento", "--wake", "poll", "--database-url", pgtest.New(t).URL)
}
