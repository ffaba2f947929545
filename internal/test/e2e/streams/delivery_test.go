package streams_test

import (
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Making a slot waits for the open transactions of a whole Postgres, and so for other tests.
func databaseFor(t *testing.T, wake string) *pgtest.Database {
	if wake == "wal" {
		return pgtest.NewIn(t, pgtest.Own(t))
	}
	return pgtest.New(t)
}

// The writer's commits and the faults follow from the seed; how they interleave
// with the clients is up to the machine.
func TestEveryClientEndsWithExactlyTheModel(t *testing.T) {
	t.Parallel()
	for source, newWorld := range harness.Worlds {
		for _, wake := range []string{"notify", "wal", "poll"} {
			t.Run(source+" by "+wake, func(t *testing.T) {
				if wake != "notify" && source != "table" {
					pgtest.Slow(t, "each source and each way of waking has another run")
				}
				t.Parallel()
				pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
					db := databaseFor(t, wake)
					w := newWorld(t, db, random)
					harness.MustRun(t, "migrate", "--source", source, "--database-url", db.URL, "--wake", wake)
					s := harness.Serve(t, source, db.URL, append(harness.SmallLimits, "--wake", wake)...)
					eventually(t, "it wakes by "+wake, func() bool { return s.Status().Wake == wake })
					clients := harness.NewClients(t, source, w, random, s.Base())
					resume := func() {}
					for step := range 100 {
						w.Step()
						switch {
						case step%45 == 0:
							clients.AddOnEachTransport(float64(step) / 900)
						case step%35 == 0:
							s.Restart([]os.Signal{syscall.SIGTERM, syscall.SIGKILL}[step/35%2])
						case step%10 == 0:
							resume()
							resume = clients.Followers[random.IntN(len(clients.Followers))].Stall()
						}
					}
					resume()
					t.Logf("%d events checked", clients.Verify())
				})
			})
		}
	}
}
