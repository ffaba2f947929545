package forward_test

import (
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var (
	must       = pgtest.Must
	eventually = pgtest.Eventually
)
