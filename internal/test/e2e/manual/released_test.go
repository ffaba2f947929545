package manual_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// metricFacts gives each of pgfeed's metrics on a page with its type and labels.
func metricFacts(page string) (facts []string) {
	for _, family := range regexp.MustCompile(`# TYPE (pgfeed_\w+) (\w+)\n(.*)`).FindAllStringSubmatch(page, -1) {
		var labels []string
		for _, label := range regexp.MustCompile(`[{,](\w+)="`).FindAllStringSubmatch(family[3], -1) {
			labels = append(labels, label[1])
		}
		slices.Sort(labels)
		facts = append(facts, fmt.Sprintf("%s %s %v", family[1], family[2], labels))
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}

func TestReleasedMetricsAreKept(t *testing.T) {
	t.Parallel()
	s := harness.NewJobs(t).Serve()
	s.Manage(201, "PUT", "/work", "")
	chain := pgtest.New(t)
	harness.NewIOTAWorld(t, chain, rand.New(rand.NewPCG(1, 1)))
	// These three processes have them all.
	var pages []string
	for _, address := range []string{s.MetricsAddress, harness.Serve(t, "iota", chain.URL, "--public").MetricsAddress, harness.NewWebhook(t).ForwardFrom(s, "work").MetricsAddress} {
		_, own, err := launch.Get(t.Context(), "http://"+address+"/metrics")
		must(t, err)
		pages = append(pages, own)
	}
	page := strings.Join(pages, "")
	pgtest.KeepsReleased(t, "metrics", metricFacts(page))

	for _, planted := range []struct {
		change, old, new string
		broken           int
	}{
		{"a new name", "pgfeed_head", "pgfeed_tip", 1},
		{"a new type", "pgfeed_head gauge", "pgfeed_head counter", 1},
		{"a renamed label", `tier="`, `level="`, 1},
		{"a further label", "pgfeed_head{", `pgfeed_head{shard="1",`, 1},
		{"a further metric", "# HELP pgfeed_head ", "# TYPE pgfeed_new gauge\npgfeed_new 1\n# HELP pgfeed_head ", 0},
	} {
		if broken := pgtest.Broken(t, "metrics", metricFacts(strings.ReplaceAll(page, planted.old, planted.new))); len(broken) != planted.broken {
			t.Errorf("%s broke %q", planted.change, broken)
		}
	}
}
