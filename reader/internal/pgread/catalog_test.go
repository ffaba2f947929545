package pgread

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

// A statement that was prepared before its table was dropped can fail over the table's row type.
func TestMissingObjectsGetTheRemedy(t *testing.T) {
	db := pgtest.New(t)
	for _, sql := range []string{"TABLE gone", "SELECT gone", "SELECT gone.f()", "SELECT gone()", "SELECT NULL::gone"} {
		_, failure := db.Exec(t.Context(), sql)
		err := ChainRemedies("a chain's database").Explain(failure)
		if reader.Classify(err) != reader.Blocked || !strings.Contains(err.Error(), "check --source") {
			t.Errorf("%s gets %v", sql, err)
		}
	}
}
