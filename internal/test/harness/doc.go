// Package harness has what the tests of a whole server share: databases with their
// writers and models, the server as a process or in the test's own, and a client for each protocol.
package harness

import "github.com/pgfeed/pgfeed/internal/test/pgtest"

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)

type object = map[string]any
