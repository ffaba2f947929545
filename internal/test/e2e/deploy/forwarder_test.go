package deploy_test

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// forwardAsShipped runs a forwarder that a deployment file gives, until a webhook has taken some signed items.
func forwardAsShipped(t *testing.T, command *exec.Cmd, hook *harness.Webhook, items int) {
	t.Helper()
	hook.Set(harness.Answering(204))
	f := &harness.Forwarder{T: t, MetricsAddress: harness.FreeAddress(t)}
	command.Env = append(command.Env, "PGFEED_FORWARD_METRICS_LISTEN="+f.MetricsAddress)
	f.Process = harness.Background(t, command)
	must(t, f.AwaitHTTP(t.Context(), "http://"+f.MetricsAddress+"/metrics"))
	hook.AwaitTaken(items)
	eventually(t, "its metrics show the items", func() bool { return f.Metric("delivered_total") >= float64(items) })
	must(t, f.End(syscall.SIGTERM))
}

func TestComposeCommandsForwardToAWebhook(t *testing.T) {
	t.Parallel()
	db, hook := pgtest.New(t), harness.NewWebhook(t)
	compose := composeOn(t, db)
	forward := harness.RepositoryFile(t, composeForwardFile,
		"${PGFEED_QUEUE_TOKEN:?set it in .env}", "works",
		"${WEBHOOK_URL:?set it in .env}", hook.URL(),
		"${WEBHOOK_SECRET:?set it in .env}", harness.WebhookSecret)
	runAtEveryUp(t, "track", compose, forward)
	s := serveAsShipped(t, commandOfService(t, "pgfeed", compose, forward))

	inNetwork := "pgfeed" + harness.Captures(t, `PGFEED_LISTEN=(:\d+)`, harness.RepositoryFile(t, "Dockerfile"))[0]
	if !strings.Contains(forward, inNetwork) {
		t.Fatalf("the queue is not at %s", inNetwork)
	}
	forward = strings.ReplaceAll(forward, inNetwork, s.Address)
	runAtEveryUp(t, "queue", compose, forward)
	db.Do("INSERT INTO notes (body) VALUES ('Hello')")
	forwardAsShipped(t, commandOfService(t, "forward", compose, forward), hook, 2)
}

func TestPrometheusScrapesThePortsOfTheImage(t *testing.T) {
	t.Parallel()
	for _, service := range []struct{ name, variable, targets string }{
		{"pgfeed", "PGFEED_METRICS_LISTEN", "deploy/prometheus/prometheus.yml"},
		{"forward", "PGFEED_FORWARD_METRICS_LISTEN", "deploy/compose/forwarders.yml"},
	} {
		want := service.name + harness.Captures(t, service.variable+`=(:\d+)`, harness.RepositoryFile(t, "Dockerfile"))[0]
		if got := harness.Captures(t, `targets: \["(.+)"\]`, harness.RepositoryFile(t, service.targets))[0]; got != want {
			t.Errorf("%s scrapes %s, want %s", service.targets, got, want)
		}
	}
}

func TestUnitForwardsWithItsCredentials(t *testing.T) {
	t.Parallel()
	j, hook := harness.NewJobs(t), harness.NewWebhook(t)
	s := serveAsShipped(t, commandOfUnit(t, unitFile, "shop", map[string]string{"database-url": j.DB.URL, "token": "reads", "queue-token": "works"}))
	harness.MustRun(t, "queue", "create", "--token", "works", s.Address+"/shop/_queue/hooks")
	j.Add(3)

	command := commandOfUnit(t, forwarderUnitFile, "hooks",
		map[string]string{"destination": hook.URL(), "queue-token": "works", "webhook-secret": harness.WebhookSecret},
		harness.Captures(t, `PGFEED_LISTEN=(.+)`, harness.RepositoryFile(t, "deploy/systemd/shop.env"))[0], s.Address)
	if shown := strings.Join(command.Args, " "); strings.Contains(shown, "hush") || strings.Contains(shown, "works") {
		t.Errorf("the process list would show a secret: %s", shown)
	}
	forwardAsShipped(t, command, hook, 3)
}

func TestExampleInstancesShareNoPort(t *testing.T) {
	t.Parallel()
	users := map[string]string{}
	for _, instance := range []string{"wax", "iota", "shop", "hooks"} {
		for _, address := range harness.Captures(t, `LISTEN=(.+)`, harness.RepositoryFile(t, "deploy/systemd/"+instance+".env")) {
			if other, taken := users[address]; taken {
				t.Errorf("%s and %s both listen on %s", other, instance, address)
			}
			users[address] = instance
		}
	}
}
