package manual_test

import (
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestOutboxGuideDeliversEachCommittedEvent(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "outbox", "node")
	g.sql("tables.sql")
	g.save("webhook.mjs")
	webhook := g.awaitSite(g.start("webhook.sh"))
	g.save("pgfeed.yaml")
	server := g.serve("serve.sh")
	g.sql("orders.sql")
	g.shows(g.block("orders.out"), webhook.Output)
	awaitDrained := func(events int64) {
		t.Helper()
		eventually(t, "the queue is drained", func() bool {
			status := gjson.Parse(g.shell(`pgfeed queue show "$QUEUE"`))
			return status.Get("position").Int() >= events && status.Get("depth").Raw == "0"
		})
	}
	awaitDrained(2)

	// A new queue sends both events again, with the ids that the webhook knows.
	g.shell(`pgfeed queue delete "$QUEUE"; pgfeed apply --config pgfeed.yaml`)
	awaitDrained(2)
	forged, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+g.site+"/events", strings.NewReader(`{"data":{"order_id":9,"kind":"paid"}}`))
	must(t, err)
	forged.Header.Set("Webhook-Timestamp", strconv.FormatInt(time.Now().Unix(), 10))
	forged.Header.Set("Webhook-Signature", "v1,"+strings.Repeat("A", 43)+"=")
	if status, _, err := launch.Do(forged); status != http.StatusUnauthorized {
		t.Errorf("a request with a wrong signature got %d and %v", status, err)
	}
	g.shows(g.block("orders.out"), webhook.Output)

	interrupt(webhook)
	g.sql("more.sql")
	g.awaitText(server, "cannot connect")
	// The rows are gone before they are delivered.
	g.psql("UPDATE outbox SET created_at = created_at - interval '2 days'")
	g.sql("cleanup.sql")
	if left := g.psql("SELECT count(*) FROM outbox"); left != "0\n" {
		t.Errorf("the cleanup has left %s rows", left)
	}
	webhook = g.start("webhook.sh")
	g.shows("listening\norder 3 was placed", webhook.Output)
	g.shows(`["refunded",3,"the webhook answered 422 Unprocessable Entity"]`, func() string {
		return gjson.Get(g.run("parked.sh"), "[data.kind,attempt,reason]").Raw
	})

	interrupt(webhook)
	g.save("webhook.mjs", `"paid"]`, `"paid", "refunded"]`)
	webhook = g.awaitSite(g.start("webhook.sh"))
	g.run("retry.sh")
	g.shows("listening\norder 1 was refunded", webhook.Output)

	g.psql("TRUNCATE outbox; INSERT INTO outbox (order_id, kind) VALUES (10, 'paid')")
	g.psql("TRUNCATE outbox; INSERT INTO outbox (order_id, kind) VALUES (11, 'paid')")
	for _, line := range []string{"may have missed rows", "order 10 was paid", "order 11 was paid"} {
		g.awaitText(webhook, line)
	}
}

func TestMirrorGuideResumesAndRebuilds(t *testing.T) {
	followGoGuide(t, "mirror", func(t *testing.T, g *guide) {
		g.sql("tables.sql")
		g.serve("serve.sh")
		g.save("main.go")
		g.run("build.sh")
		mirror := g.start("mirror.sh")
		g.prints("search.sh", "first.out")

		interrupt(mirror)
		g.sql("changes.sql")
		// A new snapshot would write this entry again, in another transaction.
		const writer = "\\connect pgfeed_search\nSELECT xmin FROM entries WHERE id = '1'"
		before := g.psql(writer)
		mirror = g.start("mirror.sh")
		g.prints("search.sh", "second.out")
		if g.psql(writer) != before {
			t.Error("it took a second snapshot, and did not resume")
		}

		g.sql("truncate.sql")
		g.prints("search.sh", "third.out")
		g.awaitText(mirror, "rebuilding")

		// No change tells of the rows that this rewrites.
		g.psql("ALTER TABLE products ALTER name TYPE varchar(40) USING upper(name); INSERT INTO products VALUES (6, 'Red jug')")
		g.shows("RED SAUCER\nRed jug", func() string { return g.psql("\\connect pgfeed_search\nSELECT name FROM entries ORDER BY id") })
	})
}

