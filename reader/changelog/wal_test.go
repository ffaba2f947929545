package changelog_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// newWALStore is newStore for the capture from the WAL, whichever the other tests have.
func newWALStore(t *testing.T, sql string, tables ...string) *store {
	return newWALStoreIn(t, pgtest.Alone(t), sql, tables...)
}

func newWALStoreIn(t *testing.T, db *pgtest.Database, sql string, tables ...string) *store {
	pgtest.OnlyWithTriggers(t)
	s := newStoreIn(t, db, sql, tables...).useWAL()
	s.sequence()
	return s
}

// unread makes some writes while nobody reads the slot.
func (s *store) unread(statements ...string) {
	s.t.Helper()
	s.stopStream()
	s.await("the slot is free", "NOT EXISTS (SELECT FROM pg_replication_slots WHERE active AND plugin IS NOT NULL)")
	for _, statement := range statements {
		s.Do(statement)
	}
}

// readOn has a new source read the slot, and waits until all is in the log.
func (s *store) readOn(clients ...*readertest.Client) {
	s.t.Helper()
	s.stream()
	pgtest.Eventually(s.t, "all is in the log", func() bool {
		_, err := s.source.(driver.Settler).SettledHead(s.t.Context())
		return err == nil
	})
	s.sequence()
	for _, client := range clients {
		client.Source = s.source
		must(s.t, client.Reconnect())
	}
}

func (s *store) await(what, condition string) {
	s.t.Helper()
	pgtest.Eventually(s.t, what, func() bool { return s.Count("SELECT ("+condition+")::int") == 1 })
}

func (s *store) text(sql string) (text string) {
	s.t.Helper()
	must(s.t, s.QueryRow(s.t.Context(), sql).Scan(&text))
	return text
}

const identitiesSQL = `SELECT string_agg(relreplident::text, '' ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')`

func TestWritersOfTheWALLeaveNothingInTheInbox(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, partitionedDocs, "docs")
	client := s.subscribe("include=old")
	s.unread("INSERT INTO docs VALUES (1, 'a'), (101, 'b'); UPDATE high SET body = 'c'; DELETE FROM low")
	// The slot's reader may have stopped just before a fence, which pgfeed itself writes.
	left := s.text("SELECT coalesce(string_agg(op, ' '), '') FROM pgfeed.inbox WHERE op <> 'fence'")
	if left != "" || s.text(identitiesSQL) != "fff" {
		t.Errorf("the inbox has %q, and the identities are %s", left, s.text(identitiesSQL))
	}
	s.readOn(client)
	s.await("the inbox is empty", "NOT EXISTS (SELECT FROM pgfeed.inbox)")
	wantTranscript(t, client, "insert 1, insert 101, update 101, delete 1")
	if first, last := client.Messages[0], client.Messages[3]; !first.WrittenAt.Equal(last.WrittenAt) || string(last.Old) != `{"id":1,"body":"a"}` {
		t.Errorf("the changes are %+v", client.Messages)
	}
}

func TestUnchangedValueInTOASTIsSent(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs+"ALTER TABLE docs ADD n int, ALTER body SET STORAGE EXTERNAL; INSERT INTO docs VALUES (1, repeat('long', 9000)); ALTER TABLE docs ADD later int DEFAULT 7", "docs")
	client := s.subscribe("from=snapshot&include=old").Drain()
	s.write("UPDATE docs SET n = 1")
	if s.wantDocs(client); !strings.HasSuffix(string(client.Messages[1].Old), `long","n":null,"later":7}`) {
		t.Errorf("the old row ends in %s", client.Messages[1].Old[36000:])
	}
}

func TestNewPartitionIsLoggedFromItsFirstRowAndThenMoved(t *testing.T) {
	t.Parallel()
	// Without a primary key, a published partition that lacks its identity would fail its updates.
	s := newWALStore(t, "CREATE TABLE docs (id int NOT NULL UNIQUE, body text) PARTITION BY RANGE (id)", "docs")
	client := s.subscribe("")
	s.unread("CREATE TABLE low PARTITION OF docs DEFAULT; INSERT INTO docs VALUES (1); UPDATE docs SET body = 'a'")
	s.readOn(client)
	s.write("UPDATE docs SET body = 'b'")
	wantTranscript(t, client, "insert 1, update 1, update 1")
	if table := s.tables()[0]; table.Capture != "wal" || s.text(identitiesSQL) != "ff" {
		t.Errorf("it is %s, and the identities are %s", table.State(), s.text(identitiesSQL))
	}
}

