package forward_test

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/forward"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

// withRealQueue runs a subtest on a server and a Postgres, where the other tests have a fake queue.
func withRealQueue(t *testing.T, name string, test func(*testing.T, *harness.Jobs, *harness.Server)) {
	for _, way := range []string{"/remote", "/inside"} {
		t.Run(name+way, func(t *testing.T) {
			t.Parallel()
			j := harness.NewJobs(t)
			test(t, j, j.ServeInProcess(harness.Options{}))
		})
	}
}

// limits that are zero take the command's defaults.
type limits struct {
	timeout     time.Duration
	concurrency int
}

func startForwarder(s *harness.Server, queue, url string, given limits) *harness.Forwarder {
	t, log, registry := s.T, new(harness.Log), prometheus.NewRegistry()
	settings := destination.Settings{Concurrency: given.concurrency}
	if strings.HasPrefix(url, "http") {
		settings.Secrets = []string{harness.WebhookSecret}
	}
	to, err := forward.Open(url, settings)
	must(t, err)
	t.Cleanup(to.Close)
	var from forward.Queue = forward.Remote{URL: s.Base() + "/_queue/" + queue, Client: harness.QueueClient}
	if strings.HasSuffix(t.Name(), "/inside") {
		from = forward.Inside{Store: s.Store, Name: queue}
	}
	f := &harness.Forwarder{T: t, MetricsAddress: harness.ServeMetrics(t, registry), Log: log.String}
	t.Cleanup(f.CheckLog)
	pgtest.Run(t, func(ctx context.Context) error {
		return forward.Run(ctx, from, to, forward.Options{
			Timeout: cmp.Or(given.timeout, 15*time.Second),
			Logger:  slog.New(slog.NewTextHandler(log, nil)), Metrics: registry,
		})
	})
	return f
}
