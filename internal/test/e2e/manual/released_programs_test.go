package manual_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// releasedFolder has the Go blocks of the last release's pages. They are stored, since a clone may lack that commit.
var releasedFolder = filepath.Join(pgtest.Root(), ".ci", "released", "programs")

// withReleasedSnippets adds the last release's snippets that are no longer in the manual as they were.
func withReleasedSnippets(t *testing.T, snippets map[string][]harness.Snippet) map[string][]harness.Snippet {
	for source, released := range harness.SnippetsIn(t, harness.PagesIn(t, releasedFolder)) {
		for _, old := range released {
			if !slices.ContainsFunc(snippets[source], func(s harness.Snippet) bool { return s.Code == old.Code }) {
				old.Name = "released " + old.Name
				snippets[source] = append(snippets[source], old)
			}
		}
	}
	return snippets
}

// followGoGuide runs a test with a guide's Go program, and again with the last release's if that differs.
func followGoGuide(t *testing.T, name string, test func(*testing.T, *guide)) {
	t.Parallel()
	page := "guides/" + name + ".md"
	today, released := harness.ExampleFiles(harness.ManualPages(t)[page]), harness.ExampleFiles(harness.PagesIn(t, releasedFolder)[page])
	t.Run("today's program", func(t *testing.T) { test(t, followGuide(t, name)) })
	if maps.DeleteFunc(released, func(file, code string) bool { return today[file] == code }); len(released) > 0 {
		t.Run("the released program", func(t *testing.T) {
			g := followGuide(t, name)
			maps.Copy(g.blocks, released)
			test(t, g)
		})
	}
}

// A guide's program needs the rest of its guide. With PGFEED_TEST_RELEASE set, this first stores today's programs.
func TestReleasedProgramsStillHaveTheirGuides(t *testing.T) {
	today := harness.ManualPages(t)
	if os.Getenv("PGFEED_TEST_RELEASE") != "" {
		must(t, os.RemoveAll(releasedFolder))
		goBlock := regexp.MustCompile("(?s)<!-- [^\n]* -->\n```go\n.*?```\n")
		for page, text := range today {
			if blocks := goBlock.FindAllString(text, -1); blocks != nil {
				path := filepath.Join(releasedFolder, page)
				must(t, os.MkdirAll(filepath.Dir(path), 0o755))
				must(t, os.WriteFile(path, []byte(strings.Join(blocks, "\n")), 0o644))
			}
		}
	}
	for page, text := range harness.PagesIn(t, releasedFolder) {
		for file := range harness.ExampleFiles(text) {
			if harness.ExampleFiles(today[page])[file] == "" {
				t.Errorf("%s no longer has %s, so nothing runs the released one", page, file)
			}
		}
	}
}

func TestReleasedGoNamesAreKept(t *testing.T) {
	t.Parallel()
	program := harness.RepositoryFile(t, ".ci/released/names.go")
	harness.BuildInOwnModule(t, program)

	// Every page may have names with their package, and that of the library also has bare ones.
	const qualified = `(?:api|client|fanout|queue|migrations|reader|changelog|memento|indexer|iotaindexer)\.`
	for page, text := range harness.ManualPages(t) {
		prefix := qualified
		switch page {
		case "architecture.md":
			continue
		case "library.md":
			prefix = "(?:" + qualified + ")?"
		}
		for _, match := range regexp.MustCompile("`\\*?("+prefix+`[A-Z][\w.]*)`).FindAllStringSubmatch(text, -1) {
			if name := match[1][strings.LastIndex(match[1], ".")+1:]; !regexp.MustCompile(`\b` + name + `\b`).MatchString(program) {
				t.Errorf("%s shows %s; use it in .ci/released/names.go", page, match[1])
			}
		}
	}
}
