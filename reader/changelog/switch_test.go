package changelog_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

const leftoversSQL = `SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication WHERE pubname <> 'pgfeed')
	+ (SELECT count(*) FROM pg_trigger WHERE tgname = '_pgfeed_mark' OR tgenabled = 'D')`

func TestSwitchesUnderLoadLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	pgtest.Seeds(t, 2, func(t *testing.T, random *rand.Rand) {
		s := newStoreIn(t, pgtest.Alone(t), partitionedDocs+"CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO docs VALUES (0, '0'), (100, '0')", "docs", "notes")
		client := s.subscribe("include=commits")
		s.stream()
		stopServing := pgtest.Run(t, func(ctx context.Context) error {
			for ctx.Err() == nil {
				if more, _ := s.source.(driver.Sequencer).Sequence(ctx); !more {
					time.Sleep(5 * time.Millisecond)
				}
			}
			return nil
		})
		var (
			commits atomic.Int64
			isOver  atomic.Bool
			writers errgroup.Group
		)
		for writer := range 2 {
			pool := pgtest.Open(t, s.URL)
			writers.Go(func() (err error) {
				for i := 0; err == nil && !isOver.Load(); i++ {
					_, err = pool.Exec(t.Context(), fmt.Sprintf("INSERT INTO notes VALUES (%d); SELECT pg_sleep(0.002); UPDATE docs SET body = body::int + 1 WHERE id = %d", 2*i+writer, i%2*100))
					commits.Add(1)
				}
				return err
			})
		}

		switches := []func(context.Context, *pgxpool.Pool, changelog.CaptureOptions) error{changelog.CaptureFromWAL, changelog.CaptureByTriggers}
		for round := range 4 {
			// Either switch may have been cut off anywhere.
			for range 3 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(250))*time.Millisecond)
				_ = switches[random.IntN(2)](ctx, s.Pool, changelog.CaptureOptions{})
				cancel()
			}
			must(t, switches[round%2](pgtest.Context(t), s.Pool, changelog.CaptureOptions{}))
			if got, want := s.text(identitiesSQL), []string{"ffff", "dddd"}[round%2]; got != want {
				t.Errorf("in round %d the identities are %s", round, got)
			}
			before := commits.Load()
			pgtest.Eventually(t, "the writers get on", func() bool { return commits.Load() > before+10 })
		}
		isOver.Store(true)
		must(t, writers.Wait())
		stopServing()
		s.sequence()

		counts := map[string]int{}
		messages := client.Drain().Messages
		for i := 0; i+2 < len(messages); i += 3 {
			note, doc := messages[i], messages[i+1]
			if counts[doc.Key["id"]]++; note.Op != "insert" || messages[i+2].Type != "commit" || !strings.Contains(string(doc.Data), fmt.Sprintf(`"%d"`, counts[doc.Key["id"]])) {
				t.Fatalf("transaction %d is %+v", i/3, messages[i:i+3])
			}
		}
		if left := s.Count(leftoversSQL); len(messages) != 3*int(commits.Load()) || left != 0 {
			t.Errorf("%d commits have given %d messages, and %d objects are left", commits.Load(), len(messages), left)
		}
	})
}

func TestSwitchWaitsForAWriterThatHasTheTableOpen(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs)
	// The writer has begun, and will write the table only once that is published.
	early := s.begin("BEGIN; CREATE TABLE other AS SELECT 1")
	open := s.begin("BEGIN; INSERT INTO docs VALUES (1)")
	var tracking errgroup.Group
	tracking.Go(func() error {
		_, err := changelog.Track(t.Context(), s.Pool, "docs", nil)
		return err
	})
	s.await("track waits", "EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'docs'::regclass)")
	open("INSERT INTO docs VALUES (2); COMMIT")
	must(t, tracking.Wait())
	mirror := s.subscribe("from=snapshot").Drain()
	early("INSERT INTO docs VALUES (3); COMMIT")
	s.sequence()
	wantTranscript(t, mirror, "snapshot 1, snapshot 2, insert 3")
}

func TestSlotThatCannotBeMadeLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStoreIn(t, pgtest.Alone(t), docs, "docs")
	s.Hold("CREATE TABLE long ()")
	ctx, interrupt := context.WithCancel(t.Context())
	var switching errgroup.Group
	switching.Go(func() error { return changelog.CaptureFromWAL(ctx, s.Pool, changelog.CaptureOptions{}) })
	s.await("the slot is being made", "EXISTS (SELECT FROM pg_replication_slots)")
	if interrupt(); switching.Wait() == nil {
		t.Error("it has succeeded")
	}
	s.await("the slot is gone", "NOT EXISTS (SELECT FROM pg_replication_slots)")
	s.write("INSERT INTO docs VALUES (1)")
	wantTranscript(t, s.subscribe("from=oldest"), "insert 1")
}

