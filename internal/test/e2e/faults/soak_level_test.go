package faults_test

import (
	"slices"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// level is what the lasting instance and the database hold at the end of a round.
type level map[string]float64

// A reading may exceed the highest earlier one by a quarter, and by this much.
var levelSlack = level{"goroutines": 10, "files": 10, "memory MiB": 16, "connections": 5, "tables MiB": 4}

func (s *soak) measure() level {
	const mebibyte = 1 << 20
	lasting := s.lasting()
	// Clients roam, and each has a socket and at most two goroutines.
	clients := lasting.Metric("pgfeed_places_taken")
	return level{
		"goroutines":  max(0, lasting.Metric("go_goroutines")-2*clients),
		"files":       lasting.Metric("process_open_fds") - clients,
		"memory MiB":  float64(int(lasting.Metric("process_resident_memory_bytes")) / mebibyte),
		"connections": float64(s.db.Count("SELECT count(*) FROM pg_stat_activity WHERE usename = 'feed'")),
		"tables MiB": float64(s.db.Count(
			"SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relnamespace = 'pgfeed'::regnamespace AND relkind = 'r'") / mebibyte),
	}
}

// wantLevel compares the last round with the first half, in which buffers and the log fill.
func wantLevel(t *testing.T, levels []level) {
	for name, slack := range levelSlack {
		readings := make([]float64, len(levels))
		for i, level := range levels {
			readings[i] = level[name]
		}
		t.Logf("%s: %v", name, readings)
		if early := slices.Max(readings[:(len(readings)+1)/2]); readings[len(readings)-1] > 1.25*early+slack {
			t.Errorf("%s did not stay level", name)
		}
	}
}

// wantNoGoroutineLeft finds a leak that is too small to show beside the clients' own goroutines.
func (s *soak) wantNoGoroutineLeft() {
	s.clients.Stop()
	var left float64
	defer func() {
		s.t.Logf("goroutines: %v before the groups came, and %v after the clients have left", s.firstGoroutines, left)
	}()
	eventually(s.t, "the goroutines are back at their first level", func() bool {
		left = s.lasting().Metric("go_goroutines")
		return left <= s.firstGoroutines+levelSlack["goroutines"]
	})
}

func (s *soak) lasting() *harness.Server { return s.instances[len(s.instances)-1] }
