package queues_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.MainWith(m, 14) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

// rule runs a subtest on a server of its own.
func rule(t *testing.T, name string, test func(*testing.T, *harness.Jobs, *harness.Server)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		j := harness.NewJobs(t)
		test(t, j, j.ServeInProcess(harness.Options{}))
	})
}

// ruleOfEachTransport runs a rule over a WebSocket, and over a data channel.
func ruleOfEachTransport(t *testing.T, name string, test func(t *testing.T, j *harness.Jobs, s *harness.Server, watch func(string) *harness.Worker)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for transport, watch := range harness.WatchTransports {
			rule(t, transport, func(t *testing.T, j *harness.Jobs, s *harness.Server) {
				test(t, j, s, func(queue string) *harness.Worker { return watch(s, queue) })
			})
		}
	})
}
