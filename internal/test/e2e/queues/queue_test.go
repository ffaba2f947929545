package queues_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

func TestLargeItemsAndShutdown(t *testing.T) {
	overEachWatchTransport(t, func(t *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker) {
		s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
		j.DB.Do("INSERT INTO jobs SELECT generate_series(1, 4), repeat('é', 1500000)")
		s.AwaitDepth("work", 4)
		w := watch("work")
		// The third brings the batch to its limit in bytes.
		if items := w.Pull(10).Expect("items").Items; len(items) != 3 || len(items[2].Data) < 3_000_000 {
			t.Errorf("the batch has %d items", len(items))
		}
		must(t, s.Signal(syscall.SIGTERM))
		w.Expect("shutting_down")
		w.Close()
		must(t, s.Wait(t.Context()))
		s.Start()
		watch("work").Pull(2).Want("1/1 2/1")
	})
}

func TestExclusiveQueueHasOneWatcherAndOneBatch(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	first, second := j.Serve(), j.Serve()
	first.Manage(201, "PUT", "/work?exclusive=true&ack_timeout=8s", "")
	j.Add(4)
	first.AwaitDepth("work", 4)
	w := first.Watch("work")
	if status := second.RefusedSocket("/_queue/work?access_token="+harness.QueueToken, nil).StatusCode; status != http.StatusConflict {
		t.Errorf("a second watcher got %d", status)
	}
	held := w.Pull(1).Want("1/1")
	w.WantNothing()
	w.Pull(2).Ack(held)
	w.Want("2/1 3/1")

	// Its successor has to wait for the dead instance's lease, and gets no later item meanwhile.
	_ = first.End(syscall.SIGKILL)
	second.AwaitQueue("work", "has lost its watcher", func(q client.QueueStatus) bool { return q.Watchers == 0 })
	w = second.Watch("work")
	w.Ack(w.Pull(9).Want("2/2 3/2 4/1"))
	j.Add(1)
	w.Pull(9).Want("5/1")
}

