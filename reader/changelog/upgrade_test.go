package changelog_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestTablesOfFormat1AreUpgradedWhileTheyAreWritten(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	s := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	s.Do(partitionedDocs + "CREATE TABLE notes (id int PRIMARY KEY, secret text); CREATE TABLE heir () INHERITS (notes)")
	db.InstallFormat(1)
	s.Do("SELECT pgfeed.track('docs', NULL), pgfeed.track('notes', '{id}')")
	s.Do("INSERT INTO docs VALUES (0); SELECT pgfeed.sequence_changes(100)")
	s.Do("INSERT INTO notes VALUES (0, 'hush')")
	var generation string
	must(t, s.QueryRow(t.Context(), "SELECT generation FROM pgfeed.log_state").Scan(&generation))

	var written atomic.Int64
	stop := pgtest.Run(t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			_, err := s.Exec(t.Context(), "INSERT INTO docs VALUES ($1::int % 200, $1) ON CONFLICT (id) DO UPDATE SET body = $1", written.Load())
			if err != nil {
				return err
			}
			// A server of format 1 that was left running makes this call, which may fail.
			if written.Add(1)%20 == 0 {
				_, _ = s.Exec(t.Context(), "SELECT pgfeed.sequence_changes(10)")
			}
		}
		return nil
	})
	pgtest.Eventually(t, "the writer is at work", func() bool { return written.Load() > 50 })
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	stop()

	s.write("UPDATE docs SET body = 'last' WHERE id = 1; UPDATE notes SET secret = 'hush again'")
	client := s.subscribe("include=old,schema&after_seq=0&generation=" + generation).Drain()
	if got, want := len(client.Messages), int(written.Load())+4; got != want || client.Generation != generation {
		t.Errorf("%d messages came in generation %s, want %d in %s", got, client.Generation, want, generation)
	}
	if last := client.Messages[len(client.Messages)-1]; string(last.Old) != `{"id":0}` || string(last.Data) != `{"id":0}` {
		t.Errorf("the last change is from %s to %s", last.Old, last.Data)
	}
	s.wantDocs(s.subscribe("from=oldest&tables=docs"))
}

func TestTriggerOfFormat1LogsWhileItWaitsToBeReplaced(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	s := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	s.Do(users)
	db.InstallFormat(1)
	s.Do("SELECT pgfeed.track('users', '{name}')")
	s.Do("SELECT pgfeed.sequence_changes(100)")
	release := db.Hold("LOCK users IN ROW EXCLUSIVE MODE")
	var migration errgroup.Group
	migration.Go(func() error { return migrations.Up(t.Context(), s.Pool, migrations.Table) })
	pgtest.Eventually(t, "only the trigger is left", func() bool {
		return db.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'users'::regclass") > 0
	})

	s.Do("INSERT INTO users VALUES (1, 'ann', 'hush')")
	s.Do("UPDATE users SET name = 'anne'")
	s.Do("UPDATE users SET id = 2")
	s.Do("DELETE FROM users")
	release()
	must(t, migration.Wait())
	s.write("INSERT INTO users VALUES (3, 'bob', 'hush')")

	wantTranscript(t, s.subscribe("from=oldest&include=schema,resets"), "insert 1, update 1, delete 1, insert 2, delete 2, insert 3")
	if got := s.history(); !strings.Contains(got, `{"id":1,"name":"anne"}{"id":1,"name":"ann"}`) || strings.Contains(got, "hush") {
		t.Errorf("the log gives %s", got)
	}
}
