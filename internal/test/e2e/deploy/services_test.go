package deploy_test

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	composeFile        = "deploy/compose/compose.yaml"
	composeForwardFile = "deploy/compose/forward.yaml"
	unitFile           = "deploy/systemd/pgfeed.service"
	// configPath is where every deployment has its file.
	configPath = "/etc/pgfeed/pgfeed.yaml"
)

// execForm reads a command that is written as a JSON array.
func execForm(t *testing.T, text string) (args []string) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &args))
	return args
}

// serveAsShipped runs a command that a deployment file gives, on ports of its own.
func serveAsShipped(t *testing.T, command *exec.Cmd) *harness.Server {
	t.Helper()
	s := &harness.Server{T: t, Address: harness.FreeAddress(t), MetricsAddress: harness.FreeAddress(t)}
	command.Env = append(command.Env, "PGFEED_LISTEN="+s.Address, "PGFEED_METRICS_LISTEN="+s.MetricsAddress)
	s.Process = harness.Background(t, command)
	must(t, s.AwaitHTTP(t.Context(), "http://"+s.Address+"/readyz"))
	return s
}

// A wrong flag stops the server, but a misspelt variable would pass in silence.
func TestDeploymentNamesOnlyVariablesThatExist(t *testing.T) {
	t.Parallel()
	ofServer := harness.Captures(t, `\$(PGFEED_\w+)`, harness.MustRun(t, "serve", "--help"))
	ofForwarder := harness.Captures(t, `\$(PGFEED_\w+)`, harness.MustRun(t, "queue", "forward", "--help"))
	for path, known := range map[string][]string{
		"Dockerfile": slices.Concat(ofServer, ofForwarder), composeFile: ofServer, composeForwardFile: ofServer,
	} {
		for _, variable := range harness.Captures(t, `(PGFEED_\w+)`, harness.RepositoryFile(t, path)) {
			if !slices.Contains(known, variable) {
				t.Errorf("%s names %s, which its command does not read", path, variable)
			}
		}
	}
}

// composeOn returns the Compose file with a database that has the sample table in place of its own.
func composeOn(t *testing.T, db *pgtest.Database) string {
	db.Do(harness.RepositoryFile(t, "deploy/compose/sample.sql"))
	config := db.Config().ConnConfig
	return harness.RepositoryFile(t, composeFile,
		"PGHOST: postgres", fmt.Sprintf("PGHOST: %s\n  PGPORT: %d", config.Host, config.Port),
		"PGDATABASE: postgres", "PGDATABASE: "+config.Database,
		"${POSTGRES_PASSWORD:?set it in .env}", config.Password,
		"${PGFEED_TOKEN:?set it in .env}", "from-dotenv")
}

// commandOfService does what Compose would for a service, which later files may add to.
func commandOfService(t *testing.T, service string, files ...string) *exec.Cmd {
	t.Helper()
	all := strings.Join(files, "\n")
	text := strings.Join(harness.Captures(t, `(?m)^  `+service+`:\n((?:    .*\n)+)`, all), "")
	if strings.Contains(text, "*database") {
		text += harness.Captures(t, `&database\n((?:  .*\n)+)`, all)[0]
	}
	// The last file's mount takes the place of the others.
	mounts := regexp.MustCompile(`"\./(.+):`+configPath).FindAllStringSubmatch(all, -1)
	text = strings.ReplaceAll(text, configPath, filepath.Join(pgtest.Root(), "deploy/compose", mounts[len(mounts)-1][1]))
	command := harness.Pgfeed(t, execForm(t, harness.Captures(t, `command: (.+)`, text)[0])...)
	for _, setting := range harness.Captures(t, `(?m)^ +([A-Z_]+: .+)$`, text) {
		command.Env = append(command.Env, strings.Replace(setting, ": ", "=", 1))
	}
	return command
}

// runAtEveryUp runs a service that Compose starts again at each "up".
func runAtEveryUp(t *testing.T, service string, files ...string) {
	t.Helper()
	for range 2 {
		if output, err := commandOfService(t, service, files...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", service, err, output)
		}
	}
}

func TestComposeCommandsGiveAStream(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	compose := composeOn(t, db)
	runAtEveryUp(t, "apply", compose)
	s := serveAsShipped(t, commandOfService(t, "pgfeed", compose))
	if status, _ := s.Get("/table/events"); status != http.StatusUnauthorized {
		t.Errorf("a client without the token got %d", status)
	}
	f := (&harness.Follower{T: t, Dial: harness.DialEvents, Bases: []string{s.Address + "/table"}, Request: harness.ParseQuery(t, "from=snapshot&access_token=from-dotenv")}).Start(0)
	f.AwaitLive()
	db.Do("INSERT INTO notes (body) VALUES ('Hello')")
	f.Await(func() error { return harness.ErrorUnless(len(f.Ledger.Rows) == 2, "it has the rows %v", f.Ledger.Rows) })
}

func TestComposePublishesOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	for _, list := range harness.Captures(t, `(?m)^ +ports:(.*)$`, harness.RepositoryFile(t, composeFile)) {
		for _, port := range execForm(t, list) {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s is open to the network", port)
			}
		}
	}
}

