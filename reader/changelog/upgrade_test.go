package changelog_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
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

	s.write("UPDATE docs SET body = 'last' WHERE id = 1; UPDATE notes SET secret = 'hush again'; DELETE FROM notes")
	client := s.subscribe("include=old,schema&after_seq=0&generation=" + generation).Drain()
	if got, want := len(client.Messages), int(written.Load())+4; got != want || client.Generation != generation {
		t.Errorf("%d messages came in generation %s, want %d in %s", got, client.Generation, want, generation)
	}
	if last := client.Messages[len(client.Messages)-1]; string(last.Old) != `{"id":0}` || last.Op != "delete" {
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

func TestLogOfFormat2IsConvertedWholeAlthoughThatIsInterrupted(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	s := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	s.Do(orders + notes)
	db.InstallFormat(2)
	s.Do("SELECT pgfeed.track('docs', NULL), pgfeed.track('notes', NULL)")
	for _, step := range []string{
		"INSERT INTO docs SELECT n, n % 1000 FROM generate_series(1, 9000) n", "TRUNCATE notes",
		"ALTER TABLE docs RENAME tenant TO owner; INSERT INTO docs VALUES (-1, 7)", "ALTER TABLE docs RENAME owner TO tenant; DELETE FROM docs WHERE id = 7",
	} {
		s.Do(step)
		for more := true; more; {
			more = s.Count("SELECT pgfeed.sequence_changes(9000)::int") == 1
		}
	}
	// The log spans a month, and one transaction has been numbered in part.
	s.Do("UPDATE pgfeed.changes SET received_at = received_at - interval '30 days' WHERE local_seq = 1; UPDATE pgfeed.log_state SET (kept_floor_at, born_at) = (now() - interval '31 days', now() - interval '31 days')")
	s.Do("INSERT INTO docs SELECT -n, 7 FROM generate_series(2, 4) n")
	s.Do("SELECT pgfeed.sequence_changes(2)")

	// Each segment takes long enough to be committed by itself.
	s.Do(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1) WHERE NEW.step = 1; RETURN NEW; END $$;
		CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'pgfeed.changes') THEN
				CREATE TRIGGER slow BEFORE INSERT ON pgfeed.changes FOR EACH ROW EXECUTE FUNCTION public.slow();
			END IF; END $$;
		CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION arm()`)
	ctx, interrupt := context.WithCancel(t.Context())
	var progress []int64
	err := migrations.UpWith(ctx, s.Pool, migrations.Table, migrations.Options{Progress: func(done, total int64) {
		progress = append(progress, done, total)
		s.Do("SET LOCAL lock_timeout = '1ms'; INSERT INTO notes VALUES (1)")
		interrupt()
	}})
	if err == nil || !strings.HasPrefix(fmt.Sprint(progress), "[4000 900") {
		t.Fatalf("it ended with %v, after %v", err, progress)
	}
	wantError(t, s.refusal(""), reader.CodeUnavailable, "pgfeed migrate")
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	s.Do("SELECT pgfeed.prune_changes(100, NULL)")

	if got := len(s.subscribe("from=oldest&tables=docs&include=commits").Drain().Entries); got != 9005 {
		t.Errorf("the log has %d changes", got)
	}
	own := transcript(s.subscribe("from=oldest&tables=docs&where.tenant=7&include=commits,schema").Drain())
	if !strings.HasSuffix(own, "insert -1, commit 9001, schema [{id integer} {tenant integer} {body text}], delete 7, commit 9002, insert -2, insert -3, insert -4, commit 9003") {
		t.Errorf("a tenant has had %s", own)
	}
	wantTranscript(t, s.subscribe("from=oldest&tables=notes&include=resets"), "reset public.notes, insert 1")
}
