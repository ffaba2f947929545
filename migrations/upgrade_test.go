package migrations_test

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

var allSets = []migrations.Set{migrations.Table, migrations.Queues, migrations.Memento, migrations.IOTA, migrations.Indexer}

const userTables = `CREATE TABLE docs (id int PRIMARY KEY, body text); CREATE TABLE progress (n int PRIMARY KEY); CREATE TABLE checkpoints (n int PRIMARY KEY);
	CREATE TABLE sync (id int PRIMARY KEY, block_num int, block_id text, irreversible int, is_master int)`

func upAll(t *testing.T, db *pgtest.Database, allowedPublications ...string) {
	t.Helper()
	for _, set := range allSets {
		must(t, migrations.UpWith(t.Context(), db.Pool, set, migrations.Options{CommitTable: "progress", AllowPublications: allowedPublications}))
	}
}

func forEachFormat(t *testing.T, test func(t *testing.T, format int)) {
	for _, format := range pgtest.Formats {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			t.Parallel()
			test(t, format)
		})
	}
}

// use leaves a row in each table of an earlier format that a migration converts.
func use(db *pgtest.Database) {
	db.Do("SELECT pgfeed.track('docs', NULL)")
	db.Do("SELECT pgfeed.track('docs', '{id}')")
	db.Do("INSERT INTO docs VALUES (-1)")
	db.Do("SELECT pgfeed.sequence_changes(100)")
	db.Do(`INSERT INTO docs VALUES (-2);
		INSERT INTO pgfeed.queues (feed, source, name, request, exclusive, idle_ttl, ack_timeout, max_attempts, max_depth, cursor, position)
		VALUES ('wax', 'table', 'work', '{"ops":["insert"]}', false, '0', '30s', 0, 1000, '', 9);
		INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message) VALUES (1, 1, 1, now(), '{}');
		INSERT INTO pgfeed.queue_parked VALUES (1, 2, now(), 1, '{}')`)
}

// catalog leaves out the object ids and row versions that a table's own trigger function has.
func catalog(t *testing.T, db *pgtest.Database) []string {
	dump, err := exec.CommandContext(t.Context(), pgtest.Program(t, "pg_dump"), "--schema-only", db.URL).Output()
	must(t, err)
	return strings.Split(regexp.MustCompile(`(?m)^\\.*$|[( ]'\d{1,10}'|[0-9a-f]{12,}`).ReplaceAllString(string(dump), ""), "\n")
}

func TestEveryFormatEndsInTheSameCatalog(t *testing.T) {
	t.Parallel()
	fresh := pgtest.New(t)
	fresh.Do(userTables)
	upAll(t, fresh)
	fresh.Do("SELECT pgfeed.track('docs', '{id}')")
	want := catalog(t, fresh)

	forEachFormat(t, func(t *testing.T, format int) {
		db := pgtest.New(t)
		db.Do(userTables)
		db.InstallFormat(format)
		use(db)
		upAll(t, db)
		got := catalog(t, db)
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("the upgrade has\n%s\nwhere a new installation has\n%s", strings.Join(got[max(0, i-3):i+1], "\n"), want[i])
			}
		}
		if len(got) != len(want) {
			t.Errorf("the upgrade has %d lines, and a new installation %d", len(got), len(want))
		}
	})
}

func TestDownRemovesEveryFormat(t *testing.T) {
	t.Parallel()
	empty := pgtest.New(t)
	empty.Do(userTables)
	want := catalog(t, empty)

	forEachFormat(t, func(t *testing.T, format int) {
		db := pgtest.New(t)
		db.Do(userTables)
		for _, isUpgraded := range []bool{false, true} {
			db.InstallFormat(format)
			use(db)
			if isUpgraded {
				upAll(t, db)
			}
			for _, set := range allSets {
				must(t, migrations.Down(t.Context(), db.Pool, set))
			}
			if got := catalog(t, db); !slices.Equal(got, want) {
				t.Fatalf("this is left:\n%s", strings.Join(got, "\n"))
			}
			db.Do("DELETE FROM docs")
		}
	})
}

