package indexers_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func newPonderWorld(t *testing.T) (*harness.IndexerWorld, *pgtest.Database) {
	db := pgtest.New(t)
	return harness.IndexerWorldOf(indexersim.Ponder)(t, db, rand.New(rand.NewPCG(5, 5))).(*harness.IndexerWorld), db
}

func TestIndexerIsServedToAReadOnlyRoleByPolling(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	if triggers := db.Count("SELECT count(*) FROM pg_trigger WHERE tgrelid::regclass::text IN ('transfers', 'approvals')"); triggers != 0 {
		t.Errorf("%d triggers are on other tables than that of the commits", triggers)
	}
	harness.MustRun(t, "migrate", "--source", "ponder", "--database-url", db.URL, "--down")
	role := db.As("SELECT ON _ponder_checkpoint, transfers, approvals")
	harness.MustFail(t, "--public", "serve", "--source", "ponder", "--database-url", role.URL, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")
	s := harness.Serve(t, "ponder", role.URL, harness.SmallLimits...)
	s.WantPolling("has no trigger")
	clients := harness.NewClients(t, "ponder", w, w.Random, s.Base())
	clients.AddOnEachTransport(0.1)
	harness.TakeSteps(w, 30)
	clients.Verify()
}

func TestIndexersRowsAreGrantedEndedAndQueuedByGroup(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	harness.TakeSteps(w, 20)
	w.Settle()
	s := harness.Serve(t, "ponder", db.URL, append(harness.WithQueues, harness.WithSigning...)...)
	token := "&access_token=" + harness.SignToken(t, time.Now().Add(time.Hour), object{"tables": []string{"transfers"}, "where.sender": []string{"bob"}})
	bobs := func(through int64) []ledger.Entry {
		return w.Select(func(r indexersim.Row) bool { return r.Table == "transfers" && r.Sender == "bob" && r.Block <= through })
	}
	harness.Follow(s, harness.DialWebSocket, "from=oldest"+token).AwaitLive().AwaitEntries(bobs(w.Head))
	for _, beyond := range []string{"tables=approvals", "tables=unknown", "where.sender=alice"} {
		harness.Follow(s, harness.DialWebSocket, beyond+token).AwaitRefusal("forbidden")
	}
	if lines := harness.MustRun(t, "tail", "ws://"+s.Base()+"/stream?from=oldest&end_at=1020"+token); strings.Count(lines, `"type":"row"`) != len(bobs(1020)) {
		t.Errorf("through block 1020 came\n%s", lines)
	}

	s.Manage(201, "PUT", "/work?from=oldest&group_by=Sender", "")
	s.AwaitDepth("work", int64(len(w.Chain)))
	if items := s.Watch("work").Pull(100).Expect("items").Items; len(items) != len(indexersim.Accounts) {
		t.Errorf("%d items are out, of %d groups", len(items), len(indexersim.Accounts))
	}
}

func TestSubscribersWithConfirmationsShareATailThatStaysBehind(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	s := harness.Serve(t, "ponder", db.URL, "--public")
	var clients []*harness.Follower
	for _, dial := range []harness.Dialer{harness.DialWebSocket, harness.DialEvents, harness.DialPages, harness.DialGraphQL("graphql-ws", "start")} {
		clients = append(clients, harness.Follow(s, dial, "from=oldest&confirmations=10").AwaitLive())
	}
	final := harness.Follow(s, harness.DialWebSocket, "from=oldest&irreversible=true")
	for range 3 {
		harness.TakeSteps(w, 4)
		w.Settle()
		final.AwaitEntries(w.Select(nil))
		for _, client := range clients {
			client.AwaitEntries(w.Select(func(r indexersim.Row) bool { return r.Block <= w.Head-10 }))
		}
	}
	eventually(t, "the streams follow their tails", func() bool { return s.Metric("pgfeed_subscribers", `tier="buffer"`) == 4 })
}

func TestNewestRowsOfAnIndexerLeadIntoItsStream(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	harness.TakeSteps(w, 20)
	s := harness.Serve(t, "ponder", db.URL, "--public")
	var (
		past ledger.Ledger
		page gjson.Result
	)
	for !page.Get("live").Bool() {
		_, body := s.Get("/wax/events?order=desc&limit=3&where.sender=bob&cursor=" + page.Get("cursor").Str)
		if page = gjson.Parse(body); !page.Get("live_cursor").Exists() {
			t.Fatalf("got %s", body)
		}
		for _, event := range page.Get("events").Array() {
			past.Entries = slices.Insert(past.Entries, 0, ledger.Entry{
				Block: event.Get("block_num").Int(), Seq: event.Get("seq").Int(), ID: event.Get("table").Str + " " + event.Get("data.id").Str,
			})
		}
		harness.TakeSteps(w, 1)
	}
	w.Settle()
	past.Cursor = page.Get("live_cursor").Str
	f := &harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{s.Base()}, Request: harness.ParseQuery(t, "where.sender=bob"), Ledger: past}
	f.Start(0).AwaitEntries(w.Select(func(r indexersim.Row) bool { return r.Sender == "bob" }))
	for request, mentions := range map[string]string{
		"/events?cursor=" + page.Get("cursor").Str: "live_cursor", "/events?order=desc&cursor=" + past.Cursor: "it goes on forwards",
		"/events?order=desc&from=oldest": "leave out from", "/events?order=newest": "neither asc nor desc", "/stream?order=desc": "only a page",
	} {
		if status, body := s.Get("/wax" + request); status != 400 || !strings.Contains(body, mentions) {
			t.Errorf("%s got %d %s", request, status, body)
		}
	}
}

