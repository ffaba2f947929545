// Package queues_test checks queues and forwarders where signals, kills or the command line take part.
package queues_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.MainWith(m, 10) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)
