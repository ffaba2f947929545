package commands_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestSelectOnlyRoleIsServedByPolling(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	writer, err := sim.New(t.Context(), db.Pool)
	must(t, err)
	c := &harness.MementoChain{Writer: writer, T: t, DB: db}
	c.Pay(12)
	s := harness.Serve(t, "memento", db.As("SELECT ON sync, transactions, receipts, event_log").URL, "--poll-interval", "20ms", "--log-format", "json")
	client := harness.Follow(s, harness.DialWebSocket, "from=oldest&access_token=not-for-logs").AwaitEntries(c.From(0))
	c.ForkAt(1010)
	c.Pay(3)
	client.AwaitEntries(c.From(0))

	if status := s.Status(); status.Wake != "poll" || status.Head != 1012 || status.Final != 1004 || status.Oldest != 1000 {
		t.Errorf("the status is %+v", status)
	}
	if log := s.Output(); strings.Count(log, "pgfeed migrate") != 1 || strings.Contains(log, "not-for-logs") {
		t.Errorf("the log should say once why it polls, and keep secrets:\n%s", log)
	}

	harness.MustRun(t, "migrate", "--source", "memento", "--database-url", db.URL)
	s.Restart(syscall.SIGTERM)
	if s.Status().Wake != "notify" {
		t.Error("after the migration it still polls")
	}
	harness.MustRun(t, "migrate", "--source", "memento", "--database-url", db.URL, "--down")
	harness.MustFail(t, "pgfeed migrate", "serve", "--source", "memento", "--database-url", db.URL, "--wake", "notify",
		"--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")
}

func TestBadCommandLinesNameTheirCause(t *testing.T) {
	t.Parallel()
	empty, closed := pgtest.New(t).URL, "postgres://user:not-for-logs@"+harness.FreeAddress(t)+"/db"
	for mentions, args := range map[string][]string{
		"--source":               {"--source", "mysql"},
		"--buffer":               {"--buffer", "lots"},
		"--max-subscribers":      {"--max-subscribers", "0"},
		"--poll-interval":        {"--poll-interval", "250"},
		"cannot reach":           {"--database-url", closed},
		"percent-encoded":        {"--database-url", "postgres://user:not-for-logs%@127.0.0.1:port/db"},
		"not a Memento database": nil,
	} {
		output := harness.MustFail(t, mentions, append([]string{"serve", "--source", "memento", "--database-url", empty, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}, args...)...)
		if strings.Contains(output, "not-for-logs") {
			t.Errorf("the password is in %q", output)
		}
	}
}

func TestSettingsComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	s, config := &harness.Server{T: t, Address: harness.FreeAddress(t), MetricsAddress: harness.FreeAddress(t)}, c.DB.Config().ConnConfig
	command := harness.Pgfeed(t, "serve")
	command.Env = append(command.Env, "PGFEED_SOURCE=memento", "PGFEED_BUFFER=4MiB",
		"PGFEED_LISTEN="+s.Address, "PGFEED_METRICS_LISTEN="+s.MetricsAddress,
		"PGHOST="+config.Host, fmt.Sprint("PGPORT=", config.Port), "PGUSER="+config.User, "PGPASSWORD="+config.Password, "PGDATABASE="+config.Database)
	must(t, harness.Background(t, command).AwaitHTTP(t.Context(), "http://"+s.Address+"/memento/readyz"))

	s.AwaitMetric(4<<20, "pgfeed_buffer_limit_bytes", `name="memento"`)
	for path, want := range map[string]int{"/healthz": 200, "/memento/healthz": 200, "/metrics": 404, "/wax/stream": 404} {
		if status, body := s.Get(path); status != want {
			t.Errorf("%s got %d %s", path, status, body)
		}
	}
}

func TestSubscribersSitOutADatabaseRestart(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Own(t)
	c := harness.NewChainIn(t, pgtest.NewIn(t, postgres))
	c.Pay(3)
	s := c.Serve()
	client := harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitEntries(c.From(0))

	postgres.Crash()
	if status, _ := s.Get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("without a database, readyz is %d", status)
	}
	if m := s.Socket("/stream?from=now").Expect("error"); m.Code != "unavailable" || !m.Retry || strings.Contains(m.Message, "127.0.0.1") {
		t.Errorf("a newcomer got %+v", m)
	}
	must(t, postgres.Resume(t.Context()))
	c.DB.Reset()
	c.Pay(3)
	if client.AwaitEntries(c.From(0)).Connects.Load() != 1 {
		t.Error("the subscriber lost its connection")
	}
	must(t, s.AwaitHTTP(t.Context(), "http://"+s.Address+"/readyz"))
	s.AwaitMetric(1, "pgfeed_listener_reconnects_total")
}

// What each demo must print before it is stopped.
var demoOutput = map[string][]string{
	"memento": {"eosio.token:transfer", "\nfork "},
	"iota":    {"\ntransaction ", "::book::Placed"},
	"table":   {" insert ", " update ", " delete "},
}

func TestDemoShowsEventsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	pgtest.Shared(t)
	for source, texts := range demoOutput {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			scratch, err := os.MkdirTemp("", "pgfeed-demo-") //nolint:usetesting // Postgres may run as a user who cannot enter the test's folder.
			must(t, err)
			defer os.RemoveAll(scratch)
			must(t, os.Chmod(scratch, 0o755))
			command := harness.Pgfeed(t, "demo", "--source", source, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")
			command.Env = append(command.Env, "TMPDIR="+scratch)
			// The demo would fail if it used these, which stand for a real deployment's.
			elsewhere := "postgres://" + harness.FreeAddress(t) + "/real"
			command.Env = append(command.Env, "PGFEED_STATE_URL="+elsewhere, "PGFEED_HISTORY_URL="+elsewhere)
			demo := harness.Background(t, command)
			for _, text := range texts {
				eventually(t, "the demo prints "+text, func() bool { return strings.Contains(demo.Output(), text) })
			}

			urls := regexp.MustCompile(`curl .*(http://[^\s']+)`).FindAllStringSubmatch(demo.Output(), -1)
			if len(urls) == 0 {
				t.Errorf("no URL in:\n%s", demo.Output())
			}
			for _, url := range urls {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodHead, url[1], nil)
				must(t, err)
				if status, _, err := launch.Do(request); err != nil || status != http.StatusOK {
					t.Errorf("%s got %d, %v", url, status, err)
				}
			}

			pidFiles, _ := filepath.Glob(filepath.Join(scratch, "*", "data", "postmaster.pid"))
			pidFile, err := os.ReadFile(pidFiles[0])
			must(t, err)
			pid, err := strconv.Atoi(strings.Fields(string(pidFile))[0])
			must(t, err)
			must(t, demo.End(os.Interrupt))
			postgres, _ := os.FindProcess(pid)
			if left, _ := os.ReadDir(scratch); len(left) > 0 || postgres.Signal(syscall.Signal(0)) == nil {
				t.Errorf("Postgres or its files are left: %v", left)
			}
		})
	}
}
