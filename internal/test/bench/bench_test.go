package main

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) {
	// The harness starts its own executable as the floor, and here that is the test binary.
	if len(os.Args) > 1 && os.Args[1] == "floor" {
		main()
		return
	}
	pgtest.Main(m)
}

func TestStandardWorkloadsDeliverEverything(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark runs only on Linux")
	}
	b := &bench{postgres: pgtest.Shared(t), folder: t.TempDir(), runs: 1, scale: 0.01, log: t.Output()}
	pgtest.Must(t, b.prepare(t.Context()))

	due := map[string]float64{
		"latency":   3,          // blocks
		"hot":       10 * 2 * 2, // subscribers, blocks, traces
		"selective": 2 * 5 * 2,  // blocks, traces, parties
		"replay":    400,
	}
	for _, w := range standardWorkloads {
		t.Run(w.name, func(t *testing.T) {
			result, err := w.run(pgtest.Context(t), b)
			pgtest.Must(t, err)
			if len(result.rows) < 3 {
				t.Errorf("rows are missing:\n%v", result)
			}
			for _, r := range result.rows {
				if got := r.figures[deliveries]; got != due[w.name] {
					t.Errorf("%s made %v deliveries, want %v", r.name, got, due[w.name])
				}
			}
		})
	}
}

// Each of these fails by itself if a change is lost, so this only looks for the figures.
func TestChangeLogWorkloadsMeasureEveryTarget(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark runs only on Linux")
	}
	binary, err := launch.BuildOnce(t.Context())
	pgtest.Must(t, err)
	b := &bench{postgres: pgtest.Shared(t), folder: t.TempDir(), runs: 1, scale: 0.005, log: t.Output(), pgfeedPath: binary, earlierPath: binary}
	pgtest.Must(t, b.prepare(t.Context()))
	chosen, err := chooseWorkloads([]string{"memory", "receipt", "drain", "bulk", "resume", "statements", "dormant", "feeds", "members", "tls", "interfaces"})
	pgtest.Must(t, err)
	for _, w := range chosen {
		t.Run(w.name, func(t *testing.T) {
			result, err := w.run(pgtest.Context(t), b)
			pgtest.Must(t, err)
			if len(result.targets) == 0 || strings.Contains(result.String(), "NOT MEASURED") {
				t.Errorf("a target has no figure:\n%v", result)
			}
		})
	}
}

func TestVerdicts(t *testing.T) {
	rows := table{{"base", figures{medianLatency: 2}}, {"other", figures{medianLatency: 4}}}
	for want, goal := range map[string]target{
		"holds   median ms: other / base = 2, target at most 2":  {of: "other", against: "base", atMost: 2},
		"MISSED  median ms: other / base = 2, target at least 3": {of: "other", against: "base", atLeast: 3},
		"MISSED  median ms: other = 4, target at most 3":         {of: "other", atMost: 3},
		"NOT MEASURED": {of: "other", against: "absent", atMost: 2},
	} {
		goal.metric = medianLatency
		if got := goal.verdict(rows); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
