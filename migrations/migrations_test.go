package migrations_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

func newMemento(t *testing.T) (*pgtest.Database, *sim.Writer) {
	db := pgtest.New(t)
	writer, err := sim.New(t.Context(), db.Pool)
	must(t, err)
	return db, writer
}

// notificationsOn returns a function that counts the notifications since its last call.
func notificationsOn(t *testing.T, db *pgtest.Database, channel string) func() int {
	conn, err := pgx.Connect(t.Context(), db.URL)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	_, err = conn.Exec(t.Context(), "LISTEN "+channel)
	must(t, err)
	return func() (count int) {
		db.Do("NOTIFY " + channel + ", 'fence'")
		for ; ; count++ {
			notification, err := conn.WaitForNotification(pgtest.Context(t))
			must(t, err)
			if notification.Payload == "fence" {
				return count
			}
		}
	}
}

func TestMementoNotifiesOncePerCommitThatMatters(t *testing.T) {
	t.Parallel()
	db, writer := newMemento(t)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Memento))
	heard := notificationsOn(t, db, "pgfeed_memento")
	writersRole := db.As("SELECT, UPDATE ON sync")

	big := slices.Repeat(sim.Block{sim.Call("game", "play")}, 50)
	for _, tc := range []struct {
		what   string
		commit func()
		want   int
	}{
		{"many blocks and rows", func() { must(t, writer.Commit(t.Context(), big, big, big)) }, 1},
		{"an empty block", func() { must(t, writer.Commit(t.Context(), nil)) }, 1},
		{"a fork", func() { must(t, writer.Fork(t.Context(), writer.Head)) }, 1},
		{"finality alone", func() { writersRole.Do("UPDATE sync SET irreversible = irreversible + 1") }, 1},
		{"several updates", func() { db.Do("UPDATE sync SET block_num = 2000; UPDATE sync SET block_num = 2001") }, 1},
		{"a rollback", func() { db.Do("BEGIN; UPDATE sync SET block_num = 3000; ROLLBACK") }, 0},
		{"a heartbeat", func() { db.Do("UPDATE sync SET last_updated = now()") }, 0},
		{"the standby", func() {
			db.Do("INSERT INTO sync VALUES (2, 0, now(), '', 0, 0, now()); UPDATE sync SET block_num = 5 WHERE sourceid = 2")
		}, 0},
	} {
		tc.commit()
		if heard() != tc.want {
			t.Errorf("%s should notify %d times", tc.what, tc.want)
		}
	}
}

func TestUpRepeatsAndDownLeavesNothing(t *testing.T) {
	t.Parallel()
	db, writer := newMemento(t)
	for range 2 {
		var group errgroup.Group
		for range 4 {
			group.Go(func() error { return migrations.Up(t.Context(), db.Pool, migrations.Memento) })
		}
		must(t, group.Wait())
		if triggers := db.Count("SELECT count(*) FROM pg_trigger"); triggers != 1 {
			t.Errorf("there are %d triggers", triggers)
		}
		for range 2 {
			must(t, migrations.Down(t.Context(), db.Pool, migrations.Memento))
		}
		if left := db.Count("SELECT (SELECT count(*) FROM pg_trigger) + count(*) FROM pg_namespace WHERE nspname = 'pgfeed'"); left != 0 {
			t.Errorf("%d objects are left", left)
		}
		must(t, writer.Commit(t.Context(), nil))
	}
}

func TestMigrationYieldsToTheWriter(t *testing.T) {
	t.Parallel()
	db, writer := newMemento(t)
	open, err := db.Begin(t.Context())
	must(t, err)
	defer open.Rollback(t.Context())
	_, err = open.Exec(t.Context(), "LOCK sync IN ROW EXCLUSIVE MODE")
	must(t, err)

	var migration errgroup.Group
	migration.Go(func() error { return migrations.Up(t.Context(), db.Pool, migrations.Memento) })
	pgtest.Eventually(t, "the migration waits for its lock", func() bool {
		return db.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'sync'::regclass") > 0
	})
	// This would wait behind the migration for as long as that kept waiting.
	must(t, writer.Commit(pgtest.Context(t), nil))
	must(t, open.Commit(t.Context()))
	must(t, migration.Wait())
}

func TestIOTANotifiesOncePerCheckpointBesideTheIndexer(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	writer, err := iotasim.New(t.Context(), db.Pool, iotasim.Of2026)
	must(t, err)
	must(t, migrations.Up(t.Context(), db.Pool, migrations.IOTA))
	ours, theirs := notificationsOn(t, db, "pgfeed_iota"), notificationsOn(t, db, "checkpoint_committed")
	commit := func() {
		must(t, writer.Commit(t.Context(), nil, iotasim.Checkpoint{iotasim.Stake(iotasim.Users[0])}, nil))
	}

	commit()
	if ours() != 3 {
		t.Error("three checkpoints should notify three times")
	}
	db.Do(iotasim.OwnTrigger)
	commit()
	if theirs() != 3 || ours() != 0 {
		t.Error("beside the indexer's trigger, pgfeed's should be silent")
	}
	must(t, migrations.Down(t.Context(), db.Pool, migrations.IOTA))
	if db.Count("SELECT count(*) FROM pg_trigger WHERE tgname = 'checkpoint_committed_trigger'") != 1 {
		t.Error("the indexer's trigger is gone")
	}
}

func TestPublicationIsSharedAndHarmless(t *testing.T) {
	t.Parallel()
	db, writer := newMemento(t)
	published := func() int64 { return db.Count("SELECT count(*) FROM pg_publication_rel") }
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Memento))
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
	must(t, migrations.UpWith(t.Context(), db.Pool, migrations.Memento, migrations.Options{WAL: true}))
	if published() != 2 || db.Count("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'sync'::regclass") != 0 {
		t.Error("both tables should be published, and sync should have no trigger")
	}
	must(t, migrations.Down(t.Context(), db.Pool, migrations.Memento))
	if published() != 1 {
		t.Error("the other source lost its place in the publication")
	}
	must(t, migrations.Down(t.Context(), db.Pool, migrations.Table))
	if db.Count("SELECT (SELECT count(*) FROM pg_publication) + count(*) FROM pg_namespace WHERE nspname = 'pgfeed'") != 0 {
		t.Error("the publication or the schema is left")
	}

	db.Do("ALTER TABLE sync REPLICA IDENTITY NOTHING")
	must(t, migrations.Up(t.Context(), db.Pool, migrations.Memento))
	if err := migrations.UpWith(t.Context(), db.Pool, migrations.Memento, migrations.Options{WAL: true}); err == nil || !strings.Contains(err.Error(), "REPLICA IDENTITY FULL") {
		t.Errorf("without a replica identity, got %v", err)
	}
	must(t, writer.Commit(t.Context(), nil))
}
