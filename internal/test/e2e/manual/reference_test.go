package manual_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestManualHasEveryMetric(t *testing.T) {
	t.Parallel()
	// These servers have them all.
	s := harness.NewJobsFromWAL(t).Serve()
	s.Manage(201, "PUT", "/work", "")
	_, page, err := launch.Get(t.Context(), "http://"+s.MetricsAddress+"/metrics")
	must(t, err)
	_, iotas, err := launch.Get(t.Context(), "http://"+harness.NewStakingChain(t).Serve().MetricsAddress+"/metrics")
	must(t, err)
	page += strings.Join(regexp.MustCompile(`(?m)^.*pgfeed_iota_.*\n`).FindAllString(iotas, -1), "")

	var text strings.Builder
	text.WriteString("\n| Metric | Type | Label | Meaning |\n|---|---|---|---|\n")
	for _, family := range regexp.MustCompile(`# HELP (pgfeed_\w+) (.*)\n# TYPE \w+ (\w+)\n\w+\{(.*)\}`).FindAllStringSubmatch(page, -1) {
		labels := strings.Split(regexp.MustCompile(`=".*?"`).ReplaceAllString(family[4], ""), ",")
		labels = slices.DeleteFunc(labels, func(label string) bool { return label == "name" || label == "le" })
		fmt.Fprintf(&text, "| `%s` | %s | %s | %s |\n", family[1], family[3], strings.Join(labels, ", "), family[2])
	}
	pgtest.InStep(t, "metrics", text.String())
}

func TestManualNamesOnlyTestsThatExist(t *testing.T) {
	t.Parallel()
	var sources []byte
	must(t, filepath.WalkDir(pgtest.Root(), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			source, _ := os.ReadFile(path)
			sources = append(sources, source...)
		}
		return err
	}))
	for page, text := range harness.ManualPages(t) {
		for _, name := range regexp.MustCompile("`((?:Test|Fuzz)\\w+)(?:/(\\w+))?`").FindAllStringSubmatch(text, -1) {
			_, rest, exists := bytes.Cut(sources, []byte("func "+name[1]+"("))
			body, _, _ := bytes.Cut(rest, []byte("\n}\n"))
			subtest := `"` + strings.ReplaceAll(name[2], "_", " ") + `"`
			if !exists || name[2] != "" && !bytes.Contains(body, []byte(subtest)) {
				t.Errorf("%s names %s, which does not exist", page, name[0])
			}
		}
	}
}
