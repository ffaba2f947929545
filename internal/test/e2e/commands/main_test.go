// Package commands_test checks the command line, with its flags, secrets and signals.
package commands_test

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
