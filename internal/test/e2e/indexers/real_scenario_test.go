package indexers_test

import (
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// queuePayees has the prefix of the payees that each queue is for.
var queuePayees = map[string]string{"all": "", "deposits": depositor}

// scenario is two servers on a rig, with their clients and queues.
type scenario struct {
	*rig
	// Only restarted has queues, so that no other server fills them while it is down.
	steady, restarted *harness.Server
	clients           []*harness.Follower
	// stayed keeps its connection, and away comes back with its cursor.
	stayed, away *harness.Follower
	restarts     int
}

// runScenario takes an indexer through all that happens to one in service.
func runScenario(t *testing.T, indexer realIndexer, more ...func(*rig)) {
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		s := newScenario(newRig(t, random, indexer))
		t.Log("reorgs and restarts")
		s.play(120)
		s.wantExact()

		t.Log("a reindex that writes the same rows")
		s.play(10)
		s.whileAway(s.reindex)
		s.play(20)
		s.wantExact()
		forks := len(s.stayed.Held().Forks)
		if forks == 0 || s.stayed.Connects.Load() != 1 {
			t.Errorf("the client that stayed had %d forks and %d connections", forks, s.stayed.Connects.Load())
		}

		t.Log("a late integration without old rows")
		s.play(10)
		s.whileAway(func() { s.integrate(newTill) })
		s.play(20)
		s.wantExact()
		s.drainQueues()

		t.Log("a late integration with old rows")
		s.play(10)
		s.whileAway(func() { s.integrate(oldTill) })
		s.wantAllTold()
		s.startAgain()
		s.play(20)
		s.wantExact()
		s.drainQueues()
		for _, check := range more {
			check(s.rig)
		}
		t.Logf("%d logs in %d blocks, %d reorgs, %d restarts of the indexer and %d of pgfeed",
			len(s.entries("")), s.chain.head(), s.chain.reorgs, s.starts-1, s.restarts)
	})
}

func newScenario(r *rig) *scenario {
	r.start()
	r.await()
	harness.MustRun(r.t, r.args("migrate")...)
	harness.MustRun(r.t, r.args("doctor")...)
	s := &scenario{rig: r, steady: r.serve(), restarted: r.serve(harness.WithQueues...)}
	s.subscribe()
	return s
}

func (s *scenario) subscribe() {
	s.restarted.Manage(201, "PUT", "/all?from=oldest", "")
	s.restarted.Manage(201, "PUT", "/deposits?from=oldest&tables="+s.table+"&where.payee="+depositor, "")
	s.stayed, s.away = harness.Follow(s.steady, harness.DialWebSocket, "from=oldest"), harness.Follow(s.restarted, harness.DialPages, "from=oldest")
	dropping := &harness.Follower{
		T: s.t, Name: " that drops", Dial: harness.DialWebSocket, Bases: []string{s.steady.Base(), s.restarted.Base()},
		Request: harness.ParseQuery(s.t, "from=oldest"), DropChance: 0.3,
	}
	s.clients = []*harness.Follower{
		s.stayed, s.away, dropping.Start(1),
		harness.Follow(s.restarted, harness.DialEvents, "from=oldest&irreversible=true"), harness.Follow(s.restarted, harness.DialClient, "from=oldest"),
	}
	for _, follower := range s.clients {
		follower.AwaitSubscribed()
	}
}

func (s *scenario) startAgain() {
	for name := range queuePayees {
		s.restarted.Manage(204, "DELETE", "/"+name, "")
	}
	s.subscribe()
}

func (s *scenario) play(steps int) {
	signals, resume := []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}, func() {}
	for step := 1; step <= steps; step++ {
		switch {
		case step%40 == 0:
			s.stop(signals[step/40%2])
			s.chain.reorg()
			s.start()
		case step%17 == 0:
			_ = s.restarted.End(signals[s.restarts%2])
			s.chain.reorg()
			s.await()
			s.restarted.Start()
			s.restarts++
		case step%14 == 0:
			resume()
			resume = s.away.Stall()
		case step%4 == 2:
			s.chain.reorg()
		default:
			s.chain.mine(1)
		}
		s.await()
	}
	resume()
}

// whileAway makes a change that one client sees nothing of.
func (s *scenario) whileAway(change func()) {
	s.wantChainsRows()
	s.away.AwaitEntries(s.entries(""))
	defer s.away.Stall()()
	change()
	s.await()
}

// reindex leaves one server running, and restarts the other as the indexer begins again.
func (s *scenario) reindex() {
	s.stop(syscall.SIGTERM)
	s.reset(s.rig)
	s.start()
	// At its start, serve takes a missing table for a mistake in its file.
	eventually(s.t, "the indexer has its tables", func() bool { _, err := s.db.Exec(s.t.Context(), s.headSQL(s.rig)); return err == nil })
	s.restarted.RestartUnready()
	s.restarts++
}

// integrate adds a till to the indexer. One that backfills is first named in pgfeed's file.
func (s *scenario) integrate(till string) {
	s.stop(syscall.SIGTERM)
	s.tills = append(s.tills, till)
	if s.backfills {
		s.writeFile()
		for _, server := range []*harness.Server{s.steady, s.restarted} {
			server.RestartUnready()
			awaitStallNaming(server, integrationOf(till))
			s.restarts++
		}
	} else {
		s.reset(s.rig)
	}
	s.start()
	s.chain.open = s.tills
}

// wantExact ends the logs with one that everybody wants, so that nobody who has stopped can pass.
func (s *scenario) wantExact() {
	s.t.Helper()
	s.chain.deposit()
	s.await()
	s.wantChainsRows()
	want := s.entries("")
	s.stayed.AwaitEntries(want)
	eventually(s.t, "all logs are final", func() bool {
		s.chain.seal()
		s.await()
		return s.steady.Status().Final >= want[len(want)-1].Block
	})
	for _, follower := range s.clients {
		follower.AwaitEntries(want)
	}
	for name, payee := range queuePayees {
		depth := int64(len(s.entries(payee)))
		s.restarted.AwaitQueue(name, "has all its logs", func(q client.QueueStatus) bool {
			if q.Error != nil && !q.Stalled {
				s.t.Fatalf("the queue %s has ended: %v", name, q.Error)
			}
			return q.Depth == depth && q.Parked == 0 && q.Error == nil
		})
	}
}

func (s *scenario) drainQueues() {
	s.t.Helper()
	for name, payee := range queuePayees {
		want := s.entries(payee)
		drained := s.restarted.Drain(name, len(want))
		must(s.t, drained.Differs(want))
	}
}

func (s *scenario) wantAllTold() {
	s.t.Helper()
	s.wantChainsRows()
	for _, follower := range s.clients {
		follower.AwaitRefusal("generation_changed")
	}
	for name := range queuePayees {
		s.restarted.AwaitQueue(name, "has been told", func(q client.QueueStatus) bool {
			return q.Error != nil && q.Error.Code == "generation_changed" && !q.Stalled
		})
	}
}
