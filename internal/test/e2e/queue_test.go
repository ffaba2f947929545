package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

func overEachWatchTransport(t *testing.T, test func(t *testing.T, j *jobs, s *server, watch func(string) *worker)) {
	t.Parallel()
	for name, watch := range watchTransports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJobs(t)
			s := j.serve()
			test(t, j, s, func(queue string) *worker { return watch(s, queue) })
		})
	}
}

func TestItemsAreOfferedUntilTheyAreAcked(t *testing.T) {
	overEachWatchTransport(t, func(t *testing.T, j *jobs, s *server, watch func(string) *worker) {
		s.manage(201, "PUT", "/work?ack_timeout=1h", "")
		first, second := watch("work"), watch("work")
		first.send(`{"type":"nop"}`).wantNothing()
		first.pull(2)
		j.add(5)
		held := first.want("1/1 2/1")
		second.tell("ack", held).expect("lease_expired")
		second.ack(second.pull(1).want("3/1"))

		held = first.tell("extend", held).tell("nack", held).pull(3).want("1/2 2/2 4/1")
		s.awaitQueue("work", "shows its leases", func(q client.QueueStatus) bool {
			return q.Depth == 4 && q.Leases == 3 && q.Watchers == 2 && q.OldestAge > 0
		})
		fifth := second.pull(9).want("5/1")
		// A pull that waits holds up no ack.
		second.pull(9).ack(fifth)
		first.close()
		second.ack(second.want("1/3 2/3 4/2"))
		if expired := second.tell("ack", held).expect("lease_expired"); expired.Batch != held {
			t.Errorf("the error is %+v", expired)
		}
		second.wantNothing()
		s.awaitMetric(5, "pgfeed_queue_acked_total")
		s.awaitMetric(5, "pgfeed_queue_redeliveries_total")
		s.awaitMetric(0, "pgfeed_queue_depth", `queue="work"`)

		s.manage(204, "DELETE", "/work", "")
		second.expect("not_found")
		s.awaitMetric(0, "pgfeed_places_taken")
	})
}

func TestLargeItemsAndShutdown(t *testing.T) {
	overEachWatchTransport(t, func(t *testing.T, j *jobs, s *server, watch func(string) *worker) {
		s.manage(201, "PUT", "/work?ack_timeout=1h", "")
		j.db.Do("INSERT INTO jobs SELECT generate_series(1, 4), repeat('é', 1500000)")
		s.awaitDepth("work", 4)
		w := watch("work")
		// The third brings the batch to its limit in bytes.
		if items := w.pull(10).expect("items").Items; len(items) != 3 || len(items[2].Data) < 3_000_000 {
			t.Errorf("the batch has %d items", len(items))
		}
		must(t, s.Signal(syscall.SIGTERM))
		w.expect("shutting_down")
		w.close()
		must(t, s.Wait(t.Context()))
		s.start()
		watch("work").pull(2).want("1/1 2/1")
	})
}

func TestBadQueueMessagesNameTheirCause(t *testing.T) {
	overEachWatchTransport(t, func(t *testing.T, _ *jobs, s *server, watch func(string) *worker) {
		s.manage(201, "PUT", "/work", "")
		watch("work").send(`{"type":"PULL", "max":"5", "wait_ms":null}`).expect("nop")
		for message, mentions := range map[string]string{
			`pull`: "not JSON", `{"type":"take"}`: "type", `{"type":"pull","max":0}`: "max", `{"type":"pull","max":10001}`: "--max-batch",
			`{"type":"pull","wait":5}`: "wait", `{"type":"ack"}`: "batch",
		} {
			if refusal := watch("work").send("%s", message).expect("bad_request"); !strings.Contains(refusal.Message, mentions) {
				t.Errorf("%s got %q", message, refusal.Message)
			}
		}
	})
}

func TestFailingItemIsParkedAndCanBeRetried(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work", `{"max_attempts": 2, "ack_timeout": "200ms"}`)
	j.add(2)
	s.awaitDepth("work", 2)
	w := s.watch("work")
	late := w.pull(2).want("1/1 2/1")
	w.pull(2).want("1/2 2/2")
	w.tell("ack", late).expect("lease_expired")
	s.awaitQueue("work", "has parked both", func(q client.QueueStatus) bool { return q.Parked == 2 && q.Depth == 0 })
	w.wantNothing()

	var parked queueMessage
	must(t, json.Unmarshal([]byte(s.manage(200, "GET", "/work/parked?after=1", "")), &parked))
	if len(parked.Items) != 1 || parked.Items[0].Key["id"] != "2" || parked.Items[0].Attempt != 2 {
		t.Errorf("the list is %+v", parked)
	}
	s.manage(400, "POST", "/work/parked/retry?id=1", "")
	s.manage(400, "DELETE", "/work/parked", "")
	s.manage(200, "DELETE", "/work/parked?ids=2,7", "")
	w.pull(5)
	if answer := s.manage(200, "POST", "/work/parked/retry", ""); !strings.Contains(answer, `"retried":1`) {
		t.Errorf("the retry got %s", answer)
	}
	w.want("1/1")
	s.awaitQueue("work", "holds one item", func(q client.QueueStatus) bool { return q.Parked+q.Depth == 1 })
}