func TestQueueRoutes(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(12)
	off := c.Serve("--token", "for-streams")
	if status, _ := off.Ask("GET", "/_queue", "", "Authorization", "Bearer for-streams"); status != http.StatusForbidden {
		t.Errorf("without --queue-token, queues got %d", status)
	}
	harness.MustFail(t, "pgfeed migrate", append(off.Args, "--queue-token", "t", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")...)

	state := harness.NewJobs(t).DB
	harness.MustRun(t, "migrate", "--source", "memento", "--queues-only", "--state-url", state.URL)
	s := harness.Serve(t, "memento", c.DB.As("SELECT ON ALL TABLES IN SCHEMA public").URL,
		append(harness.WithQueues, "--token", "for-streams", "--state-url", state.URL, "--max-queues", "3")...)
	if status, _ := s.Ask("GET", "/_queue", "", "Authorization", "Bearer for-streams"); status != http.StatusUnauthorized {
		t.Errorf("the streams' token got %d", status)
	}

	var anonymous struct{ ID string }
	must(t, json.Unmarshal([]byte(s.Manage(201, "POST", "?from=oldest", `{"accounts":["Bob"]}`)), &anonymous))
	s.AwaitDepth(anonymous.ID, c.Final()-999)
	s.Manage(201, "PUT", "/watched?idle_ttl=2s", "")
	watcher := s.Watch("watched")
	s.Manage(409, "PUT", "/watched", "")
	s.Manage(201, "PUT", "/unwatched/?idle_ttl=2s", "")
	for request, mentions := range map[string]string{
		"409 /fourth": "--max-queues", "400 /a%20b": "not a name", "400 /q?irreversible=false": "final", "400 /q?ack_timeout=30": "unit",
		"400 /q?max_depth=0": "max_depth", "400 /q?acounts=bob": "acounts", "410 /q?start_block=5": "1000",
	} {
		var status int
		var path string
		_, _ = fmt.Sscan(request, &status, &path)
		if answer := s.Manage(status, "PUT", path, ""); !strings.Contains(answer, mentions) {
			t.Errorf("%s got %s", path, answer)
		}
	}
	s.Manage(404, "GET", "/nothing", "")
	s.Manage(400, "DELETE", "/watched?ids=1", "")
	// The reader hides the body's length, so it goes in chunks.
	chunked, err := http.NewRequestWithContext(t.Context(), "DELETE", "http://"+s.Base()+"/_queue/watched?access_token="+harness.QueueToken, io.MultiReader(strings.NewReader(`{"ids":[1]}`)))
	must(t, err)
	if status, answer, err := launch.Do(chunked); status != 400 {
		t.Errorf("a DELETE with ids in a chunked body got %d %s, %v", status, answer, err)
	}
	s.Manage(409, "PUT", "/watched?start_block=5", "")
	s.Manage(400, "POST", "/watched", "{}")
	if status, answer := s.Ask("POST", "/_queue/watched", "v=0\nm=application", "Authorization", harness.QueueToken, "Content-Type", "application/sdp"); status != 400 {
		t.Errorf("a broken offer got %d %s", status, answer)
	}

	eventually(t, "the unwatched queue is gone", func() bool { return !strings.Contains(s.Manage(200, "GET", "", ""), "unwatched") })
	if listed := s.Manage(200, "GET", "", ""); !strings.Contains(listed, `"watched"`) || !strings.Contains(listed, `"idle_ttl":"1h0m0s"`) {
		t.Errorf("the list is %s", listed)
	}
	c.ForkAt(c.Head)
	c.Finalise()
	if items := watcher.Pull(99).Expect("items").Items; items[0].BlockNum != 1004 || items[len(items)-1].BlockNum > 1010 {
		t.Errorf("the items are %+v", items)
	}

	down := []string{"migrate", "--source", "memento", "--down", "--database-url", c.DB.URL, "--state-url", state.URL}
	harness.MustFail(t, "wax/watched", down...)
	s.Manage(204, "DELETE", "/watched", "")
	s.Manage(204, "DELETE", "/"+anonymous.ID, "")
	harness.MustRun(t, down...)
	harness.MustRun(t, "migrate", "--source", "table", "--down", "--database-url", state.URL)
	if state.Count("SELECT count(*) FROM pg_namespace WHERE nspname = 'pgfeed'") != 0 {
		t.Error("the schema is left")
	}
}

func TestQueueCommands(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	command := func(verb, path string) []string {
		return append([]string{"queue", verb, s.Base() + path}, harness.WithQueues...)
	}
	harness.MustRun(t, command("create", "/_queue/work?ops=insert")...)
	anonymous := strings.TrimSpace(harness.MustRun(t, command("create", "")...))
	j.Add(150)
	watching := harness.Background(t, harness.Pgfeed(t, command("watch", "/_queue/work")...))
	eventually(t, "it has printed every item", func() bool { return strings.Count(watching.Output(), `"attempt":1,"type":"change"`) == 150 })
	s.AwaitDepth("work", 0)
	s.AwaitDepth(anonymous, 150)
	if listed := strings.Join(strings.Fields(harness.MustRun(t, command("list", "/")...)), " "); !strings.Contains(listed, anonymous+" 150 0 0 0") {
		t.Errorf("the list is %s", listed)
	}
	harness.MustFail(t, "no filter", command("watch", "/_queue/work?ops=delete")...)
	harness.MustFail(t, "must name a queue", command("delete", "/_queue")...)
	harness.MustRun(t, command("delete", "/_queue/work")...)
	if err := watching.Wait(t.Context()); err == nil || !strings.Contains(watching.Output(), "no such queue") {
		t.Errorf("after its queue was deleted, watch ended with %v", err)
	}
	harness.MustRun(t, command("delete", "/_queue/"+anonymous)...)
	eventually(t, "the deleted queues are cleared away", func() bool { return j.DB.Count("SELECT count(*) FROM pgfeed.queues") == 0 })
}
