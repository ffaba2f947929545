package queue_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func (r *rig) resumeNext(cause string) {
	r.t.Helper()
	r.await("has lost its position", func(q queue.Status) bool { return q.Error != nil && !q.Stalled })
	if lost := r.status().Error; !strings.Contains(lost.Message, cause) || !strings.HasSuffix(lost.Message, "from=next") || lost.Resume != "from=next" {
		r.t.Errorf("the queue says %+v", lost)
	}
	must(r.t, r.store.Resume(r.t.Context(), "work", request("from=next")))
}

func TestQueueResumesWithNoGapAndNoDouble(t *testing.T) {
	t.Parallel()
	t.Run("after each loss", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.create("tables=jobs")
		r.Do("INSERT INTO jobs VALUES (1); TRUNCATE jobs")
		_, err := changelog.Reset(t.Context(), r.Pool)
		must(t, err)
		r.Do("INSERT INTO jobs VALUES (2); TRUNCATE jobs; INSERT INTO jobs VALUES (3)")
		r.wantItems("insert 1")
		r.resumeNext("TRUNCATE")
		r.wantItems("insert 2")
		r.resumeNext("TRUNCATE")
		r.wantItems("insert 3")
	})
	t.Run("after pruning and before a loss", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.create("tables=jobs&max_depth=1")
		r.Do("INSERT INTO jobs VALUES (1), (2)")
		r.awaitDepth(1)
		r.Do("SELECT pgfeed.prune_changes(1000, '0')")
		r.Do("INSERT INTO jobs VALUES (3); TRUNCATE jobs")
		r.wantItems("insert 1")
		r.resumeNext("the log now begins at local_seq 3")
		r.wantItems("insert 3")
	})
	t.Run("without a table that is gone", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.Do("CREATE TABLE notes (id int PRIMARY KEY)")
		track(t, r.Database, "notes")
		r.create("tables=jobs,notes")
		r.Do("DROP TABLE notes")
		r.await("has lost its position", func(q queue.Status) bool { return q.Error != nil && !q.Stalled })
		r.Do("INSERT INTO jobs VALUES (1)")
		if err := r.store.Resume(t.Context(), "work", request("from=next")); !strings.Contains(fmt.Sprint(err), "--remove tables=public.notes") {
			t.Errorf("got %v", err)
		}
		must(t, r.edit("", "tables=notes"))
		r.resumeNext("notes")
		r.wantItems("insert 1")
	})
	t.Run("with a change of filter in its place", func(t *testing.T) {
		t.Parallel()
		r := newRig(t)
		r.create("tables=jobs&where.team=a")
		r.Do("TRUNCATE jobs; INSERT INTO jobs VALUES (1, 'a'), (2, 'b')")
		r.update("where.team=b")
		r.Do("INSERT INTO jobs VALUES (3, 'a'), (4, 'b')")
		r.resumeNext("TRUNCATE")
		r.wantItems("insert 1, insert 4")
	})
}

func TestParkedItemsAreListedOnceWhenTheReadIsRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create("max_attempts=1")
	r.Do("INSERT INTO jobs VALUES (1), (2)")
	r.awaitDepth(2)
	w := r.watch()
	batch, err := w.Pull(t.Context(), 2, pgtest.Patience)
	must(t, err)
	must(t, w.Nack(t.Context(), batch.ID))
	// The first read gets all its rows, and then cannot commit.
	r.stop()
	r.Do(`CREATE SEQUENCE reads; CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE orphans (id int REFERENCES parents DEFERRABLE INITIALLY DEFERRED);
		CREATE FUNCTION spoil() RETURNS boolean LANGUAGE sql AS $$ INSERT INTO orphans SELECT 1 WHERE nextval('reads') = 1; SELECT true $$;
		ALTER TABLE pgfeed.queue_parked RENAME TO really_parked;
		CREATE VIEW pgfeed.queue_parked AS SELECT * FROM pgfeed.really_parked WHERE spoil()`)
	parked, err := r.store.Parked(t.Context(), "work", 0, 9)
	if err != nil || len(parked) != 2 || parked[0].EventID != batch.Items[0].EventID || r.Count("SELECT last_value FROM reads") < 3 {
		t.Errorf("got %v and %v", labels(parked), err)
	}
}