func TestWhatTheWALDoesNotTellIsALoss(t *testing.T) {
	t.Parallel()
	const slot = "(SELECT slot_name FROM pg_replication_slots)"
	for name, tc := range map[string]struct{ reason, harm, mend string }{
		"a partition is truncated":   {reason: "TRUNCATE", harm: "TRUNCATE low"},
		"a partition is attached":    {reason: "attached with rows", harm: "CREATE TABLE top AS SELECT 200 AS id, '' AS body; ALTER TABLE top ALTER id SET NOT NULL; ALTER TABLE docs ATTACH PARTITION top DEFAULT"},
		"a partition is detached":    {reason: "detached", harm: "ALTER TABLE docs DETACH PARTITION low; UPDATE low SET body = 'no longer ours'"},
		"it leaves the publication":  {reason: "left the publication", harm: "ALTER PUBLICATION pgfeed_tables DROP TABLE low", mend: "track"},
		"it leaves it for a moment":  {reason: "left the publication", harm: "ALTER PUBLICATION pgfeed_tables DROP TABLE low; DELETE FROM low; ALTER PUBLICATION pgfeed_tables ADD TABLE low"},
		"it loses its identity":      {reason: "REPLICA IDENTITY", harm: "ALTER TABLE low REPLICA IDENTITY DEFAULT", mend: "track"},
		"it loses it for a moment":   {reason: "REPLICA IDENTITY", harm: "ALTER TABLE low REPLICA IDENTITY DEFAULT; DELETE FROM low; ALTER TABLE low REPLICA IDENTITY FULL"},
		"the publication is dropped": {reason: "publications were changed", harm: "DROP PUBLICATION pgfeed_tables", mend: "track"},
		"it publishes no deletes":    {reason: "publications were changed", harm: "ALTER PUBLICATION pgfeed_tables SET (publish = 'insert')"},
		"the inbox leaves its own":   {reason: "publications were changed", harm: "ALTER PUBLICATION pgfeed_inbox DROP TABLE pgfeed.inbox"},
		"the slot is dropped":        {reason: "slot was dropped", harm: "SELECT pg_drop_replication_slot(" + slot + ")"},
		"the slot is moved on":       {reason: "moved on", harm: "SELECT pg_replication_slot_advance(" + slot + ", pg_current_wal_lsn())"},
		"the slot is made anew": {
			reason: "made anew", harm: "SELECT pg_drop_replication_slot(" + slot + ") | SELECT pg_create_logical_replication_slot(pgfeed.slot_name(), 'pgoutput')",
		},
		"the slot is invalidated": {
			reason: "invalidated", harm: "SELECT" + strings.Repeat(" | SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal() | CHECKPOINT", 4),
		},
		"it is altered twice over a column that needs Postgres": {
			reason: "altered again", harm: "CREATE TYPE pair AS (a int); ALTER TABLE docs ADD p pair; DELETE FROM low | ALTER TABLE docs DROP p",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWALStoreIn(t, pgtest.Alone(t, "max_slot_wal_keep_size=32MB"), partitionedDocs+"CREATE TABLE notes (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)", "docs", "notes")
			s.write("INSERT INTO docs VALUES (1)")
			client, other := s.subscribe("tables=docs&include=resets"), s.subscribe("tables=notes")
			s.unread(append([]string{"INSERT INTO notes VALUES (1)"}, strings.Split(tc.harm, " | ")...)...)
			s.readOn(client, other)
			if got := client.Drain().Messages; len(got) == 0 || got[0].Type != "reset" || !strings.Contains(fmt.Sprint(got), tc.reason) {
				t.Fatalf("the client has had %+v", got)
			}
			if tc.mend != "" {
				wantError(t, s.refusal("tables=docs"), reader.CodeUnavailable, "not being logged")
				s.track("docs")
			}
			s.sequence()
			mirror := s.subscribe("tables=docs&from=snapshot").Drain()
			s.write("INSERT INTO docs VALUES (102), (103); INSERT INTO notes VALUES (2); DELETE FROM docs WHERE id = 103")
			s.wantDocs(mirror)
			// A table that has its trigger loses nothing with the slot.
			wantTranscript(t, other, "insert 1, insert 2")
			if table := s.tables()[0]; table.State() != "logged from the WAL" {
				t.Errorf("it is %s", table.State())
			}
		})
	}
}

