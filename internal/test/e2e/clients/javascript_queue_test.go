package clients_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// wantItems checks the next batch's items as in "1/1 2/1": each id and attempt.
func wantItems(l harness.ClientLoop, t *testing.T, want string) {
	t.Helper()
	var items []string
	must(t, l.Advance(&items))
	for i, item := range items {
		items[i] = fmt.Sprint(gjson.Get(item, "id"), "/", gjson.Get(item, "attempt"))
	}
	if got := strings.Join(items, " "); got != want {
		t.Fatalf("the batch has %s, want %s", got, want)
	}
}

func wantError(l harness.ClientLoop, t *testing.T, method, code string) {
	t.Helper()
	if thrown := l.Do(t, method, "error"); gjson.GetBytes(thrown, "code").Str != code {
		t.Errorf("%s failed with %s, want %s", method, thrown, code)
	}
}

func TestJavaScriptWorkerSettlesItsBatches(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.Add(5)
	j.AwaitItems(5)
	worker := harness.NewClientBridge(t).MustWatch(t, s.Base()+"/_queue/work", object{"token": harness.QueueToken, "max": 2})

	wantItems(worker, t, "1/1 2/1")
	wantItems(worker, t, "1/2 2/2")
	worker.Do(t, "giveBack", "ok")
	wantItems(worker, t, "1/2 2/2")
	worker.Do(t, "nack", "ok")
	wantError(worker, t, "extend", "lease_expired")
	wantItems(worker, t, "1/3 2/3")
	worker.Do(t, "extend", "ok")
	j.DB.Do("UPDATE pgfeed.queue_items SET leased_until = now() WHERE batch IS NOT NULL")
	wantError(worker, t, "extend", "lease_expired")
	wantItems(worker, t, "1/4 2/4")
	worker.Do(t, "ack", "ok")
	if retries := worker.Do(t, "retries", "ok"); string(retries) != "[]" {
		t.Errorf("it lost its connection: %s", retries)
	}

	wantItems(worker, t, "3/1 4/1")
	s.Restart(syscall.SIGTERM)
	wantError(worker, t, "ack", "shutting_down")
	wantItems(worker, t, "3/1 4/1")
	worker.Do(t, "abort", "ok")
	worker.Do(t, "extend", "ok")
	worker.Do(t, "ack", "ok")
	worker.Do(t, "next", "error")
	s.Watch("work").Pull(9).Want("5/1")
}

func TestJavaScriptWorkerLearnsWhyItIsRefused(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s, withoutQueues := j.Serve(), harness.Serve(t, "table", j.DB.URL, "--public")
	s.Manage(201, "PUT", "/taken?exclusive=true", "")
	j.Add(1)
	clients := harness.NewClientBridge(t)
	first := clients.MustWatch(t, s.Base()+"/_queue/taken", object{"token": harness.QueueToken})
	wantItems(first, t, "1/1")

	for code, address := range map[string]string{
		"unauthorized": s.Base() + "/_queue/taken?access_token=wrong",
		"not_found":    s.Base() + "/_queue/none?access_token=" + harness.QueueToken,
		"conflict":     s.Base() + "/_queue/taken?access_token=" + harness.QueueToken,
		"forbidden":    withoutQueues.Base() + "/_queue/taken",
		"bad_response": s.MetricsAddress + "/wax/_queue/taken",
	} {
		wantError(clients.MustWatch(t, address, nil), t, "next", code)
	}

	// A watcher that is cut off finds its own old connection in the way, and waits for that to go.
	first.Do(t, "ack", "ok")
	s.Restart(syscall.SIGKILL)
	j.Add(1)
	wantItems(first, t, "2/1")
}

func TestJavaScriptWorkerSettlesPartOfABatch(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work?max_attempts=1", "")
	j.Add(4)
	j.AwaitItems(4)
	worker := harness.NewClientBridge(t).MustWatch(t, s.Base()+"/_queue/work", object{"token": harness.QueueToken, "max": 9})
	call := func(method string, argument any, outcome string) {
		t.Helper()
		must(t, worker.Send([]any{method, argument}))
		worker.Expect(t, outcome)
	}
	wantItems(worker, t, "1/1 2/1 3/1 4/1")
	call("ack", []int{1}, "ok")
	call("ack", []int{1, 2}, "error")
	call("nack", []int{2}, "error")
	call("nack", object{"ids": []int{2}, "reason": "poison"}, "ok")
	call("giveBack", object{"ids": []int{3}, "delayMs": 100}, "ok")
	worker.Do(t, "ack", "ok")
	wantItems(worker, t, "3/1")
	s.AwaitParked("2: poison")
	s.AwaitDepth("work", 1)
}