func TestComposeCommandsForwardToAWebhook(t *testing.T) {
	t.Parallel()
	db, hook := pgtest.New(t), harness.NewWebhook(t)
	hook.Set(harness.Answering(204))
	compose := composeOn(t, db)
	forward := harness.RepositoryFile(t, composeForwardFile,
		"${PGFEED_QUEUE_TOKEN:?set it in .env}", "works",
		"${WEBHOOK_URL:?set it in .env}", hook.URL(),
		"${WEBHOOK_SECRET:?set it in .env}", harness.WebhookSecret)
	runAtEveryUp(t, "apply", compose, forward)
	s := serveAsShipped(t, commandOfService(t, "pgfeed", compose, forward))
	db.Do("INSERT INTO notes (body) VALUES ('Hello')")
	hook.AwaitTaken(2)
	s.AwaitMetric(1, "pgfeed_forward_destination_up", `name="table"`, `queue="hooks"`)
}

func TestPrometheusScrapesThePortOfTheImage(t *testing.T) {
	t.Parallel()
	want := "pgfeed" + harness.Captures(t, `PGFEED_METRICS_LISTEN=(:\d+)`, harness.RepositoryFile(t, "Dockerfile"))[0]
	if got := harness.Captures(t, `targets: \["(.+)"\]`, harness.RepositoryFile(t, "deploy/prometheus/prometheus.yml"))[0]; got != want {
		t.Errorf("Prometheus scrapes %s, want %s", got, want)
	}
}

const ordersSQL = "CREATE TABLE orders (id int PRIMARY KEY)"

func TestUnitServesItsFileThroughNginx(t *testing.T) {
	t.Parallel()
	const secret = "a secret that has thirty-two bytes or more"
	wax, staking, shop, hook, folder := harness.NewChain(t), harness.NewStakingChain(t), pgtest.New(t), harness.NewWebhook(t), t.TempDir()
	wax.Pay(1)
	shop.Do(ordersSQL)
	hook.Set(harness.Answering(204))
	for name, text := range map[string]string{
		"wax.url": wax.DB.URL, "iota.url": staking.DB.URL, "shop.url": shop.URL,
		"queue.token": "works", "shop.jwt-secret": secret, "hooks.url": hook.URL(), "hooks.secret": harness.WebhookSecret,
	} {
		harness.SaveIn(t, folder, name, text+"\n")
	}
	file := harness.SaveIn(t, folder, "pgfeed.yaml", harness.RepositoryFile(t, "deploy/systemd/pgfeed.yaml"))
	harness.MustRun(t, "apply", "--config", file)
	unit := harness.RepositoryFile(t, unitFile, "--config "+configPath, "--config "+file)
	s := serveAsShipped(t, harness.Pgfeed(t, strings.Fields(harness.Captures(t, `(?m)^ExecStart=\S+ (.+)$`, unit)[0])...))
	n := startNginx(t, s.Address, s.Address)
	for _, feed := range []string{"iota", "shop"} {
		n.before(s).AwaitFeed(feed, http.StatusOK)
	}
	files, err := strconv.ParseFloat(harness.Captures(t, `(?m)^LimitNOFILE=(\d+)$`, unit)[0], 64)
	must(t, err)
	if places := s.Metric("pgfeed_places_limit"); files < 2*places {
		t.Errorf("%v files leave too few to spare beside %v subscribers", files, places)
	}

	shop.Do("INSERT INTO orders VALUES (1), (2)")
	hook.AwaitTaken(2)
	token := strings.TrimSpace(harness.MustRun(t, "token", "tables=orders&where.id=2", "--jwt-secret", secret))
	rows := harness.MustRun(t, "tail", "--token", token, n.plain+"/shop/stream?from=snapshot&end_at=now")
	if strings.Count(rows, `"op":"snapshot"`) != 1 {
		t.Errorf("a token for one row got:\n%s", rows)
	}
	if status := harness.MustRun(t, "queue", "update", "--token", "works", n.plain+"/shop/_queue/hooks?max_attempts=7"); !strings.Contains(status, `"max_attempts":7`) {
		t.Errorf("the changed queue is %s", status)
	}
	for _, path := range []string{"/shop/console/client/index.js", "/subscriptions?query={__typename}"} {
		if status, body := n.before(s).Get(path); status != http.StatusOK {
			t.Errorf("%s got %d %s", path, status, body)
		}
	}
	n.stopWithoutTrace(token)
}

func TestDockerfileCommandsWork(t *testing.T) {
	t.Parallel()
	dockerfile, binary := harness.RepositoryFile(t, "Dockerfile"), harness.Pgfeed(t).Path
	// Without cgo and with -trimpath, the build shares no cache with the tests'.
	if pgtest.Long() && runtime.GOOS == "linux" {
		binary = buildAsDockerWould(t, harness.Captures(t, `(?m)^RUN (.*go build.*)$`, dockerfile)[0])
	}
	start := exec.CommandContext(t.Context(), binary, execForm(t, harness.Captures(t, `(?m)^CMD (.+)$`, dockerfile)[0])...)
	start.Env = []string{"PGFEED_SOURCE=table", "PGFEED_PUBLIC=true", "PGFEED_DATABASE_URL=" + harness.NewJobs(t).DB.URL}
	s := serveAsShipped(t, start)

	check := exec.CommandContext(t.Context(), binary, execForm(t, harness.Captures(t, `(?m)^HEALTHCHECK .* CMD (.+)$`, dockerfile)[0])[1:]...)
	check.Env = []string{"PGFEED_LISTEN=" + strings.TrimPrefix(s.Address, "127.0.0.1")}
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func buildAsDockerWould(t *testing.T, line string) (binary string) {
	binary = filepath.Join(t.TempDir(), "pgfeed")
	build := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(line, "/out/pgfeed", `"$0"`, 1), binary)
	build.Dir = pgtest.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	file, err := elf.Open(binary)
	must(t, err)
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Fatal("the binary needs a dynamic loader, which the image lacks")
	}
	return binary
}
