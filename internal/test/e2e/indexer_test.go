package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/indexersim"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var presets = []indexersim.Style{indexersim.Ponder, indexersim.Shovel, indexersim.Subsquid, indexersim.Rindexer}

// writePresets saves the files that [expandPreset] names.
func writePresets(folder string) (err error) {
	for _, style := range presets {
		err = cmp.Or(err, os.WriteFile(filepath.Join(folder, string(style)+".yaml"), []byte(style.File()), 0o600))
	}
	return err
}

// expandPreset lets a test give the name of a preset as a source.
func expandPreset(args []string) []string {
	i := slices.Index(args, "--source") + 1
	if i == 0 || i == len(args) || !slices.Contains(presets, indexersim.Style(args[i])) {
		return args
	}
	return slices.Concat(args[:i], []string{"indexer", "--indexer", filepath.Join(binaryFolder, args[i]+".yaml")}, args[i+1:])
}

type indexerWorld struct {
	*indexersim.Writer
	t      *testing.T
	random *rand.Rand
	// most is the size of the largest block.
	most int
	kept marks
}

func indexerWorldOf(style indexersim.Style) func(*testing.T, *pgtest.Database, *rand.Rand) world {
	return func(t *testing.T, db *pgtest.Database, random *rand.Rand) world {
		writer, err := indexersim.New(t.Context(), db.Pool, style)
		must(t, err)
		mustRun(t, "migrate", "--source", string(style), "--database-url", db.URL)
		w := &indexerWorld{Writer: writer, t: t, random: random, most: 4, kept: marks{1000, 1000}}
		w.settle()
		return w
	}
}

func (w *indexerWorld) step() {
	blocks := make([]indexersim.Block, 1+w.random.IntN(2))
	for i := range blocks {
		blocks[i] = indexersim.RandomBlock(w.random, w.most)
	}
	if w.random.IntN(8) > 0 || w.Head == w.Final {
		must(w.t, w.Commit(w.t.Context(), blocks...))
	} else {
		must(w.t, w.Fork(w.t.Context(), w.Head-w.random.Int64N(min(4, w.Head-w.Final)), blocks[w.random.IntN(2):]...))
	}
}

// Every client's stream ends in this block, so none can be done early.
func (w *indexerWorld) settle() {
	var last indexersim.Block
	for _, account := range indexersim.Accounts {
		for _, table := range indexersim.Tables {
			last = append(last, indexersim.Row{Table: table, Sender: account, Recipient: account, Amount: w.random.Uint64()})
		}
	}
	empty := make([]indexersim.Block, indexersim.Depth)
	must(w.t, w.Commit(w.t.Context(), slices.Concat(empty, []indexersim.Block{last}, empty)...))
}

func (w *indexerWorld) prune() { must(w.t, w.Prune(w.t.Context(), w.Final)) }

func (w *indexerWorld) wish(random *rand.Rand) *wish {
	from, tables, senders := w.kept.oldest+random.Int64N(w.Head+5-w.kept.oldest), indexersim.Tables[:1+random.IntN(2)], indexersim.Accounts[random.IntN(len(indexersim.Accounts)):]
	request := fmt.Sprintf("tables=%s&start_block=%d&irreversible=%t", strings.Join(tables, ","), from, random.IntN(3) == 0)
	if len(senders) < len(indexersim.Accounts) {
		request += "&where.sender=" + strings.Join(senders, ",")
	}
	return &wish{request: request, events: func() []ledger.Entry {
		return w.Select(func(r indexersim.Row) bool {
			return r.Block >= from && slices.Contains(tables, r.Table) && slices.Contains(senders, r.Sender)
		})
	}}
}

func (w *indexerWorld) whole() *wish {
	return &wish{request: "from=oldest", events: func() []ledger.Entry { return w.Select(nil) }}
}

func (w *indexerWorld) enlarge() { w.most = 3 * largeStep / 2 }

func (w *indexerWorld) trim() {
	w.kept.advance(w.Final)
	must(w.t, w.Prune(w.t.Context(), w.kept.oldest))
}

