// Package manual_test runs the manual's guides and snippets, and holds what the last release promised.
package manual_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.MainWith(m, 3) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)
