package faults_test

import (
	"math"
	"slices"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// level is what the lasting instance and the database hold at the end of a round.
type level map[string]float64

// A reading may exceed the highest of the first half by a quarter, and by this much.
var levelSlack = level{"files": 10, "memory MiB": 16, "connections": 5, "tables MiB": 4}

// Goroutines have nothing to fill, so they must stay this close to their very first reading.
const goroutineSlack = 10

// measure sends the clients away for a while, since their own goroutines would hide a leak.
func (s *soak) measure() level {
	const mebibyte = 1 << 20
	for _, f := range s.clients.Followers {
		defer f.Leave()()
	}
	lasting, most := s.lasting(), math.Inf(1)
	if s.levels != nil {
		most = s.levels[0]["goroutines"] + goroutineSlack
	}
	var goroutines float64
	defer func() {
		if goroutines > most {
			s.t.Logf("it has %v goroutines, and began with %v", goroutines, s.levels[0]["goroutines"])
		}
	}()
	eventually(s.t, "only the queues' fillers are subscribed, and the goroutines are at their first level", func() bool {
		isIdle := lasting.Metric("pgfeed_subscribers") <= 2
		goroutines = lasting.Metric("go_goroutines")
		return isIdle && goroutines <= most
	})
	return level{
		"goroutines":  goroutines,
		"files":       lasting.Metric("process_open_fds"),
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

func (s *soak) lasting() *harness.Server { return s.instances[len(s.instances)-1] }
