package manual_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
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

// received returns what the server has sent on each connection so far.
func (r tap) received(t *testing.T) (connections []string) {
	files, err := filepath.Glob(filepath.Join(r.folder, "*"))
	must(t, err)
	for _, file := range files {
		recording, err := os.ReadFile(file)
		must(t, err)
		connections = append(connections, string(recording))
	}
	return connections
}

// user is a browser, with a tap and a backend of its own, so that the backend's proxy can name that tap.
type user struct {
	t       *testing.T
	site    string
	tap     tap
	browser harness.Program
}

// The page is in a frame, so that the script outlasts a reload. It logs what the page shows, and takes each notice for a command.
const watchThePage = `
	const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: "/login/%s" }));
	const texts = (within, what) => [...within.querySelectorAll(what)].map((element) => element.textContent.trim());
	const done = new Set();
	let shown, wasAdding;
	const look = () => {
		const page = frame.contentDocument, input = page?.querySelector("input");
		if (!input) return;
		const now = [...page.querySelectorAll("section")].map((list) => texts(list, "h2") + ": " + texts(list, "li").filter((text) => !text.startsWith("!"))).join("; ");
		if (wasAdding && !input.disabled) console.log("added, beside " + texts(input.form, "li"));
		if (now !== shown) console.log(now);
		[shown, wasAdding] = [now, input.disabled];
		for (const command of texts(page, "li").filter((text) => text.startsWith("!") && !done.has(text))) {
			done.add(command);
			const [verb, argument] = command.slice(1).split(":");
			if (verb === "choose") [...page.querySelectorAll("button")].find((button) => button.textContent === argument).click();
			if (verb === "add") Object.assign(input, { value: argument }).form.requestSubmit();
			if (verb === "reload") frame.contentWindow.location.reload();
		}
	};
	frame.onload = () => {
		console.log("loaded");
		shown = "";
		new MutationObserver(look).observe(frame.contentDocument, { childList: true, subtree: true, attributes: true, characterData: true });
		look();
	};`

func (u *user) signIn(name string, g *guide) {
	own := *g
	own.folder, own.address, own.site = u.t.TempDir(), u.tap.address, u.site
	own.write("env.sh", g.read("env.sh"))
	// The test has no registry, so it takes the other packages from where CI has put them. It needs no types.
	own.shell(own.block("install.sh", " react react-dom vite pg", "", "npm ci ", ": ", "npm pack", "npm pack --ignore-scripts") + "ln -s '" + harness.NodeFolder + "'/node_modules/react '" + harness.NodeFolder +
		"'/node_modules/react-dom '" + harness.NodeFolder + "'/node_modules/vite '" + harness.NodeFolder + "'/node_modules/pg node_modules/")
	for _, file := range []string{"backend.mjs", "index.html", "page.jsx"} {
		own.save(file)
	}
	own.write("blank.html", "<!doctype html><body>")
	own.awaitSite(own.start("backend.sh"))
	u.browser = harness.InBrowser(u.t, "http://"+u.site+"/blank.html", fmt.Sprintf(watchThePage, name))
}

func (u *user) awaitOutput(what string, holds func(output string) bool) {
	u.t.Helper()
	defer func() {
		if u.t.Failed() {
			u.t.Logf("the page has shown:\n%.6000s", u.browser.Output())
		}
	}()
	eventually(u.t, what, func() bool { return holds("\n" + u.browser.Output()) })
}

func (u *user) sees(projects, open, unread, due string) {
	u.t.Helper()
	want := fmt.Sprintf("\nProjects: %s; Open: %s; Unread: %s; This week: %s\n", projects, open, unread, due)
	u.awaitOutput("the page shows"+want, func(output string) bool {
		return strings.HasPrefix(output[max(0, strings.LastIndex(output, "\nProjects")):], want)
	})
}

func (u *user) count(text string) int {
	return strings.Count(strings.Join(u.tap.received(u.t), ""), text)
}

