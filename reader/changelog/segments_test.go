package changelog_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

const segmentsSQL = "SELECT count(*) FROM pgfeed.changes"

func TestRetentionIsStored(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	const year = 365 * 24 * time.Hour
	s := newStore(t, docs, "docs")
	s.write("INSERT INTO docs VALUES (1)")
	s.Do("UPDATE pgfeed.changes SET last_at = last_at - interval '30 days'; UPDATE pgfeed.log_state SET floor_at = floor_at - interval '31 days'")
	stop := s.maintain(changelog.Options{Retain: year})
	pgtest.Eventually(t, "it is stored", func() bool { return s.Count("SELECT count(*) FROM pgfeed.log_state WHERE retain = '365 days'") == 1 })
	stop()

	// A server without the option makes this call.
	if s.Do("SELECT pgfeed.prune_changes(100, NULL)"); s.Count(segmentsSQL) == 0 {
		t.Fatal("a month's history is gone")
	}
	s.maintain(changelog.Options{Retain: 24 * time.Hour})
	pgtest.Eventually(t, "a shorter retention has pruned it", func() bool { return s.Count(segmentsSQL) == 0 })
}

func TestSmallSegmentsAreMergedAndEveryCursorHolds(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+notes, "docs", "notes")
	const query = "from=oldest&include=commits,resets,schema,old"
	// A start numbers what waits, without the pace of a server.
	for i := range 230 {
		s.Do(cmp.Or(map[int]string{50: "TRUNCATE notes", 70: "ALTER TABLE docs ADD n int"}[i], fmt.Sprintf("INSERT INTO docs VALUES (%d); UPDATE docs SET body = 'b' WHERE id = %[1]d", i)))
		s.subscribe("tables=notes")
	}
	before := s.subscribe(query).Drain()
	s.maintain(changelog.Options{})
	s.subscribe("")
	pgtest.Eventually(t, "they are merged", func() bool { return s.Count(segmentsSQL) < 5 })

	s.source = changelog.New(s.Pool, changelog.Options{})
	for i := 0; i < len(before.Messages); i += 37 {
		rest := s.subscribe(query + "&cursor=" + before.Messages[i].Cursor).Drain().Messages
		if !slices.EqualFunc(rest, before.Messages[i+1:], func(a, b ledger.Message) bool { return a.Cursor == b.Cursor && bytes.Equal(a.Data, b.Data) }) {
			t.Fatalf("after message %d of %d come %d others", i, len(before.Messages), len(rest))
		}
	}
	wantChanges(t, s.subscribe("tables=notes&from=oldest"))
}

func TestClientsThatAreBehindShareWhatIsRead(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+notes, "docs", "notes")
	before := s.subscribe("").Cursor
	s.write("INSERT INTO docs SELECT n, n % 100, md5(n::text) FROM generate_series(1, 20000) n")
	s.write("INSERT INTO notes VALUES (1)")
	stored := s.Count("SELECT sum(length(entries)) FROM pgfeed.changes")

	pool, received := s.Counted()
	s.source = changelog.New(pool, changelog.Options{})
	if wantChanges(t, s.subscribe("tables=notes&cursor="+before), "insert 1"); received.Load() > stored/2 {
		t.Errorf("a stream of another table has had %d bytes of %d read", received.Load(), stored)
	}
	for tenant := range 30 {
		if got := len(s.subscribe(fmt.Sprint("tables=docs&where.tenant=", tenant, "&cursor=", before)).Drain().Entries); got != 200 {
			t.Fatalf("tenant %d has %d changes", tenant, got)
		}
	}
	if received.Load() > 2*stored {
		t.Errorf("30 streams have had %d bytes read of a log of %d", received.Load(), stored)
	}

	s.source = changelog.New(pool, changelog.Options{CacheBytes: 1})
	s.wantDocs(s.subscribe("tables=docs&cursor=" + before))
}

func TestSegmentsAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	client := s.subscribe("")
	s.write("INSERT INTO docs SELECT generate_series(1, 60), repeat('w', 200000)")
	if largest := s.Count("SELECT max(bytes) FROM pgfeed.changes"); largest > 2500000 || len(client.Drain().Entries) != 60 {
		t.Errorf("a segment has %d bytes, and %d changes came", largest, len(client.Entries))
	}
}

