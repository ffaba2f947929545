package clients_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestConsoleListHoldsStillAndOutlastsARefusal(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	j.Add(60)
	page := openConsole(j.Serve(), "/wax/")
	page.awaitTexts("#backlog", "none")
	page.do("fill", "Condition", "id > 10 AND body IS NULL OR body = 'a, b'")
	page.do("fill", "Columns", "id")
	page.do("choose", "Start", "With a snapshot")
	page.do("click", "Subscribe")
	page.see("#stream-state", "Live")
	const newest = `events.querySelector(".detail")?.textContent ?? ""`
	page.await(newest, "id: 60")

	page.do("press", "#events", "Home")
	j.DB.Do("UPDATE jobs SET body = 'a, b' WHERE id = 1")
	page.see("#event-count", "51 received, held still")
	page.expect(newest, "id: 60")
	page.do("press", "#events li button", "Escape")
	page.await(newest, "id: 1")

	page.do("evaluate", `events.scrollTop = 500`)
	page.do("fill", "Columns", "nothing")
	page.do("click", "Subscribe")
	page.see("#stream-problem", "no such column")
	page.expect(`events.children.length`, "51")
	page.do("fill", "Columns", "")
	page.do("click", "Subscribe")
	page.await(newest, "id: 60 · body: null")
	page.expect(`events.scrollTop`, "0")

	j.DB.Do("ALTER TABLE jobs ALTER body TYPE text USING upper(body)")
	page.see("#stream-state", "Stopped")
	j.DB.Do("INSERT INTO jobs VALUES (61)")
	page.awaitTexts("#events li:first-child .standing", "stale")
	page.do("click", "Go on past it")
	page.await(newest, "id: 61 · body: null")
	page.see("#stream-state", "Live")

	// A browser has six connections for the requests to one server.
	if head := page.do("openTabs", "7"); head != "62" {
		t.Errorf("the last tab shows the head %s", head)
	}
}

func TestConsoleCallsFinalWhatIsAndShowsNoLagOfADrainedQueue(t *testing.T) {
	t.Parallel()
	page := openConsole(harness.NewChain(t).Serve(), "/wax/")
	page.expect(`import(new URL("event-log.js", document.querySelector("script[src]").src)).then(({ EventLog }) => {
		const log = new EventLog(false, false);
		for (const message of [{ type: "subscribed", final: 7 }, { type: "trace", block_num: 7 }, { type: "trace", block_num: 8 }]) log.apply({ ...message, json: "{}" });
		return log.entries.map(({ standing }) => standing);
	})`, "final,pending")
	page.expect(`import(new URL("queue-card.js", document.querySelector("script[src]").src)).then(({ QueueCard }) => {
		const card = new QueueCard("q", () => {}), { now } = performance;
		const shown = [[0, 100, 5], [11_000, 120, 4], [22_000, 121, 30]].map(([time, position, lag]) => {
			performance.now = () => time;
			card.show({ position, lag, depth: 0 });
			return card.element.querySelector(".lag dd").textContent;
		});
		performance.now = now;
		return shown;
	})`, "–,0,30")
}

func TestConsoleShowsAForwarder(t *testing.T) {
	t.Parallel()
	var isUp atomic.Bool
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !isUp.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer receiver.Close()
	db := pgtest.New(t)
	db.Do("CREATE TABLE jobs (id int PRIMARY KEY)")
	config := harness.NewConfig(t, `feeds: [{name: wax, source: table, database-url: %q, public: true, queue-token: %s, tables: [jobs],
  queues: [{name: hooks, request: tables=jobs, forward: {to: "%s/hidden?key=hidden"}}]}]`, db.URL, harness.QueueToken, receiver.URL)
	config.Apply()
	page := openConsole(config.Serve(), "/wax/")
	db.Do("INSERT INTO jobs VALUES (1)")
	page.do("fill", "Queue token", harness.QueueToken)
	page.do("click", "Show queues")
	page.see("#queues .state", "Destination down")
	page.see("#queues .forwarder", "503")
	if text := page.do("evaluate", "queues.textContent"); strings.Contains(text, "hidden") {
		t.Errorf("the card shows the destination's path: %s", text)
	}
	isUp.Store(true)
	page.awaitTexts("#queues :is(.state, .forwarder)", "Running", fmt.Sprintf("This server has forwarded 1 to %s.", receiver.URL))
}
