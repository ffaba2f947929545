package clients_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// The checks share one demo and one browser, and use the demo's database as its user would.
func TestConsoleOnTheTableDemo(t *testing.T) {
	t.Parallel()
	pgtest.Shared(t)
	s := &harness.Server{T: t, Address: harness.FreeAddress(t)}
	s.Process = harness.Background(t, harness.Pgfeed(t, "demo", "--source", "table", "--name", "wax", "--listen", s.Address, "--metrics-listen", "127.0.0.1:0", "--queue-token", harness.QueueToken))
	must(t, s.AwaitHTTP(t.Context(), "http://"+s.Address+"/readyz"))
	db := pgtest.Open(t, regexp.MustCompile(`PGFEED_DATABASE_URL='(.*)'`).FindStringSubmatch(s.Output())[1])
	page := openConsole(s, "/wax/")

	checkTableRows(db, s, page)
	checkQueues(harness.NewJobsIn(t, db), s, page)
	checkDemoOutlastsItsUser(t, db, s.Process, page)
}

func checkTableRows(db *pgtest.Database, s *harness.Server, page consolePage) {
	db.Do(`CREATE TABLE prices (id int PRIMARY KEY, shop int, price numeric, "2024" numeric, note text)`)
	harness.MustRun(s.T, "track", "prices", "--database-url", db.URL)
	page.do("tick", "snapshot")
	page.see("#advice", "only if the start is “With a snapshot”")
	page.do("press", `[name="ops"][value="snapshot"]`, "Space")
	page.awaitTexts("#advice", "")

	page.do("fill", "Tables", "prices")
	page.do("click", "Filter by a column")
	page.do("fill", "Column", "shop")
	page.do("fill", "Values", "7, 8")
	for _, included := range []string{"old", "context", "commits", "schema", "resets"} {
		page.do("tick", included)
	}
	page.do("click", "Subscribe")
	page.see("#stream-state", "Live")
	db.Do(`BEGIN; SET LOCAL pgfeed.context = '{"user":1}';
		INSERT INTO prices VALUES (1, 7, 19.90, 0.00000001, '{"a": [1,'), (2, 9, 1, 1, '');
		UPDATE prices SET price = 20.00 WHERE id = 1; COMMIT`)
	const rest = ` · 2024: 0.00000001 · note: {"a": [1, · context {"user":1}`
	page.see("#events .detail", "id: 1 · shop: 7 · price: 19.90"+rest)
	page.see("#events .detail", "id: 1 · price: 19.90 → 20.00 · shop: 7"+rest)
	page.awaitRows("title", "insert public.prices", "update public.prices", "commit")
	page.expect(`import("/wax/console/describe.js").then(({ summarize }) => summarize(JSON.stringify(
		{ type: "change", key: {}, old: { a: "x".repeat(90) + "no", b: 1 }, data: { a: "x".repeat(90) + "yes", b: 2 } }))[1])`,
		"b: 1 → 2 · a: …"+strings.Repeat("x", 16)+"no → …"+strings.Repeat("x", 16)+"yes")
	tx := page.do("evaluate", `events.lastChild.querySelector(".position").textContent`)
	page.awaitRows("standing", "tx "+tx, "tx "+tx, "")
	page.see("#events .detail", "Transaction "+tx+" is complete")

	page.do("press", "#events", "End", "Enter")
	page.expect(`json.textContent.match(/^  "data".*?^  }/ms)`, `  "data": {
    "id": 1,
    "shop": 7,
    "price": 19.90,
    "2024": 0.00000001,
    "note": "{\"a\": [1,"
  }`)
	page.do("click", "Close")
	page.do("press", "#events", "Escape")

	db.Do(`ALTER TABLE prices DROP note; UPDATE prices SET shop = 9`)
	page.see("#events .detail", "The columns are now id integer, shop integer, price numeric, 2024 numeric")
	page.see("#events li:has-text('delete public.prices')", "price: 20.00")

	page.do("choose", "Start", "After a change")
	const generation = `document.getElementById("field-generation").value`
	before := s.Status().Generation
	page.await(generation, before)
	db.Do("TRUNCATE prices")
	page.see("#events li:has-text('reset public.prices')", "a copy needs a new snapshot")
	page.expect(`events.textContent.includes("undefined")`, "false")
	after := s.Status().Generation
	page.await(generation, after)
	page.expect(`snippet.textContent.includes("generation=`+after+`")`, "true")
	page.see("#stream-state", "Live")
}

func checkDemoOutlastsItsUser(t *testing.T, db *pgtest.Database, demo *launch.Process, page consolePage) {
	awaitOutput := func(pattern string) {
		t.Helper()
		eventually(t, "the demo prints "+pattern, func() bool { return regexp.MustCompile("(?s)" + pattern).MatchString(demo.Output()) })
	}
	db.Do("TRUNCATE docs")
	awaitOutput("stream has ended.*\nchange ")
	db.Do("ALTER TABLE docs RENAME revision TO version")
	awaitOutput("writer cannot commit")
	db.Do("ALTER TABLE docs RENAME version TO revision")
	page.do("fill", "Tables", "docs")
	page.do("click", "Remove this filter")
	page.do("choose", "Start", "Now")
	page.do("click", "Subscribe")
	page.see("#events .title", "insert public.docs")

	// An open transaction of the user's must not keep Ctrl-C from working.
	db.Hold("LOCK docs")
	eventually(t, "the writer waits for the lock", func() bool {
		return db.Count(`SELECT count(*) FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'`) > 0
	})
	must(t, demo.End(os.Interrupt))
}
