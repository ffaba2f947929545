package indexers_test

import (
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestRealShovelThatCanKeepOrphansIsRefusedWithTheRemedy(t *testing.T) {
	needShovel(t)
	for remedy, setup := range map[string]shovelSetup{"block_time": {header: false, batchSize: 1}, "batch_size": {header: true, batchSize: 10}} {
		t.Run(remedy, func(t *testing.T) {
			r := newRig(t, rand.New(rand.NewPCG(1, 0)), setup.indexer())
			// Only a block without logs shows that no header is fetched.
			r.chain.seal()
			r.start()
			r.await()
			r.wantRefusal(remedy)

			r.stop(syscall.SIGTERM)
			setup = soundShovel
			r.reset(r)
			r.start()
			r.await()
			harness.Follow(r.serve(), harness.DialWebSocket, "from=oldest").AwaitEntries(r.entries(""))
		})
	}
}

func TestRealShovelsUnlistedIntegrationShowsByName(t *testing.T) {
	needShovel(t)
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		s := newScenario(newRig(t, random, soundShovel.indexer()))
		s.wantExact()

		s.stop(syscall.SIGTERM)
		s.tills = append(s.tills, oldTill)
		s.start()
		s.await()
		harness.MustFail(t, integrationOf(oldTill), s.args("doctor")...)
		awaitStallNaming(s.steady, integrationOf(oldTill))

		s.writeFile()
		s.steady.Restart(syscall.SIGTERM)
		s.restarted.Restart(syscall.SIGTERM)
		s.wantAllTold()
		s.startAgain()
		s.wantExact()
		s.drainQueues()
	})
}
