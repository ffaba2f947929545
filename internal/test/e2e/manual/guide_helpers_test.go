package manual_test

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var (
	createdDatabase = regexp.MustCompile(`(?m)^createdb (\w+)$`)
	lastLine        = regexp.MustCompile(`.*\n$`)
	trailingSpaces  = regexp.MustCompile(`(?m) +$`)
)

// guide does what a reader of a page in docs/guides does, with the page's own blocks.
// Only the ports and the path of the clone differ.
type guide struct {
	server        *pgtemp.Server
	t             *testing.T
	blocks        map[string]string
	used          map[string]bool
	folder        string
	env           []string
	address, site string
}

// followGuide runs a guide's setup.sh. The test fails if it ends without having used every block of the page.
func followGuide(t *testing.T, name string, programs ...string) *guide {
	for _, program := range append(programs, "psql", "createdb", "openssl") {
		harness.NeedProgram(t, program)
	}
	page := "guides/" + name + ".md"
	g := &guide{t: t, blocks: harness.ExampleFiles(harness.ManualPages(t)[page]), used: map[string]bool{}, folder: t.TempDir(), address: harness.FreeAddress(t), site: harness.FreeAddress(t)}
	if blocks := len(harness.FencedBlock.FindAllString(harness.ManualPages(t)[page], -1)); blocks != len(g.blocks) {
		t.Fatalf("%s has %d blocks, but %d names for them", page, blocks, len(g.blocks))
	}
	t.Cleanup(func() {
		for block := range g.blocks {
			if !g.used[block] && !t.Failed() && !t.Skipped() {
				t.Errorf("the test has not used %s of %s", block, page)
			}
		}
	})

	g.server = pgtest.Shared(t)
	if pgtest.CapturesWAL() {
		g.server = pgtest.Own(t)
	}
	postgres := g.server.URL("postgres")
	parts, err := url.Parse(postgres)
	must(t, err)
	password, _ := parts.User.Password()
	g.env = append(harness.Pgfeed(t).Env,
		"PATH="+filepath.Dir(harness.Pgfeed(t).Path)+":"+os.Getenv("PATH"), "PSQLRC="+os.DevNull,
		"PGHOST="+parts.Hostname(), "PGPORT="+parts.Port(), "PGUSER="+parts.User.Username(), "PGPASSWORD="+password,
		"PGFEED_LISTEN="+g.address, "PGFEED_METRICS_LISTEN=127.0.0.1:0",
		// A program without debugging information links in half the time.
		"GOFLAGS="+os.Getenv("GOFLAGS")+" -ldflags=-s",
		"npm_config_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false")

	// The page fixes the names of its databases, so an earlier run of this test may have left them.
	setup, admin := g.block("setup.sh"), pgtest.Open(t, postgres)
	for _, match := range createdDatabase.FindAllStringSubmatch(setup, -1) {
		admin.Do("DROP DATABASE IF EXISTS " + match[1] + " WITH (FORCE)")
	}
	g.write("env.sh", "")
	g.shell(setup)
	if first := createdDatabase.FindStringSubmatch(setup); first != nil && pgtest.CapturesWAL() {
		harness.MustRun(t, "migrate", "--source", "table", "--capture", "wal", "--database-url", g.server.URL(first[1]))
	}
	g.folder = filepath.Join(g.folder, name)
	return g
}

// edited replaces parts of a block, each of which must be there.
func edited(t *testing.T, text string, oldAndNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldAndNew); i += 2 {
		if !strings.Contains(text, oldAndNew[i]) {
			t.Fatalf("%q is not in:\n%s", oldAndNew[i], text)
		}
	}
	return strings.NewReplacer(oldAndNew...).Replace(text)
}

func (g *guide) block(name string, oldAndNew ...string) string {
	g.t.Helper()
	text, exists := g.blocks[name]
	if !exists {
		g.t.Fatalf("the page has no block %s", name)
	}
	g.used[name] = true
	_, port, _ := strings.Cut(g.site, ":")
	local := strings.NewReplacer("127.0.0.1:8080", g.address, "127.0.0.1:3000", g.site, "listen(3000", "listen("+port,
		"/path/to/pgfeed", "'"+pgtest.Root()+"'")
	return edited(g.t, local.Replace(text), oldAndNew...)
}

