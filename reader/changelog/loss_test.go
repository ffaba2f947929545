package changelog_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func sql(text string) func(*store) { return func(s *store) { s.Do(text) } }

const notes = "CREATE TABLE notes (id int PRIMARY KEY);"

const extraPartition = "CREATE TABLE extra PARTITION OF docs FOR VALUES FROM (200) TO (300);"

func TestLossEndsItsTableAloneAfterAllThatWasCaptured(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		forget func(*store)
		reason string
	}{
		"truncate":                       {sql("TRUNCATE docs"), "TRUNCATE"},
		"truncate a partition":           {sql("TRUNCATE low"), "TRUNCATE"},
		"truncate as a replica":          {sql("SET LOCAL session_replication_role = replica; TRUNCATE high"), "TRUNCATE"},
		"detach":                         {sql("ALTER TABLE docs DETACH PARTITION high"), "detached"},
		"attach":                         {sql("CREATE TABLE extra (LIKE docs); INSERT INTO extra VALUES (250); ALTER TABLE docs ATTACH PARTITION extra DEFAULT"), "attached with rows"},
		"detach and attach":              {sql("ALTER TABLE docs DETACH PARTITION high; DELETE FROM high; ALTER TABLE docs ATTACH PARTITION high DEFAULT"), "attached again"},
		"a partition that came and went": {sql(extraPartition + "INSERT INTO docs VALUES (250); DROP TABLE extra"), "dropped"},
		"a new partition truncated":      {sql(extraPartition + "INSERT INTO docs VALUES (250); TRUNCATE extra"), "TRUNCATE"},
		"a moment without the trigger": {sql(`ALTER TABLE low DISABLE TRIGGER _pgfeed_capture; DELETE FROM low;
			ALTER TABLE low ENABLE ALWAYS TRIGGER _pgfeed_capture`), "disabled"},
		"a bulk load":              {sql("ALTER TABLE low DISABLE TRIGGER ALL; TRUNCATE low; ALTER TABLE low ENABLE TRIGGER ALL"), "disabled"},
		"a moment without the key": {sql("ALTER TABLE docs DROP CONSTRAINT docs_pkey; DELETE FROM docs; ALTER TABLE docs ADD PRIMARY KEY (id)"), "primary key"},
		"an unfinished detach": {func(s *store) {
			reading := s.begin("BEGIN; SELECT FROM docs")
			_, err := pgtest.Open(s.t, s.URL+"&statement_timeout=500").Exec(s.t.Context(), "ALTER TABLE docs DETACH PARTITION high CONCURRENTLY")
			reading("COMMIT")
			if err == nil {
				s.t.Fatal("the detach did finish")
			}
		}, "detached"},
		"dropped and made again": {func(s *store) {
			s.Do("DROP TABLE docs;" + docs)
			s.track("docs")
		}, "dropped"},
		"tracked again": {func(s *store) {
			_, err := changelog.Untrack(s.t.Context(), s.Pool, "public.docs")
			must(s.t, err)
			s.track("docs")
		}, "untracked"},
		"other columns": {func(s *store) { s.track("docs", "id") }, "tracked anew"},
		"reset": {func(s *store) {
			_, err := changelog.ResetTable(s.t.Context(), s.Pool, "docs")
			must(s.t, err)
		}, "pgfeed reset"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, partitionedDocs+notes, "docs", "notes")
			own, other, told := s.subscribe("tables=docs"), s.subscribe("tables=notes"), s.subscribe("include=resets")
			// Nothing is numbered before the loss, as when pgfeed is stopped.
			s.Do("INSERT INTO docs VALUES (1), (101); INSERT INTO notes VALUES (7)")
			tc.forget(s)
			s.write("INSERT INTO notes VALUES (8)")

			must(t, own.Reconnect())
			if lost := wantError(t, own.TryDrain(), reader.CodeGenerationChanged, tc.reason); lost.Table != "public.docs" {
				t.Errorf("the error names %q", lost.Table)
			}
			if got := transcript(own); !strings.HasPrefix(got, "insert 1, insert 101") {
				t.Errorf("before the loss came %s", got)
			}
			wantChanges(t, other.Resume(), "insert 7", "insert 8")
			wantChanges(t, s.subscribe("tables=notes&after_seq=3&generation="+own.Messages[0].Generation), "insert 8")
			wantChanges(t, s.subscribe("tables=notes&from=oldest"), "insert 7", "insert 8")
			wantChanges(t, s.subscribe("tables=docs&from=oldest"))
			if got := transcript(told.Drain()); !strings.Contains(got, "reset public.docs") || strings.Contains(got, "reset public.notes") {
				t.Errorf("with resets came %s", got)
			}
			if other.Generation == own.Messages[0].Generation {
				t.Error("the generation has not changed")
			}

			rebuilt := s.subscribe("from=snapshot&tables=docs").Drain()
			s.write("SET LOCAL session_replication_role = replica; INSERT INTO docs VALUES (2)")
			if len(rebuilt.Drain().Rows) != len(s.Rows("docs", "id")) {
				t.Errorf("the rebuilt copy is %q", rebuilt.Rows)
			}
		})
	}
}

