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

// mayImport lists, for each folder, the others that its source may import. Tests may import anything.
var mayImport = map[string][]string{
	"cmd":           {"api", "fanout", "listener", "reader", "migrations", "internal/lib", "internal/sim"},
	"api":           {"fanout", "listener", "reader", "internal/lib"},
	"fanout":        {"listener", "reader", "migrations", "internal/lib"},
	"listener":      {"reader", "internal/lib"},
	"reader":        {"migrations", "internal/lib"},
	"migrations":    {"internal/lib"},
	"internal/lib":  {},
	"internal/sim":  {},
	"internal/test": {"api", "fanout", "listener", "reader", "migrations", "internal/lib", "internal/sim"},
}

// knowsSources are the packages that may import a source. The rest know only [reader.Source].
var knowsSources = []string{"cmd/", "internal/test/", "api/internal/graphql/schema/model"}

func folderOf(path string) string {
	for folder := range mayImport {
		if path == folder || strings.HasPrefix(path, folder+"/") {
			return folder
		}
	}
	return ""
}

func isSource(path string) bool {
	return strings.HasPrefix(path, "reader/") && !strings.HasPrefix(path, "reader/internal/")
}

func TestImportsRunOneWay(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = pgtest.Root()
	output, err := list.Output()
	pgtest.Must(t, err)

	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module)
		folder := folderOf(importer)
		if folder == "" {
			t.Errorf("%s lies in none of the known folders", importer)
		}
		for _, path := range paths[1:] {
			imported, isOurs := strings.CutPrefix(path, module)
			if isOurs && folderOf(imported) != folder && !slices.Contains(mayImport[folder], folderOf(imported)) {
				t.Errorf("%s imports %s", importer, imported)
			}
			mayKnow := slices.ContainsFunc(knowsSources, func(prefix string) bool { return strings.HasPrefix(importer, prefix) })
			if isOurs && isSource(imported) && !mayKnow {
				t.Errorf("%s imports the source %s", importer, imported)
			}
		}
	}
}
