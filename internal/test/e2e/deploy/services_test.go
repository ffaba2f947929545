package deploy_test

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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
	unitFile           = "deploy/systemd/pgfeed@.service"
	forwarderUnitFile  = "deploy/systemd/pgfeed-forward@.service"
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
		"Dockerfile": slices.Concat(ofServer, ofForwarder), composeFile: ofServer, composeForwardFile: ofForwarder,
		"deploy/systemd/wax.env": ofServer, "deploy/systemd/iota.env": ofServer, "deploy/systemd/shop.env": ofServer,
		"deploy/systemd/token.conf": ofServer, "deploy/systemd/queue-token.conf": ofServer, "deploy/systemd/jwt-secret.conf": ofServer,
		"deploy/systemd/hooks.env": ofForwarder, "deploy/systemd/webhook-secret.conf": ofForwarder,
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
	command := harness.Pgfeed(t, execForm(t, harness.Captures(t, `command: (.+)`, text)[0])...)
	for _, setting := range harness.Captures(t, `(?m)^ +(PG\w+: .+)$`, text) {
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
	runAtEveryUp(t, "track", compose)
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
	for _, list := range harness.Captures(t, `(?m)^ +ports:(.*)$`, harness.RepositoryFile(t, composeFile)+harness.RepositoryFile(t, composeForwardFile)) {
		for _, port := range execForm(t, list) {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s is open to the network", port)
			}
		}
	}
}

// commandOfUnit does what systemd would for an instance. Each secret that the unit does not load itself brings the drop-in of its name.
func commandOfUnit(t *testing.T, file, instance string, secrets map[string]string, settingsChanges ...string) *exec.Cmd {
	credentials, unit := t.TempDir(), harness.RepositoryFile(t, file)
	for name := range secrets {
		if !strings.Contains(unit, "LoadCredential="+name+":") {
			unit += harness.RepositoryFile(t, "deploy/systemd/"+name+".conf")
		}
	}
	unit = strings.NewReplacer("%i", instance, "%d", credentials).Replace(unit)
	for _, name := range harness.Captures(t, `(?m)^LoadCredential=([\w-]+):`, unit) {
		harness.SaveIn(t, credentials, name, secrets[name]+"\n")
	}
	settings := harness.RepositoryFile(t, "deploy/systemd/"+harness.Captures(t, `(?m)^EnvironmentFile=/etc/pgfeed/(?:\w+/)?(.+)$`, unit)[0], settingsChanges...)
	line := os.Expand(harness.Captures(t, `(?m)^ExecStart=\S+ (.+)$`, unit)[0], func(variable string) string {
		return harness.Captures(t, `(?m)^`+variable+`=(.+)$`, settings)[0]
	})
	command := harness.Pgfeed(t, strings.Fields(line)...)
	command.Env = slices.Concat(command.Env, harness.Captures(t, `(?m)^Environment=(.+)$`, unit), harness.Captures(t, `(?m)^(\w+=.+)$`, settings))
	return command
}

func TestUnitServesWithItsCredentials(t *testing.T) {
	t.Parallel()
	wax := harness.NewChain(t)
	wax.Pay(1)
	harness.MustRun(t, "migrate", "--source", "memento", "--database-url", wax.DB.URL)
	staking := harness.NewStakingChain(t)
	harness.MustRun(t, "migrate", "--source", "iota", "--database-url", staking.DB.URL)

	for instance, db := range map[string]*pgtest.Database{"wax": wax.DB, "iota": staking.DB} {
		s := serveAsShipped(t, commandOfUnit(t, unitFile, instance, map[string]string{"database-url": db.URL, "token": "reads", "queue-token": "works"}))
		for path, want := range map[string]int{"/status": 401, "/status?access_token=reads": 200, "/_queue?access_token=works": 200} {
			if status, body := s.Get("/" + instance + path); status != want {
				t.Errorf("/%s%s got %d %s", instance, path, status, body)
			}
		}
		files, err := strconv.ParseFloat(harness.Captures(t, `(?m)^LimitNOFILE=(\d+)$`, harness.RepositoryFile(t, unitFile))[0], 64)
		must(t, err)
		if places := s.Metric("pgfeed_places_limit"); files < 2*places {
			t.Errorf("%v files leave too few to spare beside %v subscribers", files, places)
		}
	}
}

func TestTablesAreServedByTheUnitThroughNginx(t *testing.T) {
	t.Parallel()
	const secret = "a secret that has thirty-two bytes or more"
	j := harness.NewJobs(t)
	j.Add(2)
	s := serveAsShipped(t, commandOfUnit(t, unitFile, "shop", map[string]string{"database-url": j.DB.URL, "jwt-secret": secret, "queue-token": "works"}))
	n := launchNginx(t, harness.FreeAddress(t), harness.FreeAddress(t), s.Address)
	must(t, n.AwaitHTTP(t.Context(), "http://"+n.plain+"/shop/readyz"))

	token := strings.TrimSpace(harness.MustRun(t, "token", "tables=jobs&where.id=2", "--jwt-secret", secret))
	rows := harness.MustRun(t, "tail", "--token", token, n.plain+"/shop/stream?from=snapshot&end_at=now")
	if strings.Count(rows, `"op":"snapshot"`) != 1 {
		t.Errorf("a token for one row got:\n%s", rows)
	}
	queue := n.plain + "/shop/_queue/hooks"
	harness.MustRun(t, "queue", "create", "--token", "works", queue)
	if status := harness.MustRun(t, "queue", "update", "--token", "works", queue+"?group_by=key"); !strings.Contains(status, `"group_by":"key"`) {
		t.Errorf("the changed queue is %s", status)
	}
	if status, body := n.before(s).Get("/shop/console/client/index.js"); status != http.StatusOK {
		t.Errorf("the JavaScript client got %d %s", status, body)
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
