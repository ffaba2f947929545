// Package streams_test checks each source's stream against its model, through restarts and upgrades.
package streams_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.MainWith(m, 3) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

type object = map[string]any
