package queue_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestGroups(t *testing.T) {
	t.Parallel()

	rule(t, "groups can be given and changed and taken away", func(t *testing.T, in *instance) {
		in.create("")
		in.addJobs("aaab" + strings.Repeat("a", 2500) + "c")
		in.awaitDepth(2505)
		w := in.worker()
		out := w.pull(2).want("1/1 2/1")

		in.update("group_by=team")
		in.addJobs("cd")
		awaitGroups := func() {
			pgtest.Eventually(t, "every item has its group", func() bool {
				return in.Count("SELECT count(*) FROM pgfeed.queues WHERE added = 2507 AND CASE group_by WHEN '' THEN grouped_through IS NULL ELSE grouped_through = last_place END") == 1
			})
		}
		awaitGroups()
		held := w.pull(9).want("4/1 2505/1 2507/1")
		w.nack(out)
		w.ack(w.pull(9).want("1/2"))
		w.ack(w.pull(9).want("2/2"))

		in.update("group_by=key")
		awaitGroups()
		if group := groupOf(w.pull(2).items()[0]); group != `public.jobs ["3"]` {
			t.Errorf("the first item has the group %s", group)
		}
		in.update("group_by=team")
		awaitGroups()
		w.wantNothing()

		must(t, in.change(reader.Request{"group_by": nil}))
		awaitGroups()
		w.ack(held)
		for left := 2500; left > 0; {
			batch := w.pull(1000)
			left -= len(batch.items())
			w.ack(batch.ID)
		}
		in.awaitDepth(2)
		for _, bad := range []string{"group_by=nothing", "group_by=key&exclusive=true"} {
			in.wantRefused(in.change(request(bad)), "group_by: ")
		}
	})

	// Few groups and small batches make an ack and an insert meet often at the end of a group.
	rule(t, "no item stays blocked while others are added and acked", func(t *testing.T, in *instance) {
		in.create("group_by=team")
		var (
			instances = []*instance{in, in.startAnother()}
			mu        sync.Mutex
			last      = map[string]int64{}
			acked     atomic.Int64
		)
		for i := range 4 {
			w := instances[i%2].watch()
			pgtest.Run(t, func(ctx context.Context) error {
				for {
					batch, err := w.Pull(ctx, 2, pgtest.Patience)
					if ctx.Err() != nil {
						return nil
					} else if err != nil {
						return err
					}
					for _, item := range batch.Items {
						seq, group := gjson.GetBytes(item.Message, "local_seq").Int(), groupOf(item)
						mu.Lock()
						if seq <= last[group] {
							t.Errorf("%d came after %d", seq, last[group])
						}
						last[group] = seq
						mu.Unlock()
						if err := w.AckItems(ctx, batch.ID, []int64{item.ID}); err != nil {
							return err
						}
						acked.Add(1)
					}
				}
			})
		}
		for range 400 {
			in.addJobs("abc")
		}
		pgtest.Eventually(t, "every item is acked", func() bool { return acked.Load() == 1200 })
	})

	rule(t, "a queue stalls where the column of its groups is renamed", func(t *testing.T, in *instance) {
		in.create("group_by=where.team")
		in.Do("INSERT INTO jobs VALUES (1, 'a'), (2, NULL); ALTER TABLE jobs RENAME team TO kind; UPDATE jobs SET kind = 'a' WHERE id = 1")
		in.await("is stalled", func(q queue.Status) bool { return q.Stalled && strings.Contains(q.Error.Message, "group_by") })
		w := in.worker()
		w.ack(w.pull(9).want("1/1 2/1"))
		in.update("group_by=kind")
		if items := w.pull(9).items(); len(items) != 1 || groupOf(items[0]) != "a" {
			t.Errorf("the queue went on with %v in the group %s", labels(items), groupOf(items[0]))
		}
	})

	t.Run("traces are grouped by the action that matches", func(t *testing.T) {
		t.Parallel()
		writer, db := newMementoWriter(t)
		both := mementosim.Transfer("alice", "bob", "1 WAX", "for bob")
		both.Actions = append(both.Actions, mementosim.Transfer("alice", "exchange", "1 WAX", "7").Actions...)
		commitFinal(t, writer, mementosim.Block{both, mementosim.Transfer("bob", "exchange", "1 WAX", "7"), mementosim.Transfer("bob", "exchange", "1 WAX", "8")})
		in := startInstance(t, db, openMemento)
		in.wantRefused(in.createError("accounts=exchange&group_by=key"), "group_by")
		in.create("accounts=exchange&group_by=memo&from=oldest")
		in.awaitDepth(3)
		in.worker().pull(9).want("1/1 3/1")
	})
}