func TestResetAndANewStoreEndEveryStream(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+notes, "docs", "notes")
	first, second, told := s.subscribe("tables=docs"), s.subscribe("tables=notes"), s.subscribe("include=resets")
	_, err := changelog.Reset(t.Context(), s.Pool)
	must(t, err)
	s.write("INSERT INTO notes VALUES (1)")
	for _, err := range []error{first.TryDrain(), second.TryDrain(), s.refusal("tables=notes&after_seq=1&generation=" + first.Generation)} {
		wantError(t, err, reader.CodeGenerationChanged, "pgfeed reset")
	}
	wantTranscript(t, told, "reset public.docs, reset public.notes, insert 1")

	must(t, migrations.Down(t.Context(), s.Pool, migrations.Table))
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	s.track("docs")
	wantError(t, told.TryDrain(), reader.CodeGenerationChanged, "from=snapshot")
}

func TestNewPartitionIsNoLoss(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs, "docs")
	client := s.subscribe("")
	for _, upkeep := range []string{
		extraPartition + "INSERT INTO docs VALUES (250), (251); DELETE FROM docs WHERE id = 250",
		"CREATE TABLE made (LIKE docs); ALTER TABLE docs ATTACH PARTITION made FOR VALUES FROM (300) TO (400); UPDATE docs SET id = 300",
		`CREATE TABLE tree PARTITION OF docs FOR VALUES FROM (400) TO (500) PARTITION BY HASH (id);
		 CREATE TABLE leaf PARTITION OF tree FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO docs SELECT generate_series(400, 410)`,
	} {
		s.write(upkeep)
		s.wantDocs(client.Resume())
	}
	if generation := s.subscribe("").Generation; generation != client.Messages[0].Generation {
		t.Error("the generation has changed")
	}
}

func TestDroppedTableStillDeliversWhatWasCaptured(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	client, told := s.subscribe("tables=docs"), s.subscribe("tables=docs&include=resets")
	s.Do("INSERT INTO docs VALUES (1); DROP TABLE docs")
	must(t, client.Reconnect())
	wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "dropped")
	wantTranscript(t, told.Resume().Resume(), "insert 1, reset public.docs")
	if got := transcript(client); got != "insert 1" {
		t.Errorf("before the loss came %s", got)
	}
}

func TestChildrenByInheritanceAreNeverMissedInSilence(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	client := s.subscribe("")
	s.write("CREATE TABLE heir () INHERITS (docs)")
	wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "inheritance")
	if _, err := changelog.Track(t.Context(), s.Pool, "docs", nil); err == nil || !strings.HasSuffix(err.Error(), "its triggers would miss") {
		t.Errorf("tracking it got %v", err)
	}
}

func TestGenerationOutlastsWhatLosesNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs+"CREATE TABLE notes (id int PRIMARY KEY);"+extraPartition, "docs")
	s.write("ALTER TABLE docs DETACH PARTITION extra")
	client := s.subscribe("")
	for _, harmless := range []string{"INSERT INTO docs VALUES (1)", "VACUUM FULL", "VACUUM FREEZE", "REINDEX TABLE docs", "TRUNCATE extra", "ALTER TABLE low RENAME TO lower"} {
		s.write(harmless)
	}
	s.track("docs")
	s.track("notes")
	s.write("ALTER TABLE docs RENAME TO papers; INSERT INTO papers VALUES (2)")
	s.track("papers")
	byNewName := s.subscribe("tables=papers")
	s.write("INSERT INTO papers VALUES (3); ALTER TABLE papers RENAME TO docs")
	wantChanges(t, byNewName, "insert 3")
	s.wantDocs(client)
}

