package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var (
	linkTarget  = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(harness.FencedBlock.ReplaceAllString(page, ""), -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := harness.ManualPages(t)
	changelog, err := os.ReadFile(filepath.Join(pgtest.Root(), "CHANGELOG.md"))
	must(t, err)
	pages["../CHANGELOG.md"] = string(changelog)
	for page, text := range pages {
		if page != "README.md" {
			page = filepath.Join("docs", page)
		}
		for _, match := range linkTarget.FindAllStringSubmatch(harness.FencedBlock.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			if file == "" {
				file = filepath.Base(page)
			}
			path := filepath.Join(pgtest.Root(), filepath.Dir(page), file)
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			} else if anchor != "" {
				target, err := os.ReadFile(path)
				must(t, err)
				if !hasAnchor(string(target), anchor) {
					t.Errorf("%s links to %s, which has no such heading", page, match[1])
				}
			}
		}
	}
}

func TestReadmeLeadsToEveryPage(t *testing.T) {
	t.Parallel()
	pages := harness.ManualPages(t)
	for page := range pages {
		if page != "README.md" && !strings.Contains(pages["README.md"], "](docs/"+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
	}
}