func (g *guide) read(file string) string {
	text, err := os.ReadFile(filepath.Join(g.folder, file))
	must(g.t, err)
	return string(text)
}

func (g *guide) write(file, text string) {
	must(g.t, os.WriteFile(filepath.Join(g.folder, file), []byte(text), 0o600))
}

func (g *guide) save(name string, oldAndNew ...string) {
	g.t.Helper()
	g.write(name, g.block(name, oldAndNew...))
}

// terminal is a new shell in the guide's folder, with the guide's settings.
func (g *guide) terminal(script string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), "sh", "-ec", ". ./env.sh\n"+script)
	command.Dir, command.Env = g.folder, g.env
	return command
}

func (g *guide) shell(script string) (output string) {
	g.t.Helper()
	return harness.RunIn(g.t, g.terminal(script), g.folder)
}

func (g *guide) run(name string) (output string) {
	g.t.Helper()
	return g.shell(g.block(name))
}

// psql runs statements in the guide's database, and returns the bare rows.
func (g *guide) psql(statements string) (output string) {
	g.t.Helper()
	return g.shell("psql -Atq -v ON_ERROR_STOP=1 <<'END'\n" + statements + "\nEND")
}

func (g *guide) sql(name string) {
	g.t.Helper()
	g.psql(g.block(name))
}

// start leaves a block running. Its last command takes the shell's place, so that a signal reaches it.
func (g *guide) start(name string, oldAndNew ...string) *launch.Process {
	g.t.Helper()
	process := harness.InOwnGroup(g.t, g.terminal(lastLine.ReplaceAllString(g.block(name, oldAndNew...), "exec $0")))
	g.t.Cleanup(func() {
		if g.t.Failed() {
			g.t.Logf("%s printed:\n%.4000s", name, process.Output())
		}
	})
	return process
}

// serve starts a block that ends with a server, and waits until that is ready.
func (g *guide) serve(name string, oldAndNew ...string) *launch.Process {
	g.t.Helper()
	server := g.start(name, oldAndNew...)
	must(g.t, server.AwaitHTTP(g.t.Context(), "http://"+g.address+"/readyz"))
	return server
}

// awaitSite waits until the reader's own backend answers, with whatever status.
func (g *guide) awaitSite(backend *launch.Process) *launch.Process {
	g.t.Helper()
	eventually(g.t, "the backend listens", func() bool {
		_, _, err := launch.Get(g.t.Context(), "http://"+g.site)
		return err == nil
	})
	return backend
}

// shows waits until some output is exactly the wanted text, apart from spaces at the ends of lines.
func (g *guide) shows(want string, output func() string) {
	g.t.Helper()
	var got string
	defer func() {
		if g.t.Failed() {
			g.t.Logf("the last output was:\n%.4000s", got)
		}
	}()
	eventually(g.t, "the output is:\n"+want, func() bool {
		got = trailingSpaces.ReplaceAllString(output(), "")
		return strings.TrimRight(got, "\n") == strings.TrimRight(want, "\n")
	})
}

// prints repeats one block until it prints another.
func (g *guide) prints(command, output string) {
	g.t.Helper()
	g.shows(g.block(output), func() string { return g.run(command) })
}

func (g *guide) awaitText(process *launch.Process, text string) {
	g.t.Helper()
	eventually(g.t, "it prints "+text, func() bool { return strings.Contains(process.Output(), text) })
}

// interrupt presses Ctrl-C. Most of the guides' programs die of the signal, so their status says nothing.
func interrupt(process *launch.Process) { _ = process.End(syscall.SIGINT) }

// linesMatching returns the lines of a process's output that match a pattern.
func linesMatching(process *launch.Process, pattern string) func() string {
	line := regexp.MustCompile(`(?m)^(?:` + pattern + `).*\n`)
	return func() string { return strings.Join(line.FindAllString(process.Output(), -1), "") }
}