func TestAuditGuideRecordsEachChangeOnce(t *testing.T) {
	followGoGuide(t, "audit", func(t *testing.T, g *guide) {
		g.sql("tables.sql")
		g.serve("serve.sh")
		g.save("main.go")
		g.run("build.sh")
		trail := pgtest.Open(t, g.server.URL("pgfeed_audit"))
		awaitEntries := func(want int64, condition string) {
			t.Helper()
			g.shows(strconv.FormatInt(want, 10), func() string {
				return strconv.FormatInt(trail.Count("SELECT count(*) FROM trail WHERE "+condition), 10)
			})
		}
		recorder := g.start("audit.sh")
		g.sql("changes.sql")
		awaitEntries(3, "written_at > now() - interval '1 hour'")

		interrupt(recorder)
		g.sql("unnamed.sql")
		recorder = g.start("audit.sh")
		g.prints("report.sh", "report.out")

		// A second copy takes over from one that is killed in the midst of its work, and no context stops either.
		g.start("audit.sh")
		g.psql(`ALTER TABLE members ALTER role TYPE varchar(40);
		SET pgfeed.context = '{"user": "\u0000"}';
		INSERT INTO members SELECT generate_series(1, 200), 'many'`)
		eventually(t, "it has begun", func() bool { return trail.Count("SELECT count(*) FROM trail") > 6 })
		_ = recorder.End(syscall.SIGKILL)
		awaitEntries(1, "key->>'id' = '200'")
		awaitEntries(200, "new_row->>'role' = 'many'")
		awaitEntries(1, "op = 'schema' AND note LIKE '%character varying%'")
		awaitEntries(0, "trail::text LIKE '%not-for-the-trail%'")
	})
}

func TestIndexerGuideUndoesAForkedPayment(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "indexer", "node", "npm")
	g.sql("tables.sql")
	g.save("indexer.yaml")
	g.serve("serve.sh")
	g.save("wallet.mjs")
	wallet := g.start("wallet.sh")
	g.awaitText(wallet, "pending: 5 ")
	g.sql("block.sql")
	g.awaitText(wallet, "pending: 250 ")
	g.sql("fork.sql")
	g.awaitText(wallet, "pending: 70 ")
	g.sql("final.sql")
	g.shows(g.block("wallet.out"), linesMatching(wallet, `\w+: `))

	exported := g.run("export.sh")
	if amounts := gjson.Get(exported, `..#(type=="row")#.data.amount`).Raw; amounts != "[5,70]" {
		t.Errorf("it exported:\n%s", exported)
	}
}

func TestEmbeddingGuideServesOneCustomerAndResumes(t *testing.T) {
	followGoGuide(t, "embedding", func(t *testing.T, g *guide) {
		harness.NeedProgram(t, "curl")
		g.sql("tables.sql")
		g.save("main.go")
		g.run("build.sh")
		backend := g.awaitSite(g.start("backend.sh"))
		curl := g.start("follow.sh")
		g.awaitText(curl, "snapshot")
		g.sql("paid.sql")
		g.shows(g.block("follow.out"), linesMatching(curl, "data: "))

		// This is one customer's name, and not a list.
		g.psql("INSERT INTO orders VALUES (9, 'bob,zoe', 'placed')")
		other := g.start("follow.sh", "/ann/", "/bob,zoe/")
		g.shows(`data: {"op":"snapshot","key":{"id":"9"},"row":{"id":9,"customer":"bob,zoe","state":"placed"}}`, linesMatching(other, "data: "))

		interrupt(backend)
		_ = curl.Wait(pgtest.Context(t)) // It fails, since its answer is cut short.
		ids := strings.Fields(linesMatching(curl, "id: ")())
		cursor := ids[len(ids)-1]
		g.sql("away.sql")
		g.awaitSite(g.start("backend.sh"))
		curl = g.start("resume.sh", "CURSOR", cursor)
		g.shows(g.block("resume.out"), linesMatching(curl, "data: "))

		// After a loss, a client that keeps reconnecting with its last id must be told to start again.
		g.psql("TRUNCATE orders")
		must(t, curl.Wait(pgtest.Context(t)))
		ids = strings.Fields(linesMatching(curl, "id: ")())
		if answer := g.shell(g.block("resume.sh", "CURSOR", ids[len(ids)-1], "-sN", "-si")); !strings.HasPrefix(answer, "HTTP/1.1 410") {
			t.Errorf("a cursor from before the loss got:\n%s", answer)
		}
	})
}

func TestEVMGuideCreditsConfirmedDepositsAndRecovers(t *testing.T) {
	followGoGuide(t, "evm", func(_ *testing.T, g *guide) {
		g.sql("tables.sql")
		g.save("indexer.yaml")
		g.serve("serve.sh")
		g.run("queue.sh")
		g.save("main.go")
		g.run("build.sh")
		worker := g.start("worker.sh")
		g.run("add.sh")
		g.sql("blocks.sql")
		g.awaitText(worker, "credited 250 ")
		g.sql("reorg.sql")
		g.shows(g.block("worker.out"), linesMatching(worker, "credited "))
		g.sql("deep.sql")
		g.awaitText(worker, "the lowest block that may differ is 106")
		g.run("recover.sh")
		g.shows(g.block("again.out"), linesMatching(g.start("worker.sh"), "credited "))
	})
}