func TestTenantsSeeOnlyTheirOwnProjects(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "tenants", "node", "npm")
	ann := &user{t: t, site: g.site, tap: newTap(t, g.address)}
	bob := &user{t: t, site: harness.FreeAddress(t), tap: newTap(t, g.address)}
	tell := func(name, command string) {
		g.psql("INSERT INTO notices (user_id, body) VALUES ('" + name + "', '!" + command + "')")
	}

	g.sql("tables.sql")
	g.save("pgfeed.yaml", ann.site, ann.site+",http://"+bob.site)
	server := g.serve("serve.sh")
	g.prints("explain.sh", "explained.txt")
	ann.signIn("ann", g)
	bob.signIn("bob", g)
	ann.sees("Apollo,Zephyr", "Order fuel $7100", "Audit soon", "Order fuel")
	bob.sees("Apollo", "Order fuel", "Welcome", "Order fuel")

	// The form is free again only once the task shows.
	tell("bob", "add:Pack lunch")
	bob.awaitOutput("the form is free", func(output string) bool { return strings.Contains(output, "\nadded, ") })
	if !strings.Contains(bob.browser.Output(), "added, beside Order fuel,Pack lunch\n") {
		t.Errorf("the form was free before its task showed:\n%s", bob.browser.Output())
	}
	ann.sees("Apollo,Zephyr", "Order fuel $7100,Pack lunch", "Audit soon", "Order fuel")

	// Each write's title says whether Bob is a member of its project at that commit.
	db := pgtest.Open(t, g.server.URL("pgfeed_tenants"))
	stopWriting := pgtest.Run(t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			db.Do(`LOCK members IN SHARE MODE; DELETE FROM tasks WHERE title LIKE 'busy%';
				INSERT INTO tasks (project_id, title, due, budget) SELECT id, CASE WHEN id IN (SELECT project_id FROM members) THEN 'busy' ELSE 'busy secret' END, current_date + 1, 7300
				FROM projects WHERE id = 1 OR id IN (SELECT project_id FROM members)`)
		}
		return nil
	})
	if bob.count("Zephyr")+bob.count("Raise sail") > 0 {
		t.Error("Bob has had a project before he joined it")
	}
	g.sql("join.sql")
	bob.awaitOutput("Bob has both projects", func(output string) bool {
		return strings.Contains(output, "Projects: Apollo,Zephyr; Open: Order fuel,Pack lunch,busy;")
	})
	g.sql("leave.sql")
	ann.awaitOutput("more is written", func(output string) bool { return strings.Contains(output, "busy secret") })
	stopWriting()
	g.psql("DELETE FROM tasks WHERE title LIKE 'busy%'")
	bob.sees("Zephyr", "", "Welcome", "")
	tell("bob", "choose:Zephyr")
	bob.sees("Zephyr", "Raise sail", "Welcome", "")
	ann.sees("Apollo,Zephyr", "Order fuel $7100,Pack lunch,Change the locks", "Audit soon", "Order fuel,Change the locks")
	if sockets := ann.count("101 Switching"); sockets != ann.countLoads() || ann.count("text/event-stream") > 0 {
		t.Errorf("%d loads of a page have made %d sockets", ann.countLoads(), sockets)
	}

	const snapshotRow = `"op":"snapshot"`
	snapshots := ann.count(snapshotRow) + bob.count(snapshotRow)
	must(t, server.End(syscall.SIGTERM))
	g.psql("UPDATE tasks SET done = true WHERE title = 'Order fuel'; UPDATE tasks SET due = current_date + 3 WHERE project_id = 2; UPDATE notices SET read_at = now()")
	g.serve("serve.sh")
	bob.sees("Zephyr", "Raise sail", "", "Raise sail")
	ann.sees("Apollo,Zephyr", "Pack lunch,Change the locks", "", "Raise sail,Change the locks")
	loads := ann.countLoads()
	tell("ann", "reload")
	ann.awaitOutput("the page is loaded again", func(string) bool { return ann.countLoads() > loads })
	ann.sees("Apollo,Zephyr", "Pack lunch,Change the locks", "", "Raise sail,Change the locks")
	if again := ann.count(snapshotRow) + bob.count(snapshotRow) - snapshots; again > 0 {
		t.Errorf("after a restart and a reload, %d rows came in snapshots", again)
	}

	for _, word := range []string{"budget", "secret", "Change the locks", "Audit soon"} {
		if ann.count(word) == 0 || bob.count(word) > 0 {
			t.Errorf("Ann has had %q %d times, and Bob %d", word, ann.count(word), bob.count(word))
		}
	}
}

func (u *user) countLoads() int { return strings.Count("\n"+u.browser.Output(), "\nloaded\n") }
