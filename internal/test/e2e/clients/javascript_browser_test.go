package clients_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// withClient runs a script in a page of one server, from which it has imported the client.
func withClient(s *harness.Server, script string) harness.Program {
	return harness.InBrowser(s.T, "http://"+s.Address+"/healthz",
		`const { applyMessage, stream, watch } = await import("/wax/console/client/index.js");`+script)
}

func awaitLine(t *testing.T, browser harness.Program, line string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the browser's log:\n%.4000s", browser.Output())
		}
	}()
	eventually(t, "the page logs "+line, func() bool { return strings.Contains("\n"+browser.Output(), "\n"+line+"\n") })
}

func TestJavaScriptClientFollowsAChainInABrowser(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(5)
	// The page's origin is not the stream's.
	home, s, private := c.Serve(), c.Serve("--token", "secret"), c.Serve("--allow-origin", "https://app.example")
	browser := withClient(home, fmt.Sprintf(`
		for (const url of [%q, %q]) await stream(url).next().catch((error) => console.log(error.code));
		const traces = [];
		for await (const message of stream(%[1]q, { token: async () => "secret", request: { start_block: 1000 } })) {
			applyMessage(traces, message);
			console.log(traces.map((trace) => trace.data.trace.id).join(" "));
		}`, s.Base(), private.Base()))
	awaitChain := func() {
		t.Helper()
		var ids []string
		for _, entry := range c.From(0) {
			ids = append(ids, entry.ID)
		}
		awaitLine(t, browser, strings.Join(ids, " "))
	}

	awaitLine(t, browser, "unauthorized")
	awaitLine(t, browser, "forbidden")
	awaitChain()
	_ = s.End(syscall.SIGKILL)
	c.ForkAt(1003)
	c.Pay(4)
	s.Start()
	awaitChain()
}

func TestJavaScriptWorkerRunsInABrowser(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.Serve()
	s.Manage(201, "PUT", "/work", "")
	j.Add(3)
	j.AwaitItems(3)
	browser := withClient(s, fmt.Sprintf(`
		await watch("/wax/_queue/work", { token: "wrong" }).next().catch((error) => console.log(error.code));
		for await (const batch of watch("/wax/_queue/work", { token: %q, max: 3 })) {
			await batch.extend();
			if (batch.items[0].attempt === 2) await batch.ack();
			console.log(batch.items.map((item) => item.data.id + "/" + item.attempt).join(" "));
		}`, harness.QueueToken))
	awaitLine(t, browser, "unauthorized")
	awaitLine(t, browser, "1/2 2/2 3/2")
	s.AwaitDepth("work", 0)
}
