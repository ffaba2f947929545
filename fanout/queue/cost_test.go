package queue_test

import (
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Postgres keeps the plans that it has made for an empty table.
func TestPullAndAckCostTheSameAfterAQueueHasGrown(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"", "group_by=team", "exclusive=true"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			r := newRigIn(t, pgtest.Metered(t))
			r.create(settings)
			r.Do("ALTER TABLE pgfeed.queue_items SET (autovacuum_enabled = false)")
			r.Do("VACUUM ANALYZE pgfeed.queue_items")
			w, last := r.watch(), 0
			pagesBeside := func(added int) int64 {
				r.Do("INSERT INTO jobs SELECT n, n % 20 FROM generate_series($1::int + 1, $1::int + $2::int) n", last, added)
				last += added
				r.awaitDepth(int64(added))
				r.Do("SELECT pg_stat_statements_reset()")
				batch, err := w.Pull(t.Context(), 10, time.Minute)
				must(t, err)
				must(t, w.Extend(t.Context(), batch.ID))
				must(t, w.Ack(t.Context(), batch.ID))
				return r.Count("SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements WHERE query LIKE '%queue_items%RETURNING%' AND query NOT LIKE '%ctid%'")
			}
			for range 8 {
				pagesBeside(10)
			}
			if shallow, deep := pagesBeside(10), pagesBeside(20_000); deep > 3*shallow {
				t.Errorf("ten items cost %d pages by themselves, and %d in a deep queue", shallow, deep)
			}
		})
	}
}
