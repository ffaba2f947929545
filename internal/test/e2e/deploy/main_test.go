// Package deploy_test runs the shipped deployment files.
package deploy_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

type object = map[string]any
