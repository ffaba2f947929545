package streams_test

import (
	"cmp"
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestEndClosesEachProtocolInItsOwnWay(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(2)
	c.Finalise()
	s := c.Serve()
	const request = "accounts=carol&from=oldest&end_at=1001"

	socket := s.Socket("/stream?" + request)
	if end := socket.Expect("subscribed").EndAt; end == nil || *end != 1001 {
		t.Errorf("subscribed has the end %v", end)
	}
	for last := ""; !strings.Contains(last, `"type":"end"`); {
		last = socket.ReadText()
	}
	if status := socket.AwaitClose(); status != websocket.StatusNormalClosure {
		t.Errorf("the socket closed with %v", status)
	}
	if _, body := s.Get("/wax/stream?" + request); !strings.Contains(body, `data: {"type":"end","cursor":"`) {
		t.Errorf("the events are %s", body)
	}
	if output := harness.MustRun(t, "tail", s.Base()+"?"+request); !strings.Contains(output, `{"type":"end"`) {
		t.Errorf("tail printed %s", output)
	}
	browser := harness.InBrowser(t, "http://"+s.MetricsAddress+"/metrics",
		`const source = new EventSource("http://`+s.Base()+`/stream?`+request+`"); source.onerror = () => console.log("state", source.readyState)`)
	eventually(t, "the EventSource stops by itself", func() bool { return strings.Contains(browser.Output(), "state 2") })

	for request, mentions := range map[string]string{"end_at=soon": "neither now nor", "end_at=1001": "lies before the start", "end_at=": "neither now nor"} {
		if status, body := s.Get("/wax/events?" + request); status != 400 || !strings.Contains(body, mentions) {
			t.Errorf("%s got %d %s", request, status, body)
		}
	}
}

func TestExportOfATableEndsWithWholeTransactions(t *testing.T) {
	t.Parallel()
	db := harness.NewTenants(t)
	s := harness.Serve(t, "table", db.URL, append(harness.WithQueues, "--public", "--history-rows", "2")...)
	s.Manage(400, "PUT", "/work?end_at=now", "")
	export := func(request string) (types string) {
		t.Helper()
		for line := range strings.Lines(harness.MustRun(t, "tail", s.Base()+"?tables=orders&progress=quiet&"+request)) {
			var m ledger.Message
			must(t, json.Unmarshal([]byte(line), &m))
			if m.Type != "progress" && m.Type != "subscribed" {
				types += cmp.Or(m.Op, m.Type) + " "
			}
		}
		return types
	}
	want := func(request, want string) {
		t.Helper()
		if got := export(request); got != want {
			t.Errorf("%s gives %q, want %q", request, got, want)
		}
	}
	want("from=snapshot&end_at=now", "end ")
	db.Do("INSERT INTO orders VALUES (1, 7), (2, 8)")
	db.Do("INSERT INTO orders VALUES (3, 7), (4, 7)")
	want("from=snapshot&where.tenant=7&end_at=NOW", "snapshot snapshot snapshot end ")
	want("from=oldest&include=commits&end_at=2", "insert insert commit end ")
	want("from=oldest&include=commits&end_at=3", "insert insert commit insert end ")
	generation := s.Status().Generation
	db.Do("TRUNCATE orders")
	want("after_seq=2&end_at=4&generation="+generation, "insert insert end ")
}

func TestNowStaysPutThroughARestart(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.FinalityLag = 4
	c.Pay(3)
	s, end := c.Serve(), c.Head
	hasRestarted := false
	held := harness.ReadToEnd(t, harness.DialClient(pgtest.Context(t), s.Base(), harness.ParseQuery(t, "from=oldest&end_at=now")), func(m ledger.Message) {
		if m.Live && !hasRestarted {
			hasRestarted = true
			_ = s.End(syscall.SIGKILL)
			c.Pay(5)
			s.Start()
		}
	})
	must(t, held.Differs(sim.Select(c.Chain, sim.Selection{Through: end})))
}
