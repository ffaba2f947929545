package manual_test

import (
	"context"
	"encoding/base64"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// tap forwards TCP on loopback, and records all that the server sends.
type tap struct {
	address string
	folder  string
}

func newTap(t *testing.T, target string) tap {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	recorder := tap{address: listener.Addr().String(), folder: t.TempDir()}
	pgtest.Run(t, func(ctx context.Context) error {
		var pumps sync.WaitGroup
		defer pumps.Wait()
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for {
			near, err := listener.Accept()
			if err != nil {
				return nil
			}
			recording, err := os.CreateTemp(recorder.folder, "")
			if err != nil {
				return err
			}
			pumps.Go(func() {
				defer recording.Close()
				defer near.Close()
				far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
				if err != nil {
					return
				}
				defer context.AfterFunc(ctx, func() { _, _ = near.Close(), far.Close() })()
				pumps.Go(func() {
					defer far.Close()
					_, _ = io.Copy(far, near)
				})
				_, _ = io.Copy(io.MultiWriter(recording, near), far)
			})
		}
	})
	return recorder
}

var (
	chunkHead  = regexp.MustCompile(`\r\n[0-9a-f]+\r\n`)
	cursorText = regexp.MustCompile(`(?:\nid: |"cursor":")([\w-]+)\.[\w-]+[\n"]`)
)

// received returns the bytes so far, with the chunks of each body joined, and the cursors among them decoded.
func (r tap) received(t *testing.T) (sent string, cursors []string) {
	files, err := filepath.Glob(filepath.Join(r.folder, "*"))
	must(t, err)
	for _, file := range files {
		recording, err := os.ReadFile(file)
		must(t, err)
		sent += chunkHead.ReplaceAllString(string(recording), "")
	}
	for _, match := range cursorText.FindAllStringSubmatch(sent, -1) {
		decoded, err := base64.RawURLEncoding.DecodeString(match[1])
		must(t, err)
		cursors = append(cursors, string(decoded))
	}
	return sent, cursors
}

// tenant is a browser, with a tap and a backend of its own, so that its page can name that tap.
type tenant struct {
	t       *testing.T
	site    string
	tap     tap
	browser harness.Program
	guide   *guide
}

func (n *tenant) signIn(user string, g *guide) {
	t := n.t
	// Each tenant has a folder of its own, since its page names its tap.
	own := *g
	own.folder, own.address, own.site = t.TempDir(), n.tap.address, n.site
	n.guide = &own
	own.write("env.sh", g.read("env.sh"))
	own.save("backend.mjs", "TOKEN_SECONDS = 60", "TOKEN_SECONDS = 4")
	own.save("index.html")
	own.awaitSite(own.start("backend.sh"))
	n.browser = harness.InBrowser(t, "http://"+n.site+"/login/"+user, `
		const log = () => console.log([state, ...orders.children].map((element) => element.textContent).join(", "));
		new MutationObserver(log).observe(document.body, { childList: true, subtree: true });
		log();`)
}

func (n *tenant) sees(orders string) {
	n.t.Helper()
	defer func() {
		if n.t.Failed() {
			n.t.Logf("the page has shown:\n%.4000s", n.browser.Output())
		}
	}()
	eventually(n.t, "the page shows "+orders, func() bool { return strings.HasSuffix("\n"+n.browser.Output(), "\nLive, "+orders+"\n") })
}

func (n *tenant) count(text string) int {
	sent, _ := n.tap.received(n.t)
	return strings.Count(sent, text)
}

// hasHadOnly checks that the tap has seen each of the tenant's own words, and none of the other's.
func (n *tenant) hasHadOnly(own, others []string) {
	n.t.Helper()
	sent, cursors := n.tap.received(n.t)
	if len(cursors) == 0 {
		n.t.Error("no cursor was recorded")
	}
	for _, word := range own {
		if !strings.Contains(sent, word) {
			n.t.Errorf("%s was not recorded", word)
		}
	}
	for _, word := range others {
		for _, text := range append(cursors, sent) {
			if at := strings.Index(text, word); at >= 0 {
				n.t.Errorf("the wrong tenant got %s in %.400q", word, text[max(0, at-200):])
			}
		}
	}
}

func TestTenantsSeeOnlyTheirOwnOrders(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "tenants", "node", "curl")
	ann := &tenant{t: t, site: g.site, tap: newTap(t, g.address)}
	bob := &tenant{t: t, site: harness.FreeAddress(t), tap: newTap(t, g.address)}
	// With a snapshot read row by row, its cursors stop beside the other tenant's rows.
	g.env = append(g.env, "PGFEED_HISTORY_ROWS=1")
	start := func() *launch.Process { return g.serve("serve.sh", ann.site, ann.site+",http://"+bob.site) }

	g.sql("orders.sql")
	server := start()
	ann.signIn("ann", g)
	bob.signIn("bob", g)
	ann.sees("order-1: turbine, order-3: conveyor")
	bob.sees("order-2: stapler")

	g.sql("move.sql")
	ann.sees("order-1: turbine")
	bob.sees("order-2: stapler, order-3: printer")

	for _, n := range []*tenant{ann, bob} {
		const expiry = `data: {"type":"error","code":"token_expired"`
		before := n.count(expiry)
		eventually(t, "a token expires", func() bool { return n.count(expiry) > before })
	}
	g.psql("INSERT INTO orders VALUES ('order-4', 'globex', 'reactor'), ('order-5', 'initech', 'cubicle')")
	ann.sees("order-1: turbine, order-4: reactor")
	bob.sees("order-2: stapler, order-3: printer, order-5: cubicle")

	must(t, server.End(syscall.SIGTERM))
	g.psql("DELETE FROM orders WHERE id IN ('order-1', 'order-2'); UPDATE orders SET tenant = 'globex', item = 'furnace' WHERE id = 'order-3'")
	start()
	ann.sees("order-3: furnace, order-4: reactor")
	bob.sees("order-5: cubicle")

	anns := []string{"globex", "order-1", "order-4", "turbine", "conveyor", "reactor", "furnace"}
	bobs := []string{"initech", "order-2", "order-5", "stapler", "printer", "cubicle"}
	ann.hasHadOnly(anns, bobs)
	bob.hasHadOnly(bobs, anns)
	const snapshotRow = `"op":"snapshot"`
	if ann.count(snapshotRow) != 2 || bob.count(snapshotRow) != 1 {
		t.Error("a page took a second snapshot, and did not resume")
	}

	ann.guide.run("transfer.sh")
	ann.sees("order-5: cubicle")
	g.psql("INSERT INTO orders VALUES ('order-6', 'globex', 'crane'), ('order-7', 'initech', 'lamp')")
	ann.sees("order-5: cubicle, order-7: lamp")
	ann.hasHadOnly([]string{"lamp"}, []string{"crane", "stapler", "printer"})
}
