package queues_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestWatch(t *testing.T) {
	t.Parallel()

	ruleOfEachTransport(t, "cancel ends the pulls before it, and no later one", func(_ *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work", "")
		w := watch("work").Pull(1).Pull(1).Send(`{"type":"cancel"}`).Pull(1)
		w.Expect("nop")
		w.Expect("nop")
		j.Add(1)
		w.Want("1/1")
	})

	ruleOfEachTransport(t, "items are offered until they are acked", func(t *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
		first, second := watch("work"), watch("work")
		first.Send(`{"type":"nop"}`).WantNothing()
		first.Pull(2)
		j.Add(5)
		held := first.Want("1/1 2/1")
		second.Tell("ack", held).Expect("lease_expired")
		second.Ack(second.Pull(1).Want("3/1"))

		held = first.Tell("extend", held).Tell("nack", held).Pull(3).Want("1/2 2/2 4/1")
		s.AwaitQueue("work", "shows its leases", func(q client.QueueStatus) bool {
			return q.Depth == 4 && q.Leases == 3 && q.Watchers == 2 && q.OldestAge > 0
		})
		fifth := second.Pull(9).Want("5/1")
		// A pull that waits holds up no ack.
		second.Pull(9).Ack(fifth)
		first.Close()
		second.Ack(second.Want("1/3 2/3 4/2"))
		if expired := second.Tell("ack", held).Expect("lease_expired"); expired.Batch != held {
			t.Errorf("the error is %+v", expired)
		}
		second.WantNothing()
		s.AwaitMetric(5, "pgfeed_queue_acked_total")
		s.AwaitMetric(5, "pgfeed_queue_redeliveries_total")
		s.AwaitMetric(0, "pgfeed_queue_depth", `queue="work"`)

		s.Manage(204, "DELETE", "/work", "")
		second.Expect("not_found")
		s.AwaitMetric(0, "pgfeed_places_taken")
	})

	ruleOfEachTransport(t, "part of a batch is settled and a parked item has its reason", func(_ *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work?max_attempts=2", "")
		j.Add(5)
		w := watch("work")
		batch := w.Pull(5).Want("1/1 2/1 3/1 4/1 5/1")
		w.Send(`{"type":"ack","batch":%q,"ids":[1,3]}`, batch).Expect("acked")
		w.Send(`{"type":"ack","batch":%q,"ids":[2,3]}`, batch).Expect("lease_expired")
		w.Send(`{"type":"nack","batch":%q,"ids":[2],"reason":"first"}`, batch)
		w.Send(`{"type":"nack","batch":%q,"ids":[4],"delay_ms":3600000}`, batch)
		w.Send(`{"type":"extend","batch":%q,"confirm":true}`, batch).Expect("extended")
		s.AwaitQueue("work", "counts each state", func(q client.QueueStatus) bool { return q.Depth == 3 && q.Leases == 1 && q.Delayed == 1 })

		w.Send(`{"type":"nack","batch":%q,"delay_ms":3600000,"reason":"it \"broke\" \u0000é"}`, w.Pull(5).Want("2/2"))
		s.AwaitParked("2: it \"broke\" \x00é")
		w.Send(`{"type":"nack","batch":%q,"delay_ms":200,"attempted":false}`, batch)
		w.Pull(5).Want("5/1")
		w.Close()
		w = watch("work")
		w.Pull(5).Want("5/2")
		w.Close()
		s.AwaitParked("2: it \"broke\" \x00é", "5: its watcher left without settling it")
	})

	ruleOfEachTransport(t, "only a failure of the worker uses up an attempt", func(_ *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
		j.Add(1)
		w := watch("work")
		w.Send(`{"type":"nack","batch":%q,"attempted":false}`, w.Pull(1).Want("1/1"))
		w.Send(`{"type":"nack","batch":%q,"attempted":true}`, w.Pull(1).Want("1/1"))
		held := w.Pull(1).Want("1/2")

		j.DB.Do("ALTER TABLE pgfeed.queue_removals ADD CONSTRAINT failing CHECK (false) NOT VALID")
		w.Tell("ack", held).Expect("unavailable")
		w = watch("work")
		held = w.Pull(1).Want("1/2")

		w.Send(`{"type":"ack","batch":%q,"attempted":false}`, held).Expect("bad_request")
		watch("work").Pull(1).Want("1/3")
	})

	rule(t, "watchers share the items evenly on any instance", func(t *testing.T, j *harness.Jobs, filling *harness.Server) {
		filling.Manage(201, "PUT", "/work?ack_timeout=1h", "")
		j.Add(1)
		filling.AwaitDepth("work", 1)
		other := j.ServeInProcess(harness.Options{})
		workers := []*harness.Worker{other.Watch("work"), other.Watch("work"), other.Watch("work")}
		workers[0].Ack(workers[0].Pull(1).Want("1/1"))

		for _, w := range workers {
			leases := j.DB.Count("SELECT count(*) FROM pgfeed.queue_items")
			// Messages are taken in order, so by this answer the pull has begun.
			w.Pull(100).Tell("ack", "none").Expect("lease_expired")
			eventually(t, "the pull has found nothing", func() bool {
				return j.DB.Count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle'") == 1+leases
			})
		}
		j.Add(30)
		for _, w := range workers {
			if items := w.Expect("items").Items; len(items) < 7 || len(items) > 15 {
				t.Errorf("one of three watchers got %d of 30 items", len(items))
			}
		}
	})

	rule(t, "a waiting pull hears of a lost position after the last ack", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work", "")
		j.Add(2)
		j.DB.Do("TRUNCATE jobs")
		s.AwaitQueue("work", "has failed", func(q client.QueueStatus) bool { return q.Error != nil && q.Error.Code == "generation_changed" })
		w := s.Watch("work")
		held := w.Pull(9).Want("1/1 2/1")
		w.WantNothing()
		w.Pull(9).Ack(held)
		w.Expect("generation_changed")
	})

	rule(t, "a full queue shows in its status", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work?max_depth=3", "")
		j.Add(8)
		s.AwaitQueue("work", "is full", func(q client.QueueStatus) bool { return q.Full && q.Depth == 3 && q.Lag > 0 })
	})

	rule(t, "extend is answered only on request", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
		j.Add(1)
		w := s.Watch("work")
		held := w.Pull(1).Want("1/1")
		if answer := w.Tell("extend", held).Send(`{"type":"extend","batch":%q,"confirm":true}`, held).Expect("extended"); answer.Batch != held {
			t.Errorf("the answer is %+v", answer)
		}
		w.Ack(held)
		w.Send(`{"type":"extend","batch":%q,"confirm":true}`, held).Expect("lease_expired")
	})

	ruleOfEachTransport(t, "bad messages name their cause", func(t *testing.T, _ *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work", "")
		watch("work").Send(`{"type":"PULL", "max":"5", "wait_ms":null}`).Expect("nop")
		for message, mentions := range map[string]string{
			`pull`: "not JSON", `{"type":"take"}`: "type", `{"type":"pull","max":0}`: "max", `{"type":"pull","max":10001}`: "--max-batch",
			`{"type":"pull","wait":5}`: "wait", `{"type":"ack"}`: "batch",
		} {
			if refusal := watch("work").Send("%s", message).Expect("bad_request"); !strings.Contains(refusal.Message, mentions) {
				t.Errorf("%s got %q", message, refusal.Message)
			}
		}
	})
}