func (*indexerWorld) maintenance(int) []string {
	return append(rewrites("transfers", "sender"), "ALTER TABLE approvals ADD spare int DEFAULT 7", "CLUSTER approvals USING approvals_pkey", "ALTER TABLE approvals DROP spare")
}

func newPonderWorld(t *testing.T) (*indexerWorld, *pgtest.Database) {
	db := pgtest.New(t)
	return indexerWorldOf(indexersim.Ponder)(t, db, rand.New(rand.NewPCG(5, 5))).(*indexerWorld), db
}

func TestIndexerIsServedToAReadOnlyRoleByPolling(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	if triggers := db.Count("SELECT count(*) FROM pg_trigger WHERE tgrelid::regclass::text IN ('transfers', 'approvals')"); triggers != 0 {
		t.Errorf("%d triggers are on other tables than that of the commits", triggers)
	}
	mustRun(t, "migrate", "--source", "ponder", "--database-url", db.URL, "--down")
	role := db.As("SELECT ON _ponder_checkpoint, transfers, approvals")
	mustFail(t, "--public", "serve", "--source", "ponder", "--database-url", role.URL, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")
	s := serve(t, "ponder", role.URL, cramped...)
	s.wantPolling("has no trigger")
	clients := newCrowd(t, "ponder", w, w.random, s.base())
	clients.grow(0.1)
	steps(w, 30)
	clients.verify()
}

func TestIndexersRowsAreGrantedEndedAndQueuedByGroup(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	steps(w, 20)
	w.settle()
	s := serve(t, "ponder", db.URL, append(withQueues, withSigning...)...)
	token := "&access_token=" + signed(t, time.Now().Add(time.Hour), object{"tables": []string{"transfers"}, "where.sender": []string{"bob"}})
	bobs := func(through int64) []ledger.Entry {
		return w.Select(func(r indexersim.Row) bool { return r.Table == "transfers" && r.Sender == "bob" && r.Block <= through })
	}
	follow(s, dialWebSocket, "from=oldest"+token).awaitLive().holds(bobs(w.Head))
	for _, beyond := range []string{"tables=approvals", "tables=unknown", "where.sender=alice"} {
		follow(s, dialWebSocket, beyond+token).refused("forbidden")
	}
	if lines := mustRun(t, "tail", "ws://"+s.base()+"/stream?from=oldest&end_at=1020"+token); strings.Count(lines, `"type":"row"`) != len(bobs(1020)) {
		t.Errorf("through block 1020 came\n%s", lines)
	}

	s.manage(201, "PUT", "/work?from=oldest&group_by=Sender", "")
	s.awaitDepth("work", int64(len(w.Chain)))
	if items := s.watch("work").pull(100).expect("items").Items; len(items) != len(indexersim.Accounts) {
		t.Errorf("%d items are out, of %d groups", len(items), len(indexersim.Accounts))
	}
}

func TestSubscribersWithConfirmationsShareATailThatStaysBehind(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	s := serve(t, "ponder", db.URL, "--public")
	var clients []*follower
	for _, dial := range []dialer{dialWebSocket, dialEvents, dialPages, dialGraphQL("graphql-ws", "start")} {
		clients = append(clients, follow(s, dial, "from=oldest&confirmations=10").awaitLive())
	}
	final := follow(s, dialWebSocket, "from=oldest&irreversible=true")
	for range 3 {
		steps(w, 4)
		w.settle()
		final.holds(w.Select(nil))
		for _, client := range clients {
			client.holds(w.Select(func(r indexersim.Row) bool { return r.Block <= w.Head-10 }))
		}
	}
	eventually(t, "the streams follow their tails", func() bool { return s.metric("pgfeed_subscribers", `tier="buffer"`) == 4 })
}

func TestNewestRowsOfAnIndexerLeadIntoItsStream(t *testing.T) {
	t.Parallel()
	w, db := newPonderWorld(t)
	steps(w, 20)
	s := serve(t, "ponder", db.URL, "--public")
	var (
		past ledger.Ledger
		page gjson.Result
	)
	for !page.Get("live").Bool() {
		_, body := s.get("/wax/events?order=desc&limit=3&where.sender=bob&cursor=" + page.Get("cursor").Str)
		if page = gjson.Parse(body); !page.Get("live_cursor").Exists() {
			t.Fatalf("got %s", body)
		}
		for _, event := range page.Get("events").Array() {
			past.Entries = slices.Insert(past.Entries, 0, ledger.Entry{
				Block: event.Get("block_num").Int(), Seq: event.Get("seq").Int(), ID: event.Get("table").Str + " " + event.Get("data.id").Str,
			})
		}
		steps(w, 1)
	}
	w.settle()
	past.Cursor = page.Get("live_cursor").Str
	f := &follower{t: t, dial: dialWebSocket, bases: []string{s.base()}, request: query(t, "where.sender=bob"), ledger: past}
	f.start(0).holds(w.Select(func(r indexersim.Row) bool { return r.Sender == "bob" }))
	for request, mentions := range map[string]string{
		"/events?cursor=" + page.Get("cursor").Str: "live_cursor", "/events?order=desc&cursor=" + past.Cursor: "it goes on forwards",
		"/events?order=desc&from=oldest": "leave out from", "/events?order=newest": "neither asc nor desc", "/stream?order=desc": "only a page",
	} {
		if status, body := s.get("/wax" + request); status != 400 || !strings.Contains(body, mentions) {
			t.Errorf("%s got %d %s", request, status, body)
		}
	}
}

func TestServerWaitsForAnIntegrationAndNamesIt(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	writer, err := indexersim.New(t.Context(), db.Pool, indexersim.Shovel)
	must(t, err)
	address := freeAddress(t)
	process := background(t, pgfeed(t, "serve", "--source", "shovel", "--database-url", db.URL, "--public", "--listen", address, "--metrics-listen", "127.0.0.1:0"))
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
	indexerWorldOf(indexersim.Subsquid)(t, db, rand.New(rand.NewPCG(5, 5)))
	s := serve(t, "subsquid", db.URL, "--public")
	request, _ := http.NewRequestWithContext(pgtest.Context(t), http.MethodGet, "http://"+s.metrics+"/metrics", nil)
	_, metrics, err := launch.Do(request)
	must(t, err)
	if _, status := s.get("/wax/status"); !strings.Contains(status, `"lag":null`) || strings.Contains(metrics, "pgfeed_lag_seconds") || !strings.Contains(metrics, "pgfeed_head") {
		t.Errorf("the status is %s, and the metrics are\n%s", status, metrics)
	}
}

func TestEachTableOfCommitsGetsTheTrigger(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	w := indexerWorldOf(indexersim.Rindexer)(t, db, rand.New(rand.NewPCG(5, 5)))
	const installed = "SELECT (SELECT count(*) FROM pg_trigger WHERE tgname = 'pgfeed_notify') + (SELECT count(*) FROM pg_publication_rel)"
	if count := db.Count(installed); count != 4 {
		t.Errorf("%d triggers and published tables", count)
	}
	wantLines(t, mustRun(t, "doctor", "--source", "rindexer", "--database-url", db.URL), "ok +trigger")
	s := serve(t, "rindexer", db.URL, "--public")
	client := follow(s, dialWebSocket, "from=oldest")
	steps(w, 20)
	w.settle()
	client.holds(w.whole().events())
	must(t, s.End(syscall.SIGTERM))
	mustRun(t, "migrate", "--source", "rindexer", "--database-url", db.URL, "--down")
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
		s := serve(t, "indexer", db.URL, "--public", "--indexer", saveIn(t, t.TempDir(), name, exampleFiles(manualPages(t)["indexers.md"])[name]))
		if _, page := s.get("/wax/events?from=oldest"); gjson.Get(page, "[events.#.data.id,head,final]").Raw != `[["a","b"],100,36]` {
			t.Errorf("%s gives %s", name, page)
		}
	}
}
