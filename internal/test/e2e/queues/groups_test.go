package queues_test

import (
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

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