func TestDetachedPartitionIsLetGo(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, partitionedDocs, "docs")
	s.write("ALTER TABLE docs DETACH PARTITION low")
	if got := s.text(identitiesSQL) + s.text("SELECT string_agg(tablename, ' ') FROM pg_publication_tables WHERE pubname = 'pgfeed_tables'"); got != "ffdhigh" {
		t.Errorf("the identities and the publication are %s", got)
	}
}

func TestTableThatMovesWithinATransactionLosesNothing(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	client := s.subscribe("include=resets")
	s.write(`INSERT INTO docs VALUES (1); ALTER TABLE docs ADD twice int GENERATED ALWAYS AS (id * 2) STORED; SELECT pgfeed.track('docs', NULL);
		INSERT INTO docs VALUES (2); DELETE FROM docs WHERE id = 1; ALTER TABLE docs DROP twice; SELECT pgfeed.track('docs', NULL); INSERT INTO docs VALUES (3)`)
	wantTranscript(t, client, "insert 1, insert 2, delete 1, insert 3")
}

func TestWritesThatFireNoMarkLeakNothing(t *testing.T) {
	t.Parallel()
	const (
		listed  = "CREATE TABLE docs (id int PRIMARY KEY, body text, secret text); INSERT INTO docs VALUES (1, 'open', 'hush');"
		archive = "CREATE TABLE archive (LIKE docs INCLUDING ALL) PARTITION BY RANGE (id);"
		moved   = "ALTER TABLE docs DETACH PARTITION low; ALTER TABLE archive ATTACH PARTITION low DEFAULT; INSERT INTO archive VALUES (2, 'hush')"
	)
	for name, tc := range map[string]struct{ schema, harm string }{
		"a hidden column takes a listed name": {listed, `ALTER TABLE docs DISABLE TRIGGER USER; ALTER TABLE docs DROP body; ALTER TABLE docs RENAME secret TO body;
			ALTER TABLE docs ADD secret text; UPDATE docs SET body = body || '!'; ALTER TABLE docs ENABLE TRIGGER USER`},
		"it does so in a parent": {listed + archive, `ALTER TABLE archive ATTACH PARTITION docs DEFAULT; ALTER TABLE archive RENAME body TO old;
			ALTER TABLE archive RENAME secret TO body; UPDATE archive SET body = body || '!'`},
		"a partition joins another table": {partitionedDocs + archive, moved},
		"that other table is tracked":     {partitionedDocs + archive, moved},
	} {
		for _, isAuditFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/audit first=", isAuditFirst), func(t *testing.T) {
				t.Parallel()
				s := newWALStore(t, tc.schema)
				s.track("docs", "body")
				var other *readertest.Client
				if name == "that other table is tracked" {
					s.track("archive")
					other = s.subscribe("tables=archive&include=resets")
				}
				client := s.subscribe("tables=docs&include=resets,old")
				if s.unread(tc.harm); isAuditFirst {
					s.Do("SELECT pgfeed.audit_tables('{}')")
				}
				s.readOn(client)
				leaks := func(m ledger.Message) bool { return strings.Contains(string(m.Data)+string(m.Old), "hush") }
				if got := client.Drain().Messages; len(got) == 0 || got[0].Type != "reset" || slices.ContainsFunc(got, leaks) {
					t.Errorf("the client has had %s", transcript(client))
				}
				if other != nil {
					other.Source = s.source
					wantTranscript(t, other.Resume(), "insert 2")
				}
				if s.sequence(); s.tables()[0].Problem != "" {
					s.track("docs")
				}
				s.sequence()
				later := s.subscribe("tables=docs")
				s.write("INSERT INTO docs (id) VALUES (150)")
				wantTranscript(t, later, "insert 150")
			})
		}
	}
}

func TestEnablingAllTriggersDoublesNothing(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	client := s.subscribe("include=resets")
	s.unread("ALTER TABLE docs ENABLE TRIGGER ALL; INSERT INTO docs VALUES (1)", "UPDATE docs SET body = 'a'")
	s.readOn(client)
	s.write("DELETE FROM docs")
	wantTranscript(t, client, "insert 1, update 1, reset public.docs, delete 1")
}

