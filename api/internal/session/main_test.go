package session_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

// rule runs a subtest on a chain of its own.
func rule(t *testing.T, name string, test func(*testing.T, *harness.MementoChain)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, harness.NewChain(t))
	})
}
