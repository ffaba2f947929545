package manual_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// The snippets run against the demo, as a reader would run them.
func TestEveryClientInTheDocsRuns(t *testing.T) {
	t.Parallel()
	pgtest.Shared(t)
	for source, snippets := range withReleasedSnippets(t, harness.SnippetsBySource(t)) {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			address := harness.FreeAddress(t)
			demo := harness.Background(t, harness.Pgfeed(t, "demo", "--source", source, "--listen", address, "--metrics-listen", "127.0.0.1:0"))
			must(t, demo.AwaitHTTP(t.Context(), "http://"+address+"/readyz"))
			// A reader has a database of their own, and exports what the demo prints.
			exports := []string{"DATABASE_URL=" + pgtest.New(t).URL}
			for _, match := range regexp.MustCompile(`export (\w+)='?([^\s']+)`).FindAllStringSubmatch(demo.Output(), -1) {
				exports = append(exports, match[1]+"="+match[2])
			}
			for _, s := range snippets {
				t.Run(s.Name, func(t *testing.T) {
					s.Code = strings.ReplaceAll(s.Code, "127.0.0.1:8080", address)
					process := s.Start(t, address, exports)
					defer func() {
						if t.Failed() {
							t.Logf("%s\nprinted:\n%.2000s", s.Code, process.Output())
						}
					}()
					eventually(t, "it prints "+s.Prints, func() bool { return strings.Contains(process.Output(), s.Prints) })
				})
			}
		})
	}
}
