package changelog_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestTransactionsThatOverlapArriveWhole(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+notes, "docs", "notes")
	all, onlyNotes, plain := s.subscribe("include=commits"), s.subscribe("include=commits&tables=notes"), s.subscribe("")
	first, second := s.begin("BEGIN; INSERT INTO docs VALUES (1)"), s.begin("BEGIN; INSERT INTO notes VALUES (2)")
	first("SAVEPOINT s; INSERT INTO docs VALUES (3); RELEASE s")
	second("INSERT INTO docs VALUES (4); COMMIT")
	first("UPDATE docs SET body = 'b' WHERE id = 4; COMMIT")
	s.sequence()
	wantTranscript(t, drainOneByOne(t, all), "insert 2, insert 4, commit 1, insert 1, insert 3, update 4, commit 3")
	wantTranscript(t, onlyNotes, "insert 2, commit 1")
	wantTranscript(t, plain, "insert 2, insert 4, insert 1, insert 3, update 4")
	if last := plain.Messages[4]; last.Tx != 3 || last.WrittenAt.After(last.ReceivedAt) || !last.WrittenAt.After(plain.Messages[1].WrittenAt) || last.Old != nil {
		t.Errorf("the last change is %+v", last)
	}
}

func TestTruncateStaysWithinItsTransaction(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	whole, resumed := s.subscribe("include=commits,resets"), s.subscribe("include=commits,resets")
	for _, transaction := range []string{"INSERT INTO docs VALUES (1); TRUNCATE docs", "TRUNCATE docs; INSERT INTO docs VALUES (2)", "TRUNCATE docs"} {
		s.write(transaction)
	}
	const want = "insert 1, reset public.docs, commit 1, reset public.docs, insert 2, commit 2, reset public.docs"
	wantTranscript(t, whole, want)
	wantTranscript(t, drainOneByOne(t, resumed), want)
}

func TestLargeTransactionIsNumberedInStepsAndIsNeverLive(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	const rows = 9000
	s := newStore(t, docs+notes, "docs", "notes")
	client, other := s.subscribe("include=commits"), s.subscribe("tables=notes")
	s.Do(fmt.Sprintf("INSERT INTO docs SELECT generate_series(1, %d)", rows))
	s.Do("INSERT INTO notes VALUES (1)")
	for more := true; more; {
		// Each step is another instance's.
		var err error
		more, err = changelog.New(s.Pool, changelog.Options{}).(driver.Sequencer).Sequence(pgtest.Context(t))
		must(t, err)
		if isWhole := len(client.Drain().Entries) == rows+1; !isWhole && (client.State != driver.Pending || other.Drain().State != driver.Pending) {
			t.Fatalf("after %d changes, the states are %d and %d", len(client.Entries), client.State, other.State)
		}
	}
	if n := len(client.Messages); n != rows+3 || client.Messages[rows-1].Tx != 1 || client.Messages[rows].Type != "commit" || client.State != driver.AtTip {
		t.Errorf("there are %d messages, and the state is %d", n, client.State)
	}
}

func TestManyTransactionsKeepTheOrderOfEachRow(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1)", "docs")
	client := s.subscribe("")
	// It has the lowest transaction id, and must come last. The others are more than one step can find.
	late := s.begin("BEGIN; INSERT INTO docs VALUES (2)")
	s.Do("DO $$ BEGIN FOR n IN 1..5200 LOOP UPDATE docs SET body = n WHERE id = 1; COMMIT; END LOOP; END $$")
	late("UPDATE docs SET body = 'last' WHERE id = 1; COMMIT")
	s.sequence()
	s.wantDocs(client)
	if len(client.Entries) != 5202 {
		t.Errorf("there are %d changes", len(client.Entries))
	}
}

func TestRowsOfAnotherRunAreNumberedWhateverTheirIds(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	s := newStore(t, docs, "docs")
	client := s.subscribe("include=commits")
	// This is what a restore into another cluster leaves: ids in the future, and ids that are used again.
	s.Do("INSERT INTO docs VALUES (1)")
	s.Do("UPDATE pgfeed.inbox SET xact = '9000000000'; INSERT INTO docs VALUES (2); UPDATE pgfeed.inbox SET xact_run = '2020-01-01';" +
		"UPDATE pgfeed.changes SET place = place || '{\"run\": 1}'; INSERT INTO docs VALUES (3)")
	s.sequence()
	wantTranscript(t, client, "insert 1, commit 1, insert 2, commit 2, insert 3, commit 3")
}

func TestPruningKeepsTransactionsWhole(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs, "docs")
	s.write("INSERT INTO docs VALUES (1)")
	s.Do(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.6); RETURN NEW; END $$;
		CREATE TRIGGER slow BEFORE INSERT ON pgfeed.changes FOR EACH ROW WHEN (NEW.open_tx IS NOT NULL) EXECUTE FUNCTION slow()`)
	s.write("INSERT INTO docs SELECT generate_series(2, 5000)")
	// All but the transaction's last segment is old enough.
	s.Do("SELECT pgfeed.prune_changes(100, (SELECT clock_timestamp() - max(last_at) + '500 ms' FROM pgfeed.changes))")
	if entries := s.subscribe("from=oldest").Drain().Entries; len(entries) != 4999 {
		t.Errorf("%d changes are left", len(entries))
	}
}

func TestOldValuesAndContextGoToThoseWhoAsk(t *testing.T) {
	t.Parallel()
	s := newStore(t, "CREATE TABLE docs (id int PRIMARY KEY, body text, secret text)")
	s.track("docs", "body")
	client, began := s.subscribe("include=old, Context"), time.Now()
	s.Do(`SET LOCAL pgfeed.context = '{"user":7}'; INSERT INTO docs VALUES (1, 'a', 'hush'); UPDATE docs SET body = NULL`)
	s.Do(`SET LOCAL pgfeed.context = 'not json'; UPDATE docs SET id = 2`)
	s.write("DELETE FROM docs")
	must(t, client.Read(1<<20, math.MaxInt))
	for i, want := range []string{
		`insert  {"user":7}`, `update {"id":1,"body":"a"} {"user":7}`,
		`delete {"id":1,"body":null} "not json"`, `insert  "not json"`, `delete {"id":2,"body":null} null`,
	} {
		if m := client.Messages[i]; fmt.Sprintf("%s %s %s", m.Op, m.Old, m.Context) != want || m.WrittenAt.Before(began) {
			t.Errorf("change %d is %s %s %s, want %s", i, m.Op, m.Old, m.Context, want)
		}
	}
	wantError(t, s.refusal("include=olds"), reader.CodeBadRequest, "commits, context, old")
}