func TestNewPartitionIsCoveredAgainstTruncate(t *testing.T) {
	t.Parallel()
	for _, busy := range []bool{false, true} {
		s := newStore(t, partitionedDocs, "docs")
		s.Do(extraPartition)
		if busy {
			// The sequencer cannot add its trigger now, and must not wait to.
			s.begin("BEGIN; INSERT INTO low VALUES (1)")
		}
		client := s.subscribe("")
		s.write("TRUNCATE extra")
		wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "TRUNCATE")
	}
}

func TestChangesAfterATruncateOpenTheNextGeneration(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	s.write("INSERT INTO docs VALUES (1)")
	s.write("INSERT INTO docs VALUES (2); TRUNCATE docs; INSERT INTO docs VALUES (3)")
	client := s.subscribe("from=oldest")
	wantChanges(t, client, "insert 3")
	wantTranscript(t, s.subscribe("from=oldest&include=resets"), "insert 1, insert 2, reset public.docs, insert 3")
	wantError(t, s.refusal("after_time=2001-01-01T00:00:00Z"), reader.CodeGenerationChanged, "before this log")
}

func TestTableThatIsNotLoggedIsNotServed(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"CREATE TABLE notes (id int PRIMARY KEY)", "docs", "notes")
	s.Do("ALTER TABLE docs DISABLE TRIGGER USER")
	wantError(t, s.refusal(""), reader.CodeUnavailable, "public.docs are not being logged")
	s.subscribe("tables=notes")
	s.Do("DROP TABLE docs")
	wantError(t, s.refusal("tables=docs"), reader.CodeUnavailable, "because it was dropped")
	s.subscribe("from=snapshot").Drain()

	_, err := changelog.Untrack(t.Context(), s.Pool, "docs")
	must(t, err)
	wantError(t, s.refusal("tables=docs"), reader.CodeBadRequest, "not tracked")
}

func TestRestoredBackupContinuesItsPastAndRefusesItsFuture(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs, "docs")
	past, future := s.subscribe(""), s.subscribe("")
	s.write("INSERT INTO docs VALUES (1)")
	past.Drain()
	s.Do("INSERT INTO docs VALUES (2)")
	restored := s.restored()
	s.write("INSERT INTO docs VALUES (3)")
	future.Drain()

	past.Source, future.Source = restored.source, restored.source
	wantError(t, future.Reconnect(), reader.CodeGenerationChanged, "backup")
	restored.write("INSERT INTO docs VALUES (4), (5)")
	wantError(t, future.Reconnect(), reader.CodeGenerationChanged, "backup")
	restored.wantDocs(past.Resume())
}

func TestRewrittenKeysAreALoss(t *testing.T) {
	t.Parallel()
	s := newStore(t, "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE docs (id text, mood mood, PRIMARY KEY (id, mood))", "docs")
	for _, rewrite := range []string{"ALTER TABLE docs ALTER id TYPE text USING lower(id)", "ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'"} {
		client := s.subscribe("")
		s.write("REINDEX TABLE CONCURRENTLY docs")
		s.write("ALTER TYPE mood ADD VALUE IF NOT EXISTS 'calm' BEFORE 'sad'")
		client.Drain()
		s.write(rewrite)
		wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "from=snapshot")
	}
}

func TestFormerPartitionIsCoveredAgainstTruncate(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs, "docs")
	s.Do("ALTER TABLE docs DETACH PARTITION low")
	s.track("low")
	client := s.subscribe("")
	s.write("TRUNCATE low")
	wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "TRUNCATE")
}

func TestNewOwnerCanAddPartitions(t *testing.T) {
	t.Parallel()
	s := newStore(t, partitionedDocs, "docs")
	owner := s.As("CREATE ON SCHEMA public")
	s.write("ALTER TABLE docs OWNER TO " + owner.Config().ConnConfig.User)
	owner.Do(extraPartition)
}