func TestWatchersShareTheItemsEvenlyOnAnyInstance(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	filling := j.serve()
	filling.manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.add(1)
	filling.awaitDepth("work", 1)
	other := j.serve()
	workers := []*worker{other.watch("work"), other.watch("work"), other.watch("work")}
	workers[0].ack(workers[0].pull(1).want("1/1"))

	for _, w := range workers {
		leases := j.db.Count("SELECT count(*) FROM pgfeed.queue_items")
		// Messages are taken in order, so by this answer the pull has begun.
		w.pull(100).tell("ack", "none").expect("lease_expired")
		eventually(t, "the pull has found nothing", func() bool {
			return j.db.Count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle'") == 1+leases
		})
	}
	j.add(30)
	for _, w := range workers {
		if items := w.expect("items").Items; len(items) < 7 || len(items) > 15 {
			t.Errorf("one of three watchers got %d of 30 items", len(items))
		}
	}
}

func TestExclusiveQueueHasOneWatcherAndOneBatch(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	first, second := j.serve(), j.serve()
	first.manage(201, "PUT", "/work?exclusive=true&ack_timeout=8s", "")
	j.add(4)
	first.awaitDepth("work", 4)
	w := first.watch("work")
	if status := second.refusedSocket("/_queue/work?access_token="+queueToken, nil).StatusCode; status != http.StatusConflict {
		t.Errorf("a second watcher got %d", status)
	}
	held := w.pull(1).want("1/1")
	w.wantNothing()
	w.pull(2).ack(held)
	w.want("2/1 3/1")

	// Its successor has to wait for the dead instance's lease, and gets no later item meanwhile.
	_ = first.End(syscall.SIGKILL)
	second.awaitQueue("work", "has lost its watcher", func(q client.QueueStatus) bool { return q.Watchers == 0 })
	w = second.watch("work")
	w.ack(w.pull(9).want("2/2 3/2 4/1"))
	j.add(1)
	w.pull(9).want("5/1")
}

func TestFullQueueDropsNothingAndSaysWhenItsStreamHasEnded(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?max_depth=3", "")
	j.add(8)
	isFull := func(q client.QueueStatus) bool { return q.Full && q.Depth == 3 && q.Lag > 0 }
	w := s.watch("work")
	s.awaitQueue("work", "is full", isFull)
	w.ack(w.pull(9).want("1/1 2/1 3/1"))
	s.awaitQueue("work", "is full again", isFull)

	mustRun(t, "reset", "--database-url", j.db.URL)
	// What was captured before the loss still comes, although the queue had no room for it then.
	w.ack(w.pull(9).want("4/1 5/1 6/1"))
	s.awaitQueue("work", "has failed", func(q client.QueueStatus) bool { return q.Error != nil && q.Error.Code == "generation_changed" })
	held := w.pull(9).want("7/1 8/1")
	w.wantNothing()
	w.pull(9).ack(held)
	w.expect("generation_changed")
	s.awaitMetric(1, "pgfeed_queue_failed")
}

