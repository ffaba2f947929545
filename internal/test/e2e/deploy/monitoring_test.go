package deploy_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	command := exec.CommandContext(pgtest.Context(t), harness.NeedProgram(t, "promtool"), args...)
	command.Dir = filepath.Join(pgtest.Root(), "deploy", "prometheus")
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

// dashboardExpressions has Grafana's variables filled in.
func dashboardExpressions(t *testing.T) (expressions []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(harness.RepositoryFile(t, "deploy/grafana/pgfeed.json", "$__rate_interval", "1m", "$name", "wax")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expressions = append(expressions, target.Expr)
		}
	}
	if expressions == nil {
		t.Fatal("the dashboard has no expressions")
	}
	return expressions
}

func TestPromtoolAcceptsTheAlerts(t *testing.T) {
	t.Parallel()
	promtool(t, "check", "rules", "alerts.yml")
	promtool(t, "check", "config", "prometheus.yml")
	promtool(t, "test", "rules", "alerts_test.yml")
}

func TestEveryAlertIsTested(t *testing.T) {
	t.Parallel()
	alerts := harness.Captures(t, `- alert: (\w+)`, harness.RepositoryFile(t, harness.AlertsFile))
	if tested := slices.Compact(harness.Captures(t, `- alertname: (\w+)`, harness.RepositoryFile(t, "deploy/prometheus/alerts_test.yml"))); !slices.Equal(tested, alerts) {
		t.Errorf("the tests have %v, want %v", tested, alerts)
	}
}

func TestDashboardExpressionsParse(t *testing.T) {
	t.Parallel()
	var rules []object
	for i, expression := range dashboardExpressions(t) {
		rules = append(rules, object{"record": fmt.Sprint("expression_", i), "expr": expression})
	}
	// JSON is also YAML.
	file, err := json.Marshal(object{"groups": []object{{"name": "dashboard", "rules": rules}}})
	must(t, err)
	promtool(t, "check", "rules", harness.SaveIn(t, t.TempDir(), "dashboard.yml", string(file)))
}

func TestAlertsAndDashboardNameOnlySeriesThatExist(t *testing.T) {
	t.Parallel()
	// A table with a queue, its forwarder and IOTA have every metric between them.
	s := harness.NewJobsFromWAL(t).Serve()
	s.Manage(201, "PUT", "/work", "")
	hook := harness.NewWebhook(t)
	hook.Set(harness.Answering(204))
	f := hook.ForwardFrom(s, "work")
	eventually(t, "the forwarder has its metrics", func() bool { return f.Metric("queue_up") == 1 })
	var page strings.Builder
	for _, address := range []string{s.MetricsAddress, f.MetricsAddress, harness.NewStakingChain(t).Serve().MetricsAddress} {
		_, metrics, err := launch.Get(t.Context(), "http://"+address+"/metrics")
		must(t, err)
		page.WriteString(metrics)
	}

	expressions := strings.Join(append(dashboardExpressions(t), harness.Captures(t, `expr: (.+)`, harness.RepositoryFile(t, harness.AlertsFile))...), "\n")
	jobs := harness.Captures(t, `job_name: (.+)`, harness.RepositoryFile(t, "deploy/prometheus/prometheus.yml"))
	for _, job := range harness.Captures(t, `job="(.*?)"`, expressions) {
		if !slices.Contains(jobs, job) {
			t.Errorf("nothing is scraped as the job %s", job)
		}
	}
	// Prometheus adds the job itself, and a forwarder's name. The servers here have other names.
	expressions = regexp.MustCompile(`\b(job|name)=".*?",?`).ReplaceAllString(expressions, "")
	for _, selector := range harness.Captures(t, `\b((?:pgfeed|process|go)_\w+(?:\{.*?\})?)`, expressions) {
		name, label, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "{")
		if !regexp.MustCompile(`(?m)^` + name + `\b.*` + regexp.QuoteMeta(label)).MatchString(page.String()) {
			t.Errorf("nothing has the series %s", selector)
		}
	}
}
