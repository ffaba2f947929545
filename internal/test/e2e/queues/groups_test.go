package queues_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/migrations"
)

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?backoff=1h+..+5h&ack_timeout=1h", "")
	j.Add(1)
	w := s.Watch("work")
	for attempt, hours := range [][2]float64{{1, 1.25}, {2, 2.5}, {4, 5}, {4, 5}} {
		w.Tell("nack", w.Pull(1).Want(fmt.Sprint("1/", attempt+1))).WantNothing()
		var wait float64
		must(t, j.DB.QueryRow(t.Context(), "SELECT extract(epoch FROM leased_until - now()) / 3600 FROM pgfeed.queue_items").Scan(&wait))
		if wait < hours[0]-0.1 || wait > hours[1] {
			t.Errorf("after attempt %d it waits %.2f hours, want %v", attempt+1, wait, hours)
		}
		j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now()")
	}

	// A lease that runs out is a failure too, and the item holds up no other meanwhile.
	w.Pull(1).Want("1/5")
	j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now() - interval '3 hours'")
	j.Add(1)
	w.Pull(2).Want("2/1")
	j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now() - interval '6 hours' WHERE id = 1")
	w.Pull(2).Want("1/6")
	for _, bad := range []string{"5", "5m..1s", "1s..", "0s..1s", "1s..31d"} {
		s.Manage(400, "PUT", "/bad?backoff="+bad, "")
	}
}

func TestExclusiveQueueWaitsForItsFirstItem(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?exclusive=true", "")
	j.Add(4)
	w := s.Watch("work")
	batch := w.Pull(3).Want("1/1 2/1 3/1")
	w.Send(`{"type":"nack","batch":%q,"ids":[1],"delay_ms":300}`, batch).Send(`{"type":"nack","batch":%q,"ids":[3]}`, batch)
	w.Ack(w.Pull(9).Want("1/2"))
	w.WantNothing()
	w.Ack(batch)
	w.Pull(9).Want("3/2 4/1")
}

func TestGroupGoesOutInOrderAndHoldsUpOnlyItself(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	first, second := j.Serve(), j.Serve()
	first.Manage(201, "PUT", "/work?group_by=Body&max_attempts=2&ack_timeout=1h", "")
	j.AddTo("aabacb")
	first.AwaitDepth("work", 6)
	one, other := first.Watch("work"), second.Watch("work")
	batch := one.Pull(9).Want("1/1 3/1 5/1")
	other.WantNothing()

	other.Pull(9)
	one.Send(`{"type":"ack","batch":%q,"ids":[3]}`, batch).Expect("acked")
	other.Ack(other.Want("6/1"))
	one.Send(`{"type":"nack","batch":%q,"ids":[1],"delay_ms":3600000}`, batch).Ack(batch)
	j.DB.Do("DELETE FROM jobs WHERE id = 5")
	if deleted := other.Pull(9).Expect("items"); len(deleted.Items) != 1 || deleted.Items[0].Group != "c" {
		t.Fatalf("the delete is %+v", deleted.Items)
	} else {
		other.Ack(deleted.Batch)
	}

	j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now() WHERE id = 1")
	one.Send(`{"type":"nack","batch":%q,"reason":"poison"}`, one.Pull(9).Want("1/2"))
	one.Pull(9).Want("2/1")
	first.AwaitParked("1: poison")
	// The next stays blocked behind a lease that has outlived its server, and a retried item goes last.
	_ = first.End(syscall.SIGKILL)
	harness.MustRun(t, "queue", "retry", second.Base()+"/_queue/work", "--token", harness.QueueToken)
	other.WantNothing()
	j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now() WHERE id = 2")
	for _, next := range []string{"2/2", "4/1", "1/1"} {
		other.Ack(other.Pull(9).Want(next))
	}
	second.AwaitDepth("work", 0)
}