func TestQueueRoutes(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.pay(12)
	off := c.serve("--token", "for-streams")
	if status, _ := off.ask("GET", "/_queue", "", "Authorization", "Bearer for-streams"); status != http.StatusForbidden {
		t.Errorf("without --queue-token, queues got %d", status)
	}
	mustFail(t, "pgfeed migrate", append(off.args, "--queue-token", "t", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")...)

	state := newJobs(t).db
	mustRun(t, "migrate", "--source", "memento", "--queues-only", "--state-url", state.URL)
	s := serve(t, "memento", c.db.As("SELECT ON ALL TABLES IN SCHEMA public").URL,
		append(withQueues, "--token", "for-streams", "--state-url", state.URL, "--max-queues", "3")...)
	if status, _ := s.ask("GET", "/_queue", "", "Authorization", "Bearer for-streams"); status != http.StatusUnauthorized {
		t.Errorf("the streams' token got %d", status)
	}

	var anonymous struct{ ID string }
	must(t, json.Unmarshal([]byte(s.manage(201, "POST", "?from=oldest", `{"accounts":["Bob"]}`)), &anonymous))
	s.awaitDepth(anonymous.ID, c.Final()-999)
	s.manage(201, "PUT", "/watched?idle_ttl=2s", "")
	watcher := s.watch("watched")
	s.manage(409, "PUT", "/watched", "")
	s.manage(201, "PUT", "/unwatched/?idle_ttl=2s", "")
	for request, mentions := range map[string]string{
		"409 /fourth": "--max-queues", "400 /a%20b": "not a name", "400 /q?irreversible=false": "final", "400 /q?ack_timeout=30": "unit",
		"400 /q?max_depth=0": "max_depth", "400 /q?acounts=bob": "acounts", "410 /q?start_block=5": "1000",
	} {
		var status int
		var path string
		_, _ = fmt.Sscan(request, &status, &path)
		if answer := s.manage(status, "PUT", path, ""); !strings.Contains(answer, mentions) {
			t.Errorf("%s got %s", path, answer)
		}
	}
	s.manage(404, "GET", "/nothing", "")
	s.manage(400, "DELETE", "/watched?ids=1", "")
	// The reader hides the body's length, so it goes in chunks.
	chunked, err := http.NewRequestWithContext(t.Context(), "DELETE", "http://"+s.base()+"/_queue/watched?access_token="+queueToken, io.MultiReader(strings.NewReader(`{"ids":[1]}`)))
	must(t, err)
	if status, answer, err := launch.Do(chunked); status != 400 {
		t.Errorf("a DELETE with ids in a chunked body got %d %s, %v", status, answer, err)
	}
	s.manage(409, "PUT", "/watched?start_block=5", "")
	s.manage(400, "POST", "/watched", "{}")
	if status, answer := s.ask("POST", "/_queue/watched", "v=0\nm=application", "Authorization", queueToken, "Content-Type", "application/sdp"); status != 400 {
		t.Errorf("a broken offer got %d %s", status, answer)
	}

	eventually(t, "the unwatched queue is gone", func() bool { return !strings.Contains(s.manage(200, "GET", "", ""), "unwatched") })
	if listed := s.manage(200, "GET", "", ""); !strings.Contains(listed, `"watched"`) || !strings.Contains(listed, `"idle_ttl":"1h0m0s"`) {
		t.Errorf("the list is %s", listed)
	}
	c.fork(c.Head)
	c.finalise()
	if items := watcher.pull(99).expect("items").Items; items[0].BlockNum != 1004 || items[len(items)-1].BlockNum > 1010 {
		t.Errorf("the items are %+v", items)
	}

	down := []string{"migrate", "--source", "memento", "--down", "--database-url", c.db.URL, "--state-url", state.URL}
	mustFail(t, "wax/watched", down...)
	s.manage(204, "DELETE", "/watched", "")
	s.manage(204, "DELETE", "/"+anonymous.ID, "")
	mustRun(t, down...)
	mustRun(t, "migrate", "--source", "table", "--down", "--database-url", state.URL)
	if state.Count("SELECT count(*) FROM pg_namespace WHERE nspname = 'pgfeed'") != 0 {
		t.Error("the schema is left")
	}
}

func TestQueueCommands(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	command := func(verb, path string) []string {
		return append([]string{"queue", verb, s.base() + path}, withQueues...)
	}
	mustRun(t, command("create", "/_queue/work?ops=insert")...)
	anonymous := strings.TrimSpace(mustRun(t, command("create", "")...))
	j.add(150)
	watching := background(t, pgfeed(t, command("watch", "/_queue/work")...))
	eventually(t, "it has printed every item", func() bool { return strings.Count(watching.Output(), `"attempt":1,"type":"change"`) == 150 })
	s.awaitDepth("work", 0)
	s.awaitDepth(anonymous, 150)
	if listed := strings.Join(strings.Fields(mustRun(t, command("list", "/")...)), " "); !strings.Contains(listed, anonymous+" 150 0 0 0") {
		t.Errorf("the list is %s", listed)
	}
	mustFail(t, "no filter", command("watch", "/_queue/work?ops=delete")...)
	mustFail(t, "must name a queue", command("delete", "/_queue")...)
	mustRun(t, command("delete", "/_queue/work")...)
	if err := watching.Wait(t.Context()); err == nil || !strings.Contains(watching.Output(), "no such queue") {
		t.Errorf("after its queue was deleted, watch ended with %v", err)
	}
	mustRun(t, command("delete", "/_queue/"+anonymous)...)
	eventually(t, "the deleted queues are cleared away", func() bool { return j.db.Count("SELECT count(*) FROM pgfeed.queues") == 0 })
}
