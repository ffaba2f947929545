package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// readToEnd returns what a stream has delivered by its message "end". Before each other message it calls meanwhile, if there is one.
func readToEnd(t *testing.T, messages stream, meanwhile func(ledger.Message)) (held ledger.Ledger) {
	t.Helper()
	for message, err := range messages {
		must(t, err)
		must(t, held.Apply(message))
		if message.Type == "end" {
			return held
		}
		if meanwhile != nil {
			meanwhile(message)
		}
	}
	t.Fatal("the stream closed without an end")
	return held
}

func TestForkJustAfterTheEndIsNotSent(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.pay(3)
	s, end := c.serve(), c.Head-1
	held := readToEnd(t, dialWebSocket(pgtest.Context(t), s.base(), query(t, fmt.Sprint("from=oldest&end_at=", end))), func(m ledger.Message) {
		if m.Type == "trace" && m.BlockNum == end {
			c.fork(end + 1)
			c.pay(2)
			c.finalise()
		}
	})
	if len(held.Forks) > 0 {
		t.Errorf("a stream that ends at %d had the forks %v", end, held.Forks)
	}
}

func TestStreamEndsOnceItsEndIsFinalAndResumesWithoutAGap(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.FinalityLag = 4
	c.pay(6)
	s := c.serve()
	for _, over := range transports {
		dial, end := over.prepare(t), c.Head-1
		hasForked := false
		held := readToEnd(t, dial(pgtest.Context(t), s.base(), query(t, fmt.Sprint("accounts=alice&start_block=1001&end_at=", end))), func(m ledger.Message) {
			// What has been delivered so far is undone, and only blocks that do not match make the end final.
			if m.BlockNum == end && !hasForked {
				hasForked = true
				c.fork(end)
				c.pay(2)
				c.finalise()
				c.pay(2)
			}
		})
		all := c.from(1001)
		if err := held.Differs(sim.Select(c.Chain, sim.Selection{From: 1001, Through: end})); err != nil {
			t.Fatalf("%s: %v", over.name, err)
		}
		follow(s, dialWebSocket, "accounts=alice&cursor="+held.Cursor).holds(all[len(held.Entries):])
	}
}

func TestEndClosesEachProtocolInItsOwnWay(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.pay(2)
	c.finalise()
	s := c.serve()
	const request = "accounts=carol&from=oldest&end_at=1001"

	socket := s.socket("/stream?" + request)
	if end := socket.expect("subscribed").EndAt; end == nil || *end != 1001 {
		t.Errorf("subscribed has the end %v", end)
	}
	for last := ""; !strings.Contains(last, `"type":"end"`); {
		last = socket.read()
	}
	if status := socket.awaitClose(); status != websocket.StatusNormalClosure {
		t.Errorf("the socket closed with %v", status)
	}
	if _, body := s.get("/wax/stream?" + request); !strings.Contains(body, `data: {"type":"end","cursor":"`) {
		t.Errorf("the events are %s", body)
	}
	if output := mustRun(t, "tail", s.base()+"?"+request); !strings.Contains(output, `{"type":"end"`) {
		t.Errorf("tail printed %s", output)
	}
	browser := inBrowser(t, "http://"+s.metrics+"/metrics",
		`const source = new EventSource("http://`+s.base()+`/stream?`+request+`"); source.onerror = () => console.log("state", source.readyState)`)
	eventually(t, "the EventSource stops by itself", func() bool { return strings.Contains(browser.Output(), "state 2") })

	for request, mentions := range map[string]string{"end_at=soon": "neither now nor", "end_at=1001": "lies before the start", "end_at=": "neither now nor"} {
		if status, body := s.get("/wax/events?" + request); status != 400 || !strings.Contains(body, mentions) {
			t.Errorf("%s got %d %s", request, status, body)
		}
	}
}

func TestExportOfATableEndsWithWholeTransactions(t *testing.T) {
	t.Parallel()
	db := newTenants(t)
	s := serve(t, "table", db.URL, append(withQueues, "--public", "--history-rows", "2")...)
	s.manage(400, "PUT", "/work?end_at=now", "")
	export := func(request string) (types string) {
		t.Helper()
		for line := range strings.Lines(mustRun(t, "tail", s.base()+"?tables=orders&progress=quiet&"+request)) {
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
	generation := s.status().Generation
	db.Do("TRUNCATE orders")
	want("after_seq=2&end_at=4&generation="+generation, "insert insert end ")
}

func TestNowStaysPutThroughARestart(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.FinalityLag = 4
	c.pay(3)
	s, end := c.serve(), c.Head
	hasRestarted := false
	held := readToEnd(t, dialClient(pgtest.Context(t), s.base(), query(t, "from=oldest&end_at=now")), func(m ledger.Message) {
		if m.Live && !hasRestarted {
			hasRestarted = true
			_ = s.End(syscall.SIGKILL)
			c.pay(5)
			s.start()
		}
	})
	must(t, held.Differs(sim.Select(c.Chain, sim.Selection{Through: end})))
}