func TestGroupsCanBeGivenChangedAndTakenAway(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work", "")
	j.AddTo("aaab" + strings.Repeat("a", 2500) + "c")
	s.AwaitDepth("work", 2505)
	w := s.Watch("work")
	out := w.Pull(2).Want("1/1 2/1")

	s.Manage(200, "PATCH", "/work?group_by=body", "")
	j.AddTo("cd")
	awaitGroups := func() {
		eventually(t, "every item has its group", func() bool {
			return j.DB.Count("SELECT count(*) FROM pgfeed.queues WHERE added = 2507 AND CASE group_by WHEN '' THEN grouped_through IS NULL ELSE grouped_through = last_place END") == 1
		})
	}
	awaitGroups()
	held := w.Pull(9).Want("4/1 2505/1 2507/1")
	w.Tell("nack", out)
	w.Ack(w.Pull(9).Want("1/2"))
	w.Ack(w.Pull(9).Want("2/2"))

	s.Manage(200, "PATCH", "/work?group_by=key", "")
	awaitGroups()
	if item := w.Pull(2).Expect("items").Items[0]; item.Group != `public.jobs ["3"]` {
		t.Errorf("the first item is %+v", item)
	}
	s.Manage(200, "PATCH", "/work?group_by=body", "")
	awaitGroups()
	w.WantNothing()
	s.Manage(200, "PATCH", "/work", `{"group_by":null}`)
	awaitGroups()
	w.Ack(held)
	for left := 2500; left > 0; {
		batch := w.Pull(1000).Expect("items")
		w.Ack(batch.Batch)
		left -= len(batch.Items)
	}
	s.AwaitDepth("work", 2)

	for _, bad := range []string{"group_by=nothing", "group_by=key&exclusive=true"} {
		if answer := s.Manage(400, "PATCH", "/work?"+bad, ""); !strings.Contains(answer, "group_by: ") {
			t.Errorf("%s got %s", bad, answer)
		}
	}
}

// Few groups and small batches make an ack and an insert meet often at the end of a group.
func TestNoItemStaysBlockedWhileOthersAreAddedAndAcked(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	servers := []*harness.Server{j.Serve(), j.Serve()}
	servers[0].Manage(201, "PUT", "/work?group_by=body", "")
	var (
		mu   sync.Mutex
		last = map[string]int64{}
		seen atomic.Int64
	)
	for i := range 4 {
		pgtest.Run(t, func(ctx context.Context) error {
			for batch, err := range client.Watch(ctx, servers[i%2].Base()+"/_queue/work", 2, harness.QueueClient) {
				if err != nil {
					break
				}
				for _, item := range batch.Items {
					mu.Lock()
					if item.LocalSeq <= last[*item.Group] {
						t.Errorf("%d came after %d", item.LocalSeq, last[*item.Group])
					}
					last[*item.Group] = item.LocalSeq
					mu.Unlock()
					if err := batch.AckItems(item.ID); err != nil {
						return err
					}
					seen.Add(1)
				}
			}
			return nil
		})
	}
	for range 400 {
		j.AddTo("abc")
	}
	eventually(t, "every item is acked", func() bool { return seen.Load() == 1200 })
}

func TestTracesAreGroupedByTheActionThatMatches(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	must(t, migrations.Up(t.Context(), c.DB.Pool, migrations.Queues))
	both := sim.Transfer("alice", "bob", "1 WAX", "for bob")
	both.Actions = append(both.Actions, sim.Transfer("alice", "exchange", "1 WAX", "7").Actions...)
	must(t, c.Commit(t.Context(), sim.Block{both, sim.Transfer("bob", "exchange", "1 WAX", "7"), sim.Transfer("bob", "exchange", "1 WAX", "8")}))
	c.Finalise()
	s := c.Serve(harness.WithQueues...)
	s.Manage(400, "PUT", "/work?accounts=exchange&group_by=key", "")
	s.Manage(201, "PUT", "/work?accounts=exchange&group_by=memo&from=oldest", "")
	s.AwaitDepth("work", 3)
	s.Watch("work").Pull(9).Want("1/1 3/1")
}