func TestSwitchRefusesWhatIsUnsafeOrCannotWork(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	db := pgtest.Alone(t, "max_slot_wal_keep_size=-1")
	owner := db.As("CREATE ON DATABASE "+db.Config().ConnConfig.Database, "CREATE ON SCHEMA public")
	s := newStoreIn(t, owner, docs, "docs")
	allowed := changelog.CaptureOptions{AllowUnboundedWAL: true}
	for mentions, err := range map[string]error{
		"--allow-unbounded-wal": changelog.CaptureFromWAL(t.Context(), s.Pool, changelog.CaptureOptions{}),
		"needs REPLICATION":     changelog.CaptureFromWAL(t.Context(), s.Pool, allowed),
		"wal_level = logical":   changelog.CaptureFromWAL(t.Context(), newStoreIn(t, pgtest.Alone(t, "wal_level=replica"), docs).Pool, allowed),
	} {
		if !strings.Contains(fmt.Sprint(err), mentions) {
			t.Errorf("got %v, want %q", err, mentions)
		}
	}

	// As on managed Postgres, nobody here is a superuser.
	db.Do("ALTER ROLE " + owner.Config().ConnConfig.User + " REPLICATION")
	must(t, changelog.CaptureFromWAL(t.Context(), s.Pool, allowed))
	must(t, changelog.CaptureFromWAL(t.Context(), s.Pool, changelog.CaptureOptions{}))
	server := db.As("USAGE ON SCHEMA pgfeed", "SELECT ON pgfeed.changes, pgfeed.log_state, pgfeed.tracked", "EXECUTE ON FUNCTION pgfeed.sequence_changes, pgfeed.prune_changes, pgfeed.snapshot")
	db.Do("ALTER ROLE " + server.Config().ConnConfig.User + " REPLICATION")
	served := &store{Database: server, t: t}
	db.Do("SELECT pg_drop_replication_slot(pgfeed.slot_name())")
	served.readOn()
	client := served.subscribe("include=context")
	db.As("INSERT ON docs").Do("SET LOCAL pgfeed.context = 7; INSERT INTO docs VALUES (1)")
	served.sequence()
	if wantTranscript(t, client, "insert 1"); string(client.Messages[0].Context) != "7" || served.tables()[0].Capture != "wal" {
		t.Errorf("the change is %+v, and its table %s", client.Messages[0], served.tables()[0].State())
	}
}

func TestEachWayOutRestoresTheReplicaIdentity(t *testing.T) {
	t.Parallel()
	const tables = docs + `CREATE TABLE full_already (id int PRIMARY KEY); ALTER TABLE full_already REPLICA IDENTITY FULL;
		CREATE TABLE indexed (id int NOT NULL); CREATE UNIQUE INDEX "By id" ON indexed (id); ALTER TABLE indexed REPLICA IDENTITY USING INDEX "By id";
		CREATE TABLE none (id int PRIMARY KEY); ALTER TABLE none REPLICA IDENTITY NOTHING`
	names := []string{"docs", "full_already", "indexed", "none"}
	for name, leave := range map[string]func(*store) error{
		"untrack": func(s *store) (err error) {
			for _, table := range names {
				_, failure := changelog.Untrack(s.t.Context(), s.Pool, table)
				err = errors.Join(err, failure)
			}
			return err
		},
		"triggers": func(s *store) error {
			return changelog.CaptureByTriggers(s.t.Context(), s.Pool, changelog.CaptureOptions{})
		},
		"down": func(s *store) error { return migrations.Down(s.t.Context(), s.Pool, migrations.Table) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWALStore(t, tables, names...)
			must(t, leave(s))
			if got, left := s.text(identitiesSQL), s.Count(leftoversSQL); got != "dfin" || left != map[string]int64{"untrack": 3}[name] {
				t.Errorf("the identities are %s, and %d objects are left", got, left)
			}
		})
	}
}

func TestResetWorksWithoutAServer(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	client := s.subscribe("include=resets")
	s.unread("INSERT INTO docs VALUES (1)")
	generation, err := changelog.Reset(t.Context(), s.Pool)
	must(t, err)
	s.readOn(client)
	if wantTranscript(t, client, "insert 1, reset public.docs"); client.Messages[1].Generation != generation {
		t.Errorf("it has returned %s", generation)
	}
}

func TestSlotURLMustLeadToTheSameDatabase(t *testing.T) {
	t.Parallel()
	// Set up alike, the two have slots of one name.
	s, other := newWALStore(t, docs, "docs"), newWALStore(t, docs, "docs")
	client := other.subscribe("")
	other.unread("INSERT INTO docs VALUES (1)")
	s.unread("SELECT pg_drop_replication_slot(pgfeed.slot_name())")
	err := changelog.CaptureFromWAL(t.Context(), s.Pool, changelog.CaptureOptions{SlotConfig: other.Config()})
	findings := changelog.New(s.Pool, changelog.Options{SlotConfig: other.Config()}).(driver.Examiner).Examine(t.Context())
	for _, got := range []string{fmt.Sprint(err), fmt.Sprint(findings)} {
		if !strings.Contains(got, "--slot-url leads to another database") {
			t.Errorf("got %s", got)
		}
	}
	other.readOn(client)
	wantTranscript(t, client, "insert 1")
	must(t, changelog.CaptureFromWAL(t.Context(), s.Pool, changelog.CaptureOptions{SlotConfig: s.Config()}))
}

func TestTableThatIsGivenAwayIsNamedByASwitch(t *testing.T) {
	t.Parallel()
	db := pgtest.Alone(t)
	owner := db.As("CREATE ON DATABASE "+db.Config().ConnConfig.Database, "CREATE ON SCHEMA public")
	role := owner.Config().ConnConfig.User
	db.Do("ALTER ROLE " + role + " REPLICATION")
	s := newWALStoreIn(t, owner, docs, "docs")
	client := s.subscribe("")
	db.Do("ALTER TABLE docs OWNER TO CURRENT_USER; GRANT ALL ON docs TO " + role)
	if err := changelog.CaptureByTriggers(t.Context(), s.Pool, changelog.CaptureOptions{}); !strings.Contains(fmt.Sprint(err), "give the table back") {
		t.Errorf("got %v", err)
	}
	db.Do("INSERT INTO docs VALUES (1); ALTER TABLE docs OWNER TO " + role)
	must(t, changelog.CaptureByTriggers(t.Context(), s.Pool, changelog.CaptureOptions{}))
	s.write("INSERT INTO docs VALUES (2)")
	wantTranscript(t, client, "insert 1, insert 2")
}
