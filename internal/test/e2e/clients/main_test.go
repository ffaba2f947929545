// Package clients_test checks the console, browsers and the JavaScript clients against the binary.
package clients_test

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