func TestRestoreOfTheWALsTablesIsALoss(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, partitionedDocs, "docs")
	client := s.subscribe("include=resets")
	s.write("INSERT INTO docs VALUES (1)")
	s.unread("INSERT INTO docs VALUES (2)")
	restored := s.restoredIn(pgtest.Alone(t))
	restored.readOn(client)
	restored.write("INSERT INTO docs VALUES (3)")
	wantTranscript(t, client, "insert 1, reset public.docs, insert 3")

	t.Run("where there can be no slot", func(t *testing.T) {
		plain := s.restoredIn(pgtest.Alone(t, "wal_level=replica"))
		plain.stream()
		pgtest.Eventually(t, "it says why it stalls", func() bool {
			_, err := plain.source.(driver.Sequencer).Sequence(t.Context())
			return strings.Contains(fmt.Sprint(err), "--capture triggers")
		})
		must(t, changelog.CaptureByTriggers(t.Context(), plain.Pool, changelog.CaptureOptions{}))
		plain.write("INSERT INTO docs VALUES (4)")
		wantTranscript(t, plain.subscribe("from=oldest&include=resets"), "insert 1, reset public.docs, insert 4")
	})
	t.Run("of the schema alone", func(t *testing.T) {
		// No audit would give so many their triggers back in one go.
		for id := 200; id < 500; id++ {
			s.Do(fmt.Sprintf("CREATE TABLE part%d PARTITION OF docs FOR VALUES FROM (%[1]d) TO (%[1]d + 1)", id))
		}
		must(t, changelog.CaptureFromWAL(t.Context(), s.Pool, changelog.CaptureOptions{}))
		empty := s.restoredIn(pgtest.Alone(t), "--schema-only")
		must(t, migrations.Up(t.Context(), empty.Pool, migrations.Table))
		empty.write("INSERT INTO docs SELECT generate_series(1, 499)")
		want := empty.text("SELECT string_agg('insert ' || id, ', ' ORDER BY id) FROM docs")
		if wantTranscript(t, empty.subscribe("from=oldest"), want); empty.text(identitiesSQL) != strings.Repeat("d", 303) {
			t.Errorf("the identities are %s", empty.text(identitiesSQL))
		}
	})
}

func TestTableThatTheWALCannotDescribeKeepsItsTrigger(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs+`CREATE TYPE pair AS (a int); CREATE TABLE composite (id int PRIMARY KEY, p pair[]);
		CREATE TABLE generated (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE TABLE base (id int); CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (base)`, "composite", "docs", "generated", "heir")
	for i, want := range []string{"column p of the type public.pair[]", "logged from the WAL", "generated column twice", "inherits"} {
		if got := s.tables()[i].State(); !strings.Contains(got, want) {
			t.Errorf("%s is %s", s.tables()[i].Name, got)
		}
	}
	client := s.subscribe("include=commits")
	s.write("INSERT INTO generated VALUES (1); INSERT INTO docs VALUES (2); INSERT INTO heir VALUES (3); DELETE FROM base; INSERT INTO docs VALUES (4)")
	s.write("ALTER TABLE generated DROP twice")
	s.write("INSERT INTO generated VALUES (5)")
	wantTranscript(t, client, "insert 1, insert 2, insert 3, delete 3, insert 4, commit 1, insert 5, commit 6")
	if table := s.tables()[2]; table.Capture != "wal" {
		t.Errorf("without its generated column it is %s", table.State())
	}
}

func TestTransactionsComeInTheOrderOfTheirCommits(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	client := s.subscribe("include=commits")
	// The rows of the slow one lie earlier in the WAL, COPY gives several rows one position, and a savepoint takes back only its own.
	slow := s.begin("BEGIN; INSERT INTO docs VALUES (1); SAVEPOINT s; INSERT INTO docs SELECT generate_series(100, 9000); ROLLBACK TO s")
	s.write("COPY docs (id) FROM PROGRAM 'seq 2 3'")
	s.unread()
	slow("INSERT INTO docs VALUES (4); COMMIT")
	s.readOn(client)
	wantTranscript(t, client, "insert 2, insert 3, commit 1, insert 1, insert 4, commit 3")
}

