package clients_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestEventSourceLearnsWhyItIsRefusedAndStops(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(30)
	must(t, c.Prune(t.Context(), 1010))
	s, private := c.Serve("--token", "secret"), c.Serve("--allow-origin", "https://app.example")
	const pruned = "/stream?access_token=secret&accounts=alice&start_block=1000"
	urls, err := json.Marshal(map[string]string{
		"history_unavailable": s.Base() + pruned,
		"bad_request":         s.Base() + "/stream?access_token=secret&account=bob",
		"unauthorized":        s.Base() + "/stream",
		"not_found":           s.Base() + "/streams",
		"forbidden":           private.Base() + "/stream",
	})
	must(t, err)

	// None of these pages closes its source. The manual's snippet runs beside them.
	var script strings.Builder
	fmt.Fprintf(&script, `for (const [code, url] of Object.entries(%s)) {
		const source = new EventSource("http://" + url), seen = [];
		source.onmessage = ({ data, lastEventId }) => seen.push(JSON.parse(data).code + lastEventId);
		source.onerror = () => source.readyState === EventSource.CLOSED && console.log(code, "stopped after", seen.join(" ") + ".");
	}
	`, urls)
	for _, example := range harness.SnippetsBySource(t)["memento"] {
		if strings.Contains(example.Code, "new EventSource") {
			script.WriteString(strings.ReplaceAll(example.Code, "127.0.0.1:8080/memento/stream?accounts=alice", s.Base()+pruned))
		}
	}
	browser := harness.InBrowser(t, "http://"+s.MetricsAddress+"/metrics", script.String())
	eventually(t, "every source has stopped", func() bool { return strings.Count(browser.Output(), "stopped after") == 5 })
	for _, want := range []string{"history_unavailable", "bad_request", "unauthorized", "not_found", "forbidden"} {
		if !strings.Contains(browser.Output(), want+" stopped after "+want+".") {
			t.Errorf("the page did not see %s once:\n%s", want, browser.Output())
		}
	}
	if !strings.Contains(browser.Output(), "error block 1000") {
		t.Errorf("the manual's snippet did not say why:\n%s", browser.Output())
	}

	for program, headers := range map[string][]string{
		"curl":                 nil,
		"a library for events": {"Accept", "text/event-stream", "Cache-Control", "no-cache"},
		"fetch in the browser": {"Accept", "text/event-stream", "User-Agent", "Mozilla/5.0", "Sec-Fetch-Mode", "cors"},
	} {
		if status, answer := s.Ask(http.MethodGet, pruned, "", headers...); status != http.StatusGone {
			t.Errorf("%s got %d %s", program, status, answer)
		}
	}
}

func TestEventSourceIsToldOnceWhenItsStreamEnds(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := harness.Serve(t, "table", j.DB.URL, "--public")
	browser := harness.InBrowser(t, "http://"+s.Address+"/healthz", `const source = new EventSource("/wax/stream");
		source.onmessage = ({ data }) => console.log(data);
		source.onerror = () => source.readyState === EventSource.CLOSED && console.log("stopped");`)
	eventually(t, "it has subscribed", func() bool { return strings.Contains(browser.Output(), "subscribed") })
	harness.MustRun(t, "reset", "--database-url", j.DB.URL)
	eventually(t, "it has stopped", func() bool { return strings.Contains(browser.Output(), "stopped") })
	if strings.Count(browser.Output(), `"code":"generation_changed"`) != 1 {
		t.Errorf("the page saw:\n%s", browser.Output())
	}
}

func TestEventsPassThroughCompressingMiddleware(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	proxy := harness.StartBridge(t, harness.NodeCommand(t, "compressing-proxy.js", s.Address))
	j.Add(1)
	for message, err := range harness.DialEvents(pgtest.Context(t), proxy.Address+"/wax", harness.ParseQuery(t, "from=oldest")) {
		if must(t, err); message.Type == "change" {
			return
		}
	}
	t.Error("the stream ended without an event")
}
