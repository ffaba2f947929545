package changelog_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestOpenTransactionDelaysNobodyAndIsNotSkipped(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"CREATE TABLE notes (id int PRIMARY KEY)", "docs", "notes")
	client := s.subscribe("")
	slow := s.begin("BEGIN; LOCK notes; INSERT INTO docs VALUES (1)")
	s.write("INSERT INTO docs VALUES (2)")
	wantChanges(t, client, "insert 2")
	slow("UPDATE docs SET body = 'b' WHERE id = 2; COMMIT")
	s.sequence()
	wantChanges(t, client, "insert 2", "insert 1", "update 2")
	if client.Entries[2].Block != 3 {
		t.Errorf("the third change has local_seq %d", client.Entries[2].Block)
	}
}

func TestReceivedAtRisesWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs, "docs")
	s.Do("UPDATE pgfeed.log_state SET floor_at = now() + '1h'")
	client := s.subscribe("")
	s.write("INSERT INTO docs SELECT generate_series(1, 4500)")
	s.write("DELETE FROM docs WHERE id < 3")
	s.wantDocs(client)
	if client.ReceivedAt.Before(time.Now()) || client.Complete != 4502 {
		t.Errorf("change %d was received at %s", client.Complete, client.ReceivedAt)
	}
}

func TestStartsAndFilters(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+`CREATE SCHEMA other; CREATE TABLE other.docs (id int PRIMARY KEY); CREATE TABLE "A,b" (id int PRIMARY KEY)`, "docs", "other.docs", `"A,b"`)
	first := s.subscribe("")
	s.write("INSERT INTO docs VALUES (1), (2)")
	at := first.Drain().ReceivedAt
	s.Do(`INSERT INTO other.docs VALUES (3); INSERT INTO "A,b" VALUES (4); DELETE FROM docs WHERE id = 1`)
	wantChanges(t, s.subscribe("from=now"))

	for _, query := range []string{
		"after_seq=2&generation=" + first.Generation,
		"after_time=" + at.Format(time.RFC3339Nano),
		"after_time=" + at.In(time.FixedZone("", 7200)).Format(time.RFC3339Nano),
		"after_time=" + url.QueryEscape(at.Format("2006-01-02 15:04:05.999999-07")),
	} {
		wantChanges(t, s.subscribe(query), "insert 3", "insert 4", "delete 1")
	}
	wantChanges(t, s.subscribe(`from=oldest&tables=Public.DOCS, "A,b",&ops=INSERT`), "insert 1", "insert 2", "insert 4")
	wantChanges(t, s.subscribe(`from=snapshot&tables=other.docs,"A,b"`), "snapshot 3", "snapshot 4")

	for query, mentions := range map[string]string{
		"tables=docs": "other.docs or public.docs", "tables=A": "not tracked", `tables="docs`: "not tracked", "ops=upsert": "ops",
		"after_seq=1": "generation", "after_time=2026-01-01 10:00": "zone", "after_time=2999-01-01T00:00:00Z": "future",
		"from=snapshot&after_time=2020-01-01T00:00:00Z": "contradicts",
	} {
		wantError(t, s.refusal(query), reader.CodeBadRequest, mentions)
	}
	wantError(t, s.refusal("after_seq=99&generation="+first.Generation), reader.CodeGenerationChanged, "never had")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs, "docs")
	behind, level, early := s.subscribe(""), s.subscribe(""), time.Now().UTC().Format(time.RFC3339Nano)
	s.write("INSERT INTO docs SELECT generate_series(1, 2500)")
	level.Drain()
	s.Do("SELECT pgfeed.prune_changes(100, '0')")
	if left := s.Count("SELECT count(*) FROM pgfeed.changes"); left != 0 {
		t.Errorf("%d segments are left", left)
	}
	s.write("DELETE FROM docs WHERE id = 7")
	for _, err := range []error{behind.TryDrain(), s.refusal("after_time=" + early), s.refusal("after_seq=2499&generation=" + level.Generation)} {
		if oldest := wantError(t, err, reader.CodeHistoryUnavailable, "from=snapshot").Oldest; oldest != 2501 {
			t.Errorf("oldest is %d", oldest)
		}
	}
	s.wantDocs(level.Resume())
	s.wantDocs(s.subscribe("from=snapshot"))
}

func TestSnapshotOfAChangingTableEndsExact(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		s := newStore(t, `CREATE TABLE docs (shelf text, id int, body text, PRIMARY KEY (shelf, id));
			INSERT INTO docs SELECT shelf, id FROM unnest('{a,b,c}'::text[]) shelf, generate_series(0, 60, 2) id`, "docs")
		client := s.subscribe("from=snapshot")
		for step := 0; client.State == driver.More && step < 150; step++ {
			shelf, id := string(rune('a'+random.IntN(3))), random.IntN(60)
			s.Do([]string{
				"INSERT INTO docs VALUES ($1, $2) ON CONFLICT (shelf, id) DO UPDATE SET body = concat(docs.body, '+')",
				"DELETE FROM docs WHERE (shelf, id) = ($1, $2)",
				fmt.Sprintf("UPDATE docs SET id = %d WHERE (shelf, id) = ($1, $2)", -1-step),
			}[random.IntN(3)], shelf, id)
			must(t, client.Read(1+random.IntN(1500), random.IntN(6)))
		}
		s.sequence()
		must(t, client.Drain().Rows.Differs(s.Rows("public.docs", "shelf", "id")))
	})
}

func TestSnapshotSeesATableThatIsRewrittenMeanwhile(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1, 'a')", "docs")
	s.Do("ALTER DATABASE " + s.Config().ConnConfig.Database + " SET default_transaction_isolation = 'repeatable read'")
	s.Reset()
	client := s.subscribe("from=snapshot")
	rewriting := s.begin("BEGIN; ALTER TABLE docs ALTER body TYPE varchar(9) USING upper(body)")
	read := make(chan error, 1)
	go func() { read <- client.Read(1<<20, math.MaxInt) }()
	pgtest.Eventually(t, "the snapshot waits for its lock", func() bool {
		return len(read) > 0 || s.Count("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'docs'::regclass") > 0
	})
	rewriting("COMMIT")
	// A read that gave up on the lock is simply made again.
	<-read
	s.wantDocs(client)
}