func TestLargeTransactionGoesOnAfterACrashInItsMidst(t *testing.T) {
	t.Parallel()
	const rows = 14_000
	server := pgtest.Own(t)
	s := newWALStoreIn(t, pgtest.NewIn(t, server), docs+`CREATE TABLE notes (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$`, "docs", "notes")
	client := s.subscribe("include=context,commits")
	s.Do("CREATE TRIGGER refuse BEFORE INSERT ON pgfeed.changes FOR EACH ROW WHEN (NEW.last_seq > 9000) EXECUTE FUNCTION refuse()")
	s.Do(fmt.Sprintf("SET LOCAL pgfeed.context = 7; INSERT INTO notes VALUES (0); INSERT INTO docs SELECT generate_series(1, %d); INSERT INTO notes VALUES (-1)", rows))
	s.await("it is in the log in part", "SELECT last_seq > 7000 AND open_tx = 1 FROM pgfeed.log_head()")
	if must(t, client.Reconnect()); client.Drain().State == driver.AtTip {
		t.Error("a stream is live within the transaction")
	}
	server.Crash()
	s.stopStream()
	must(t, server.Resume(t.Context()))
	s.Reset()
	s.Do("DROP TRIGGER refuse ON pgfeed.changes")
	s.readOn(client)
	for i, m := range client.Drain().Messages[:rows+1] {
		if m.Key["id"] != fmt.Sprint(i) || m.Tx != 1 || string(m.Context) != "7" {
			t.Fatalf("message %d is %+v", i, m)
		}
	}
	if got := len(client.Messages); got != rows+3 {
		t.Errorf("%d messages came", got)
	}
}

func TestSlotAdvancesWithOtherTablesAndConfirmsOnlyWhatIsStored(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	s, other := newWALStoreIn(t, pgtest.NewIn(t, server), docs, "docs"), pgtest.NewIn(t, server)
	other.Do("CREATE TABLE noise AS SELECT generate_series(1, 1000)")
	s.await("the slot has passed another database's commit", "SELECT confirmed_flush_lsn >= '"+s.text("SELECT pg_current_wal_lsn()::text")+"' FROM pg_replication_slots")

	release := s.Hold("SELECT pgfeed.lock_log()")
	before := s.text("SELECT pg_current_wal_lsn()::text")
	s.Do("INSERT INTO docs VALUES (1)")
	pgtest.Eventually(t, "the reader has reported while it could not append", func() bool {
		_, err := s.source.(driver.Settler).SettledHead(t.Context())
		return err != nil
	})
	if s.Count("SELECT count(*) FROM pg_replication_slots WHERE confirmed_flush_lsn > $1::text::pg_lsn", before) > 0 {
		t.Error("a change is confirmed that the log lacks")
	}
	release()
	s.await("it is confirmed", "SELECT confirmed_flush_lsn > '"+before+"' FROM pg_replication_slots")
	status, err := s.source.Status(t.Context())
	if must(t, err); status.Head != 1 || status.Capture != "wal" || !status.Slot.IsRead || status.Slot.HeldBytes == 0 || status.Slot.LimitBytes != 8<<30 {
		t.Errorf("the status is %+v, with %+v", status, status.Slot)
	}
}

func TestSlotBlocksNoShutdown(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	s := newWALStoreIn(t, pgtest.NewIn(t, server), docs, "docs")
	client := s.subscribe("")
	s.Do("INSERT INTO docs VALUES (1); CREATE TABLE unconfirmed ()")
	if server.Stop(); !strings.Contains(server.Log(), "database system is shut down") || strings.Contains(server.Log(), "replication timeout") {
		t.Errorf("Postgres has logged %s", server.Log())
	}
	must(t, server.Resume(t.Context()))
	s.Reset()
	s.unread()
	s.readOn(client)
	wantTranscript(t, client, "insert 1")
}

