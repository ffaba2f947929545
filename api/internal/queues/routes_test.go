package queues_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestRoutes(t *testing.T) {
	t.Parallel()

	rule(t, "a queue says whether it is as asked", func(t *testing.T, _ *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work?tables=JOBS&where.ID=007&include=OLD&from=oldest&backoff=1s..60s", "")
		if filter := gjson.Get(s.Manage(200, "GET", "/work", ""), "filter").Raw; filter != `{"include":["old"],"tables":["public.jobs"],"where.id":["7"]}` {
			t.Errorf("the filter is %s", filter)
		}
		const same = "tables=public.jobs&where.id=7&include=old&backoff=1s..1m"
		for request, want := range map[string]bool{
			same: true, same + "&after_seq=99&generation=gone": true, same + "&ack_timeout=30s": true,
			same + "&ops=insert": false, same + "&max_attempts=1": false, "tables=jobs&where.id=7&backoff=1s..1m": false, "tables=nothing": false,
		} {
			if got := gjson.Get(s.Manage(409, "PUT", "/work?"+request, ""), "same").Bool(); got != want {
				t.Errorf("%s is the same: %t", request, got)
			}
		}

		status := s.Manage(200, "PATCH", "/work?max_attempts=3", `{"where.id":null,"backoff":null,"ops":["insert"]}`)
		if got := gjson.Get(status, "[filter,backoff,max_attempts]").Raw; got != `[{"include":["old"],"ops":["insert"],"tables":["public.jobs"]},"",3]` {
			t.Errorf("the status has %s", got)
		}
		for _, bad := range []string{`{"from":"oldest"}`, `{"tables":[]}`, `{"tabels":null}`, `{"where.id":"x"}`, `{"include":"commits"}`, `{"end_at":1}`, `{"max_depth":0}`} {
			s.Manage(400, "PATCH", "/work", bad)
		}
		s.Manage(404, "PATCH", "/nothing?max_attempts=1", "")
	})

	rule(t, "changed settings reach watchers on every instance", func(_ *testing.T, j *harness.Jobs, s *harness.Server) {
		other := j.ServeInProcess(harness.Options{})
		s.Manage(201, "PUT", "/work", "")
		w, rival := other.Watch("work"), s.Watch("work")
		s.Manage(200, "PATCH", "/work?max_attempts=1&ack_timeout=100ms", "")
		j.Add(1)
		w.Pull(1).Want("1/1")
		s.AwaitParked("1: its lease ran out")

		s.Manage(200, "PATCH", "/work?exclusive=true&ack_timeout=1m", "")
		w.Expect("unavailable")
		rival.Expect("unavailable")
		j.Add(2)
		w = s.Watch("work")
		w.Pull(1).Want("2/1")
		w.WantNothing()
		s.Manage(200, "PATCH", "/work?exclusive=false", "")
		w.Expect("unavailable")
		s.AwaitQueue("work", "has its item back", func(q client.QueueStatus) bool { return q.Leases == 0 })
		s.Watch("work").Pull(1).Want("2/1")
		other.Watch("work").Pull(1).Want("3/1")
	})

	rule(t, "a failing item is parked and can be retried", func(t *testing.T, j *harness.Jobs, s *harness.Server) {
		s.Manage(201, "PUT", "/work", `{"max_attempts": 2, "ack_timeout": "200ms"}`)
		j.Add(2)
		s.AwaitDepth("work", 2)
		w := s.Watch("work")
		late := w.Pull(2).Want("1/1 2/1")
		w.Pull(2).Want("1/2 2/2")
		w.Tell("ack", late).Expect("lease_expired")
		s.AwaitQueue("work", "has parked both", func(q client.QueueStatus) bool { return q.Parked == 2 && q.Depth == 0 })
		w.WantNothing()

		var parked harness.QueueMessage
		must(t, json.Unmarshal([]byte(s.Manage(200, "GET", "/work/parked?after=1", "")), &parked))
		if len(parked.Items) != 1 || parked.Items[0].Key["id"] != "2" || parked.Items[0].Attempt != 2 {
			t.Errorf("the list is %+v", parked)
		}
		s.Manage(400, "POST", "/work/parked/retry?id=1", "")
		s.Manage(400, "DELETE", "/work/parked", "")
		s.Manage(200, "DELETE", "/work/parked?ids=2,7", "")
		w.Pull(5)
		if answer := s.Manage(200, "POST", "/work/parked/retry", ""); !strings.Contains(answer, `"retried":1`) {
			t.Errorf("the retry got %s", answer)
		}
		w.Want("1/1")
		s.AwaitQueue("work", "holds one item", func(q client.QueueStatus) bool { return q.Parked+q.Depth == 1 })
	})
}