func TestUpgradeByASuperuserKeepsTheOwnerAndTheGrants(t *testing.T) {
	t.Parallel()
	forEachFormat(t, func(t *testing.T, format int) {
		db := pgtest.New(t)
		owner := db.As("CREATE ON DATABASE "+db.Config().ConnConfig.Database, "CREATE ON SCHEMA public")
		owner.Do(userTables)
		owner.InstallFormat(format)
		use(owner)
		server := db.As("USAGE ON SCHEMA pgfeed", "SELECT ON pgfeed.changes, pgfeed.log_state, pgfeed.tracked",
			"EXECUTE ON FUNCTION pgfeed.sequence_changes, pgfeed.prune_changes, pgfeed.snapshot")
		stranger := db.As("USAGE ON SCHEMA pgfeed")

		must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
		owner.Do("DELETE FROM docs; ALTER TABLE docs RENAME id TO number")
		source := changelog.New(server.Pool, changelog.Options{})
		readertest.Subscribe(t, source, "from=snapshot").Drain()
		server.Do("SELECT pgfeed.prune_changes(100, NULL)")
		if got := len(readertest.Subscribe(t, source, "from=oldest&ops=delete").Drain().Entries); got != 2 {
			t.Errorf("%d deletes were logged", got)
		}
		if _, err := stranger.Exec(t.Context(), "SELECT FROM pgfeed.sequence_changes('measure') AS (result json, state json)"); !pgcode.Is(err, pgcode.NoPrivilege) {
			t.Errorf("a role without the grant got %v", err)
		}
	})
}

func TestItemsKeepTheIDsOfEarlierFormats(t *testing.T) {
	t.Parallel()
	cursor := reader.Cursor{Place: reader.EndOf(7), Source: 't', Branch: 5, Detail: "noon"}
	items := []struct {
		message, hashed string
		position        int64
	}{
		{
			fmt.Sprintf(`{"cursor":%q,"type":"change","table":"public.jobs","op":"update","key":{"id":"1"},"generation":"g","local_seq":7,"received_at":"noon","data":{}}`, cursor),
			"type=\"change\"\ntable=\"public.jobs\"\nop=\"update\"\nkey={\"id\":\"1\"}\ngeneration=\"g\"\nlocal_seq=7\nreceived_at=\"noon\"\n", 7,
		},
		{fmt.Sprintf(`{"type":"schema","table":"public.jobs","cursor":%q}`, cursor), "type=\"schema\"\ntable=\"public.jobs\"\n7 9223372036854775807 5 noon", 7},
		// Without a cursor, an item has its queue's position.
		{`{"seq":23,"type":"trace","block_num":1}`, "type=\"trace\"\nblock_num=1\nseq=23\n", 9},
		{`{"type":"row","seq":0,"data":{"a":1}}`, "type=\"row\"\nseq=0\n{\"a\":1}", 9},
	}
	forEachFormat(t, func(t *testing.T, format int) {
		db := pgtest.New(t)
		db.Do(userTables)
		db.InstallFormat(format)
		use(db)
		const copies = 1100
		for i, item := range items {
			const numbers = "generate_series($1::int * 10000, $1 * 10000 + $2::int - 1) n"
			db.Do("INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message) SELECT 1, n, n, now(), $3 FROM "+numbers, i+1, copies, []byte(item.message))
			db.Do("INSERT INTO pgfeed.queue_parked SELECT 1, n, now(), 1, $3 FROM "+numbers, i+1, copies, []byte(item.message))
		}
		must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
		for _, item := range items {
			id := sha256.Sum256([]byte(item.hashed))
			for _, table := range []string{"queue_items", "queue_parked"} {
				if got := db.Count("SELECT count(*) FROM pgfeed."+table+" WHERE (message, event_id, position) = ($1, $2, $3)", []byte(item.message), id[:16], item.position); got != copies {
					t.Errorf("%d of %s in %s have their id and position", got, item.message, table)
				}
			}
		}
	})
}

// A replica that is prepared anew gets every row that the upgrade wrote. One with a column that was dropped afterwards would stop it for good.
func TestLogicalReplicaOutlivesAnUpgrade(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Own(t, "wal_retrieve_retry_interval=50ms")
	for _, format := range pgtest.Formats {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			db, replica := pgtest.NewIn(t, postgres), pgtest.NewIn(t, postgres)
			db.Do(userTables)
			db.InstallFormat(format)
			use(db)
			db.Do("CREATE PUBLICATION everything FOR ALL TABLES")
			// Within one cluster, a subscription that made its own slot would wait for itself.
			slot := db.Config().ConnConfig.Database
			db.Do("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", slot)

			// The sets that are installed need no leave.
			must(t, migrations.Up(t.Context(), db.Pool, migrations.Table))
			must(t, migrations.Up(t.Context(), db.Pool, migrations.Queues))
			upAll(t, db, "everything")
			db.Do("INSERT INTO docs VALUES (1)")

			replica.Do(userTables)
			upAll(t, replica)
			replica.Do("TRUNCATE pgfeed.log_state")
			replica.Do("CREATE SUBSCRIPTION copy CONNECTION '" + db.URL + "' PUBLICATION everything WITH (create_slot = false, copy_data = false, slot_name = " + slot + ")")
			pgtest.Eventually(t, "the replica has what came after the upgrade", func() bool { return replica.Count("SELECT count(*) FROM docs") == 1 })
		})
	}
}
