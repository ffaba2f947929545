// Package layout_test holds the direction of the project's imports.
package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const module = "github.com/pgfeed/pgfeed/"

// layers are in the order of the architecture page. Source may import its own layer and those below. Tests may import anything.
var layers = []string{
	"internal/test", "cmd", "internal/sim", "api", "fanout", "internal/hub", "internal/rules", "listener", "reader/",
	"internal/driver", "internal/filter", "internal/params", "reader", "migrations", "internal/segment", "internal/lib",
}

// knowsSources are the packages that may import a source. The rest know only [driver.Source].
var knowsSources = []string{"cmd/", "internal/test/", "api/internal/graphql/schema/model"}

// layerOf returns -1 for a package that lies in none.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(folder string) bool {
		return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
	})
}

// isModel is true of what tests check pgfeed against, which therefore shares no code with it.
func isModel(path string) bool { return strings.HasPrefix(path, "internal/sim/") }

func isSource(path string) bool {
	return strings.HasPrefix(path, "reader/") && !strings.Contains(path, "/internal/")
}

func TestImportsRunOneWay(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = pgtest.Root()
	output, err := list.Output()
	pgtest.Must(t, err)

	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module)
		layer := layerOf(importer)
		if layer < 0 {
			t.Errorf("%s lies in none of the known folders", importer)
		}
		for _, path := range paths[1:] {
			imported, isOurs := strings.CutPrefix(path, module)
			if isOurs && (layerOf(imported) < layer || isModel(importer) && !isModel(imported)) {
				t.Errorf("%s imports %s", importer, imported)
			}
			mayKnow := slices.ContainsFunc(knowsSources, func(prefix string) bool { return strings.HasPrefix(importer, prefix) })
			if isOurs && isSource(imported) && !mayKnow {
				t.Errorf("%s imports the source %s", importer, imported)
			}
		}
	}
}