func TestInstancesThatRaceAppendEachChangeOnce(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs+"INSERT INTO docs VALUES (0, '0')", "docs")
	client := s.subscribe("include=commits")
	var stops []func()
	for range 3 {
		sequencer := changelog.New(s.Pool, changelog.Options{}).(driver.Sequencer)
		stops = append(stops, pgtest.Run(t, func(ctx context.Context) (err error) {
			for err == nil {
				_, err = sequencer.Sequence(ctx)
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		}))
	}
	var writers errgroup.Group
	for writer := range 3 {
		writers.Go(func() (err error) {
			for i := 0; i < 40 && err == nil; i++ {
				// One transaction is larger than a segment.
				first := 1 + 100_000*writer + 100*i
				last := first + map[bool]int{true: 8999}[writer == 0 && i == 39]
				_, err = s.Exec(t.Context(), fmt.Sprintf("INSERT INTO docs SELECT generate_series(%d, %d); UPDATE docs SET body = body::int + 1 WHERE id = 0", first, last))
			}
			return err
		})
	}
	must(t, writers.Wait())
	pgtest.Eventually(t, "all is numbered", func() bool { return s.Count("SELECT count(*) FROM pgfeed.inbox") == 0 })
	for _, stop := range stops {
		stop()
	}
	count := 0
	for i, m := range client.Drain().Messages {
		if m.Op == "update" {
			if count++; !strings.Contains(string(m.Data), fmt.Sprintf(`"%d"`, count)) || client.Messages[i+1].Type != "commit" {
				t.Fatalf("update %d is %s, and then comes %s", count, m.Data, client.Messages[i+1].Type)
			}
		}
	}
	if s.wantDocs(client); len(client.Messages) != 3*120+8999 {
		t.Errorf("%d messages came", len(client.Messages))
	}
}

func TestStatusShowsTheBacklog(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs, "docs")
	s.sequence()
	s.begin("BEGIN; INSERT INTO docs SELECT generate_series(-9, -1)")
	total := 0
	for _, added := range []int{0, 3, 12000} {
		s.Do(fmt.Sprintf("INSERT INTO docs SELECT generate_series(%d, %d)", total+1, total+added))
		s.Do("UPDATE pgfeed.inbox SET written_at = now() - interval '1 hour'")
		total += added
		status, err := s.source.Status(t.Context())
		if must(t, err); status.Backlog != int64(total) || total > 0 && status.BacklogAge < time.Hour || total == 0 && status.BacklogAge != 0 {
			t.Errorf("with %d changes waiting, the status is %+v", total, status)
		}
	}
	if first := s.source.(driver.Examiner).Examine(t.Context())[0]; !first.IsWarning || !strings.Contains(first.Text, "12003 changes wait") {
		t.Errorf("the doctor finds %+v", first)
	}
}

func TestOldSnapshotMakesNoCommitDearer(t *testing.T) {
	s := newStoreIn(t, pgtest.Metered(t), docs, "docs")
	id := 0
	commit := func() {
		id++
		s.Do("INSERT INTO docs VALUES ($1)", id)
		s.subscribe("")
		s.Do("SELECT pgfeed.prune_changes(100, '1 hour')")
	}
	commit()
	s.begin("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	commit()
	before := s.PagesRead(commit)
	s.write("INSERT INTO docs SELECT generate_series(1000, 30000)")
	for range 300 {
		commit()
	}
	s.Do("SELECT pgfeed.prune_changes(1000, '0')")
	commit()
	if after := s.PagesRead(commit); after > 2*before {
		t.Errorf("a commit read %d pages at first, and %d now", before, after)
	}
}

func TestSnapshotsOfALockedTableWaitForItOnce(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1)", "docs")
	first, second := s.subscribe("from=snapshot"), s.subscribe("from=snapshot")
	release := s.Hold("LOCK docs")
	if waited, spared := first.TryDrain(), second.TryDrain(); !pgcode.Is(waited, pgcode.LockNotAvailable) || !errors.Is(spared, waited) {
		t.Errorf("the snapshots got %v and %v", waited, spared)
	}
	release()
	pgtest.Eventually(t, "the snapshot goes on", func() bool { return second.TryDrain() == nil })
	s.wantDocs(second)
}

func TestAuditOfManyTablesStillFindsEachChange(t *testing.T) {
	t.Parallel()
	s := newStore(t, `CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE docs (id int PRIMARY KEY, mood mood);
		DO $$ BEGIN FOR n IN 1..51 LOOP EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY)', n); END LOOP; END $$`, "docs")
	s.Do("SELECT count(pgfeed.track(('t' || n)::regclass, NULL)) FROM generate_series(1, 51) n")
	for ddl, want := range map[string]string{
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'": "schema", "ALTER TABLE t1 RENAME id TO n": "schema", "DROP TABLE t2": "reset",
		"DROP TRIGGER _pgfeed_capture ON t3": "reset", "ALTER TABLE t4 DROP CONSTRAINT t4_pkey": "reset", "CREATE TABLE heir () INHERITS (t5)": "reset",
	} {
		s.sequence()
		s.sequence()
		client := s.subscribe("include=schema,resets&tables=docs,t1,t2,t3,t4,t5&cursor=" + s.subscribe("tables=t9").Cursor)
		if s.write(ddl); !strings.HasPrefix(transcript(client.Drain()), want) {
			t.Errorf("after %s came %q", ddl, transcript(client))
		}
	}
}
