package manual_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestTroubleshootingHasEveryAlertAndErrorCode(t *testing.T) {
	t.Parallel()
	scripts, err := filepath.Glob(filepath.Join(pgtest.Root(), "api/client/js/src/*.js"))
	must(t, err)
	var javaScript strings.Builder
	for _, script := range scripts {
		javaScript.WriteString(harness.RepositoryFile(t, "api/client/js/src/"+filepath.Base(script)))
	}
	existing := slices.Concat(
		harness.Captures(t, `- alert: (\w+)`, harness.RepositoryFile(t, harness.AlertsFile)),
		harness.Captures(t, `\bCode\w+ +(?:Code )?= "(\w+)"`, harness.RepositoryFile(t, "reader/errors.go")),
		harness.Captures(t, `\bcode: "(\w+)"`, javaScript.String()))

	described := harness.Captures(t, "(?m)^\\| `(\\w+)` \\| \\w", harness.RepositoryFile(t, "docs/troubleshooting.md"))
	for _, name := range existing {
		if !slices.Contains(described, name) {
			t.Errorf("docs/troubleshooting.md does not say what to do about %s", name)
		}
	}
	for _, name := range described {
		if !slices.Contains(existing, name) {
			t.Errorf("docs/troubleshooting.md has %s, which is neither an alert nor an error code", name)
		}
	}
}
