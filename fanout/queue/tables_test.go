package queue_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/fanout/queue"
)

func TestQueueGetsEveryChangeAcrossARenameAndBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Do("ALTER TABLE jobs ADD kind int")
	r.create("tables=jobs&where.kind=7")
	r.Do("INSERT INTO jobs (id, kind) VALUES (1, 7)")
	r.Do("ALTER TABLE jobs RENAME kind TO sort; INSERT INTO jobs (id, sort) VALUES (2, 7), (3, 7), (9, 8)")
	r.await("has stalled", func(q queue.Status) bool { return q.Stalled })
	r.Do("ALTER TABLE jobs RENAME sort TO kind; INSERT INTO jobs (id, kind) VALUES (4, 7)")
	r.wantItems("insert 1, insert 2, insert 3, insert 4")
}

func TestQueueStallsWhileItsTableIsMissing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create("tables=jobs&include=resets")
	r.Do("CREATE TABLE fresh (LIKE jobs INCLUDING ALL); DROP TABLE jobs")
	r.await("has stalled", func(q queue.Status) bool {
		return q.Stalled && strings.Contains(q.Error.Message, "because it was dropped")
	})
	r.Do("ALTER TABLE fresh RENAME TO jobs")
	r.await("goes on", func(q queue.Status) bool { return !q.Stalled && q.Depth == 2 })
	r.Do("INSERT INTO jobs VALUES (1)")
	r.awaitDepth(3)
}