func TestServerWaitsForAnIntegrationAndNamesIt(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	writer, err := indexersim.New(t.Context(), db.Pool, indexersim.Shovel)
	must(t, err)
	address := harness.FreeAddress(t)
	process := harness.Background(t, harness.Pgfeed(t, "serve", "--source", "shovel", "--database-url", db.URL, "--public", "--listen", address, "--metrics-listen", "127.0.0.1:0"))
	status := func() string {
		request, _ := http.NewRequestWithContext(pgtest.Context(t), http.MethodGet, "http://"+address+"/indexer/status", nil)
		_, body, _ := launch.Do(request)
		return body
	}
	eventually(t, "the status names it", func() bool { return strings.Contains(status(), "integration approvals has written no block") })
	must(t, writer.Commit(t.Context(), nil))
	eventually(t, "it serves", func() bool { return strings.Contains(status(), `"head":1000`) })
	must(t, process.End(syscall.SIGTERM))
}

func TestLagThatIsNotKnownIsNullAndHasNoMetric(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	harness.IndexerWorldOf(indexersim.Subsquid)(t, db, rand.New(rand.NewPCG(5, 5)))
	s := harness.Serve(t, "subsquid", db.URL, "--public")
	request, _ := http.NewRequestWithContext(pgtest.Context(t), http.MethodGet, "http://"+s.MetricsAddress+"/metrics", nil)
	_, metrics, err := launch.Do(request)
	must(t, err)
	if _, status := s.Get("/wax/status"); !strings.Contains(status, `"lag":null`) || strings.Contains(metrics, "pgfeed_lag_seconds") || !strings.Contains(metrics, "pgfeed_head") {
		t.Errorf("the status is %s, and the metrics are\n%s", status, metrics)
	}
}

func TestEachTableOfCommitsGetsTheTrigger(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	w := harness.IndexerWorldOf(indexersim.Rindexer)(t, db, rand.New(rand.NewPCG(5, 5)))
	const installed = "SELECT (SELECT count(*) FROM pg_trigger WHERE tgname = 'pgfeed_notify') + (SELECT count(*) FROM pg_publication_rel)"
	if count := db.Count(installed); count != 4 {
		t.Errorf("%d triggers and published tables", count)
	}
	harness.WantLines(t, harness.MustRun(t, "doctor", "--source", "rindexer", "--database-url", db.URL), "ok +trigger")
	s := harness.Serve(t, "rindexer", db.URL, "--public")
	client := harness.Follow(s, harness.DialWebSocket, "from=oldest")
	harness.TakeSteps(w, 20)
	w.Settle()
	client.AwaitEntries(w.WholeSubscription().Events())
	must(t, s.End(syscall.SIGTERM))
	harness.MustRun(t, "migrate", "--source", "rindexer", "--database-url", db.URL, "--down")
	if count := db.Count(installed); count != 0 {
		t.Errorf("%d are left", count)
	}
}

func TestRecipesServeTablesLikeTheirIndexers(t *testing.T) {
	t.Parallel()
	for name, tables := range map[string]string{
		"graph-node.yaml": `CREATE SCHEMA subgraphs; CREATE TABLE subgraphs.head (id, block_number) AS VALUES (7, 100), (8, 5); CREATE SCHEMA sgd7;
			CREATE TABLE sgd7.transfer AS SELECT 'b' AS id, 90 AS "block$", 10::numeric AS log_index;
			CREATE TABLE sgd7.swap AS SELECT 'a' AS id, '[90,)'::int4range AS block_range, 9::numeric AS log_index`,
		"subquery.yaml": `CREATE SCHEMA app; CREATE TABLE app._metadata (key, value) AS VALUES ('lastProcessedHeight', '100'::jsonb), ('chain', '"1"');
			CREATE TABLE app.transfers (id, _block_range, log_index) AS VALUES ('b', '[90,)'::int8range, 10), ('a', '[90,)', 9)`,
	} {
		db := pgtest.New(t)
		db.Do(tables)
		s := harness.Serve(t, "indexer", db.URL, "--public", "--indexer", harness.SaveIn(t, t.TempDir(), name, harness.ExampleFiles(harness.ManualPages(t)["indexers.md"])[name]))
		if _, page := s.Get("/wax/events?from=oldest"); gjson.Get(page, "[events.#.data.id,head,final]").Raw != `[["a","b"],100,36]` {
			t.Errorf("%s gives %s", name, page)
		}
	}
}
