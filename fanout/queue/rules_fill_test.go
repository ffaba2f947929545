package queue_test

import (
	"errors"
	"testing"

	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func TestFilling(t *testing.T) {
	t.Parallel()

	rule(t, "two fillers add each item once", func(t *testing.T, first *instance) {
		first.create("")
		second := first.startAnother()
		// A filler learns that it has lost its queue only at its next upkeep, and both run until then.
		pgtest.Eventually(t, "both instances have added items", func() bool {
			first.Do("UPDATE pgfeed.queues SET filler = (SELECT id FROM pgfeed.instances WHERE id <> filler)")
			first.addJobs("aaa")
			return first.metric("pgfeed_queue_added_total") > 20 && second.metric("pgfeed_queue_added_total") > 20
		})
		first.awaitDepth(int64(first.lastJob))
		if wrong := first.Count("SELECT count(*) FROM pgfeed.queue_items WHERE convert_from(message, 'UTF8')::json #>> '{key,id}' <> id::text"); wrong != 0 {
			t.Errorf("%d items are out of step with their jobs", wrong)
		}
	})

	rule(t, "a full queue drops nothing and says when its stream has ended", func(t *testing.T, in *instance) {
		in.create("max_depth=3")
		in.addJobs("aaaaaaaa")
		isFull := func(q queue.Status) bool { return q.Full && q.Depth == 3 && q.Lag > 0 }
		w := in.worker()
		in.await("is full", isFull)
		w.ack(w.pull(9).want("1/1 2/1 3/1"))
		in.await("is full again", isFull)

		_, err := changelog.Reset(t.Context(), in.Pool)
		must(t, err)
		// What was captured before the loss still comes, although the queue had no room for it then.
		w.ack(w.pull(9).want("4/1 5/1 6/1"))
		in.await("has failed", func(q queue.Status) bool { return q.Error != nil && q.Error.Code == reader.CodeGenerationChanged })
		held := w.pull(9).want("7/1 8/1")
		w.wantNothing()
		answer := w.pullLater(9)
		w.ack(held)
		if ending, ok := errors.AsType[*reader.Error]((<-answer).err); !ok || ending.Code != reader.CodeGenerationChanged {
			t.Errorf("the drained queue gave %v", ending)
		}
		in.awaitMetric("pgfeed_queue_failed", 1)
	})

	t.Run("a queue that is behind keeps its backlog through a change", func(t *testing.T) {
		t.Parallel()
		for name, test := range map[string]struct {
			sql    string
			change reader.Request
		}{
			"of table and group": {"INSERT INTO accounts VALUES (1, 'a')", reader.Request{"tables": {"accounts"}, "where.team": nil, "group_by": {"owner"}}},
			"after a rename":     {"ALTER TABLE jobs ADD note text; ALTER TABLE jobs RENAME team TO kind", reader.Request{"where.team": nil, "where.kind": {"a"}}},
			"after a drop":       {"ALTER TABLE jobs DROP team", reader.Request{"where.team": nil}},
		} {
			rule(t, name, func(t *testing.T, in *instance) {
				in.Do("CREATE TABLE accounts (id int PRIMARY KEY, owner text); ALTER TABLE jobs ALTER team TYPE varchar(9)")
				track(t, in.Database, "accounts")
				in.create("tables=jobs&where.team=a&max_depth=2")
				in.addJobs("aabaaba")
				in.awaitDepth(2)
				in.Do(test.sql)
				in.wantRefused(in.change(reader.Request{"where.unknown": nil}), "unknown")
				must(t, in.change(test.change))
				in.wantItems("insert 1, insert 2, insert 4, insert 5, insert 7")
			})
		}
	})

	t.Run("a quiet Memento database keeps its queue", func(t *testing.T) {
		t.Parallel()
		writer, db := newMementoWriter(t)
		writer.KeepLog = 0
		payment := func() mementosim.Block {
			return mementosim.Block{mementosim.Transfer("alice", "bob", "1.00000000 WAX", "")}
		}
		pass := func(blocks int64) {
			writer.Head += blocks
			commitFinal(t, writer)
		}
		must(t, writer.Commit(t.Context(), payment()))
		pass(345_600)
		in := startInstance(t, db, openMemento)
		in.create("accounts=bob")

		in.stop()
		pass(4)
		must(t, writer.Prune(t.Context(), 1001))
		in = startInstance(t, db, openMemento)
		in.await("has reached the final block", func(q queue.Status) bool { return q.Position == writer.Final() })
		pass(20_000)
		commitFinal(t, writer, payment())
		in.worker().pull(9).want("1/1")
	})
}
