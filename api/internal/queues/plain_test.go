package queues_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// pullPlainly checks the ids and the attempts of what comes, as in "1/1 2/1", and returns the batch.
func pullPlainly(s *harness.Server, body, want string) (batch string) {
	s.T.Helper()
	answer := gjson.Parse(s.Manage(200, "POST", "/work/pull", body))
	var got []string
	for _, item := range answer.Get("items").Array() {
		got = append(got, item.Get("id").Raw+"/"+item.Get("attempt").Raw)
	}
	if strings.Join(got, " ") != want {
		s.T.Fatalf("got %.300s, want %s", answer, want)
	}
	return answer.Get("batch").Str
}

func about(batch, more string) string { return fmt.Sprintf(`{"batch":%q%s}`, batch, more) }

const patiently = `{"max":9,"wait_ms":60000}`

func TestPlainHTTP(t *testing.T) {
	t.Parallel()

	rule(t, "any instance settles a batch", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		other := j.ServeInProcess(harness.Options{})
		s.Manage(201, "PUT", "/work", "")
		pullPlainly(s, "", "")
		j.Add(4)
		s.AwaitDepth("work", 4)
		batch := pullPlainly(s, `{"type":"pull","max":3}`, "1/1 2/1 3/1")
		if got := other.Manage(200, "POST", "/work/ack", about(batch, `,"ids":[2]`)); gjson.Get(got, "[type,ids]").Raw != `["acked",[2]]` {
			t.Errorf("the answer is %s", got)
		}
		s.Manage(409, "POST", "/work/ack", about(batch, `,"ids":[1,2]`))
		other.Manage(200, "POST", "/work/nack", about(batch, `,"ids":[3],"attempted":false`))
		other.Manage(200, "POST", "/work/extend", about(batch, ""))
		s.Manage(200, "POST", "/work/ack", about(batch, ""))
		if got := other.Manage(409, "POST", "/work/ack", about(batch, "")); !strings.Contains(got, "lease_expired") {
			t.Errorf("the answer is %s", got)
		}
		pullPlainly(other, patiently, "3/1 4/1")
	})

	rule(t, "a lease ends by its time alone", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work?ack_timeout=1s&max_attempts=2", "")
		gone := j.ServeInProcess(harness.Options{})
		j.Add(1)
		batch := pullPlainly(gone, patiently, "1/1")
		gone.Stop()
		pullPlainly(s, patiently, "1/2")
		s.Manage(409, "POST", "/work/ack", about(batch, ""))
		s.AwaitParked("1: its lease ran out")
	})

	rule(t, "groups stay in order", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work?group_by=body", "")
		j.AddTo("aabac")
		s.AwaitDepth("work", 5)
		for _, next := range []string{"1/1 3/1 5/1", "2/1", "4/1"} {
			batch := pullPlainly(s, patiently, next)
			pullPlainly(s, "", "")
			s.Manage(200, "POST", "/work/ack?batch="+batch, "")
		}
	})

	rule(t, "an exclusive queue has one batch out", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work", "")
		pullPlainly(s, "", "")
		s.Manage(200, "PATCH", "/work?exclusive=true", "")
		j.Add(2)
		s.AwaitDepth("work", 2)
		batch := pullPlainly(s, "", "1/1")
		pullPlainly(s, "", "")
		w := s.Watch("work")
		s.Manage(409, "POST", "/work/pull", "")
		s.Manage(200, "POST", "/work/ack", about(batch, ""))
		w.Pull(9).Want("2/1")
	})

	rule(t, "a pull that waits keeps a queue from being idle", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work?idle_ttl=1h", "")
		var pulling sync.WaitGroup
		pulling.Go(func() { pullPlainly(s, patiently, "1/1") })
		s.AwaitQueue("work", "is watched", func(q client.QueueStatus) bool { return q.Watchers == 1 })
		j.Add(1)
		pulling.Wait()
		s.AwaitQueue("work", "keeps the lease without a watcher", func(q client.QueueStatus) bool { return q.Watchers == 0 && q.Leases == 1 })
	})

	rule(t, "a queue that is made again is another", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work", "")
		j.Add(1)
		batch := pullPlainly(s, patiently, "1/1")
		s.Manage(204, "DELETE", "/work", "")
		s.Manage(201, "PUT", "/work?from=oldest", "")
		pullPlainly(s, patiently, "1/1")
		s.Manage(409, "POST", "/work/ack", about(batch, ""))
		s.Manage(204, "DELETE", "/work", "")
		s.Manage(404, "POST", "/work/pull", "")
	})

	rule(t, "max_bytes bounds a batch, but for its first item", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work", "")
		j.DB.Do("INSERT INTO jobs SELECT n, repeat('x', 2000) FROM generate_series(1, 6) n")
		s.AwaitDepth("work", 6)
		pullPlainly(s, `{"max":9,"max_bytes":1}`, "1/1")
		if got := s.Manage(200, "POST", "/work/pull?max=9&max_bytes=7000", ""); len(got) > 7000 || gjson.Get(got, "items.#").Int() != 2 {
			t.Errorf("%d bytes came, of %s items", len(got), gjson.Get(got, "items.#"))
		}
		w := s.Watch("work")
		w.Send(`{"type":"pull","max":9,"max_bytes":5000}`)
		w.Want("4/1 5/1")
	})

	rule(t, "bad requests change nothing", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work", "")
		j.Add(1)
		held := s.Watch("work").Pull(1).Want("1/1")
		for route, bodies := range map[string][]string{
			"pull": {`{"max":0}`, `{"max_bytes":0}`, `{"wait":5}`, `{"type":"ack"}`, `[]`, `{`},
			"ack":  {"", about("", ""), about(held, ""), about("AAAAAAAAAAAAAAAA-AQH_____Bw", ""), about("AAAAAAAAAAAAAAAA-AQ", `,"ids":[]`)},
		} {
			for _, body := range bodies {
				s.Manage(400, "POST", "/work/"+route, body)
			}
		}
		s.AwaitDepth("work", 1)
	})
}
