package faults_test

import (
	"os"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Even the rehearsal must notice each of these, although most strike only now and then.
func TestPlantedBugsFailTheSoak(t *testing.T) {
	if os.Getenv("PGFEED_TEST_SOAK") != "bugs" {
		t.Skip("set PGFEED_TEST_SOAK=bugs to build the server and run a short soak once for each bug")
	}
	const (
		follow    = "../../../../internal/hub/follow.go"
		take      = "s.out = b.appendMatches(s.out, s.matcher, taken.skip)"
		sometimes = "\nif n := len(s.out); n > 0 && s.out[n-1].Type != reader.TypeFork && s.out[n-1].Cursor.Block%10 == 0 "
		fit       = "items, end := f.fit(events)"
	)
	pgtest.PlantBugs(t, []pgtest.Bug{
		{Name: "an event is lost", File: follow, Old: take, New: take + sometimes + "{ s.out = s.out[:n-1] }", Test: "TestSoak"},
		{Name: "an event is doubled", File: follow, Old: take, New: take + sometimes + "{ s.out = append(s.out, s.out[n-1]) }", Test: "TestSoak"},
		{
			Name: "a queue drops an item", File: "../../../../fanout/queue/filler.go", Old: fit,
			New: fit + "\nif len(items) > 0 && end.Cursor.Block%4 == 0 { items = items[1:] }", Test: "TestSoak",
		},
		{Name: "a filter hides forks", File: "../../../../internal/hub/buffer.go", Old: "keys, b.forks)", New: "keys, nil)", Test: "TestSoak"},
		{Name: "goroutines leak", File: follow, Old: take, New: take + sometimes + "{ go func() { select {} }() }", Test: "TestSoak"},
		{
			Name: "a removed member stays", File: "../../../../reader/changelog/guard.go",
			Old: "(stored.Tx == to.openTx || g.isChangedBy(stored))", New: "stored.Tx == to.openTx", Test: "TestSoak",
		},
	})
}