func TestNothingIsDeliveredThatASynchronousStandbyLacks(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	client := s.subscribe("")
	// Any name would do, and so would the reader's. That is stopped first, or an append of its own could be what waits.
	s.unread("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	pgtest.Eventually(t, "the setting is read", func() bool { return s.text("SHOW synchronous_standby_names") == "*" })
	// Commits wait only once the checkpointer has read it too.
	s.Do("CHECKPOINT")
	var writer errgroup.Group
	writer.Go(func() error {
		_, err := s.Exec(t.Context(), "INSERT INTO docs VALUES (1)")
		return err
	})
	s.await("the commit waits", "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')")
	s.stream()
	pgtest.Eventually(t, "the reader has had the commit for a while", func() bool {
		_, err := s.source.(driver.Sequencer).Sequence(t.Context())
		return strings.Contains(fmt.Sprint(err), "not visible yet")
	})
	if waiting := s.Count("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE 'INSERT%'"); waiting != 1 || s.Count("SELECT last_seq FROM pgfeed.log_head()") != 0 {
		t.Errorf("%d commits wait, and the log has %d changes", waiting, s.Count("SELECT last_seq FROM pgfeed.log_head()"))
	}
	client.Source = s.source
	if must(t, client.Reconnect()); client.Drain().State == driver.AtTip {
		t.Error("a stream is live meanwhile")
	}
	s.Do("ALTER SYSTEM RESET synchronous_standby_names")
	s.Do("SELECT pg_reload_conf()")
	must(t, writer.Wait())
	s.unread()
	s.readOn(client)
	wantTranscript(t, client, "insert 1")
}

func TestFailoverIsALossOrIsSurvived(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(t)
	s := newWALStoreIn(t, pgtest.NewIn(t, primary), docs, "docs")
	client, want := s.subscribe("include=resets"), "insert 1, reset public.docs, insert 3"
	s.write("INSERT INTO docs VALUES (1)")
	standby := pgtest.Standby(t, primary)
	next := &store{Database: s.On(standby), t: t}
	if s.Count("SELECT current_setting('server_version_num')::int") >= 170000 {
		want = "insert 1, insert 2, insert 3"
		s.Do("SELECT pg_create_physical_replication_slot('standby')")
		for _, setting := range []string{
			"primary_slot_name = standby", "hot_standby_feedback = on", "sync_replication_slots = on", "primary_conninfo = '" + strings.ReplaceAll(next.text("SHOW primary_conninfo"), "'", "''") + " dbname=postgres'",
		} {
			next.Do("ALTER SYSTEM SET " + setting)
		}
		next.Do("SELECT pg_reload_conf()")
		pgtest.Eventually(t, "the standby has a copy of the slot", func() bool {
			s.write("SELECT pg_current_xact_id(), pg_log_standby_snapshot()")
			return next.Count("SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary") == 1
		})
	}
	s.unread("INSERT INTO docs VALUES (2)")
	s.AwaitReplay(next.Database)
	primary.Crash()
	next.Promote()
	next.readOn(client)
	next.write("INSERT INTO docs VALUES (3)")
	wantTranscript(t, client, want)
}

func TestAnotherInstanceHasAllThatHasCommitted(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	other := s.asServer()
	for id := range 5 {
		// The slot would not send this commit until Postgres flushes it by itself.
		s.Do(fmt.Sprintf("SET LOCAL synchronous_commit = off; INSERT INTO docs VALUES (%d)", id))
		if client := readertest.Subscribe(t, other, ""); client.At.Block != int64(id+1) {
			t.Fatalf("after %d commits, now is %d", id+1, client.At.Block)
		}
	}
}

func TestSlotThatNobodyReadsIsAStall(t *testing.T) {
	t.Parallel()
	s := newWALStore(t, docs, "docs")
	s.unread("INSERT INTO docs SELECT generate_series(1, 2000)")
	source := s.asServer()
	pgtest.Run(t, func(ctx context.Context) error { source.(driver.Streamer).Stream(ctx, func() {}); return nil })
	pgtest.Eventually(t, "it says what its role lacks", func() bool {
		_, err := source.(driver.Sequencer).Sequence(t.Context())
		return strings.Contains(fmt.Sprint(err), "REPLICATION")
	})
	status, err := source.Status(t.Context())
	if must(t, err); status.Slot.IsRead || status.Backlog == 0 || status.BacklogAge == 0 {
		t.Errorf("the status is %+v", status)
	}
	if findings := fmt.Sprint(source.(driver.Examiner).Examine(t.Context())); !strings.Contains(findings, "ALTER ROLE") || !strings.Contains(findings, "no server reads it") {
		t.Errorf("the doctor finds %s", findings)
	}
}

func TestVirtualColumnThatIsTrackedAtOnceFailsNoWriter(t *testing.T) {
	t.Parallel()
	if pgtest.New(t).Count("SELECT current_setting('server_version_num')::int") < 180000 {
		t.Skip("virtual columns came with version 18")
	}
	s := newWALStore(t, docs+"INSERT INTO docs VALUES (1)", "docs")
	client := s.subscribe("")
	s.write("ALTER TABLE docs ADD twice int GENERATED ALWAYS AS (id * 2) VIRTUAL; SELECT pgfeed.track('docs', NULL); UPDATE docs SET body = 'a'")
	s.wantDocs(client)
}
