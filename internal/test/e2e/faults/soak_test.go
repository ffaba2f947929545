package faults_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// soakPlan is the size of a soak.
type soakPlan struct {
	sources []string
	rounds  int
	// Each group of clients shares a subscription.
	groups, groupSize int
	faults            func(*cluster, *rand.Rand) []func()
}

// planSoak takes the number of rounds from PGFEED_TEST_SOAK. Without it, the soak is a rehearsal of a few seconds.
func planSoak() soakPlan {
	if rounds, err := strconv.Atoi(os.Getenv("PGFEED_TEST_SOAK")); err == nil {
		return soakPlan{slices.Sorted(maps.Keys(harness.Worlds)), rounds, 12, 16, func(s *cluster, random *rand.Rand) []func() {
			return append(s.matrix(random), s.survives(func() {
				s.promoteStandby()
				must(s.t, s.standby.Follow(s.t.Context(), s.primary))
			}))
		}}
	}
	return soakPlan{[]string{"memento"}, 3, 4, 3, func(s *cluster, _ *rand.Rand) []func() { return []func(){s.killInstance} }}
}

// totals is what a soak has checked.
type totals struct{ deliveries, events, faults, statements int64 }

// soak is a cluster whose writer never rests. Its last instance is never ended, so that a leak adds up.
type soak struct {
	*cluster
	plan   soakPlan
	random *rand.Rand
	groups [][]*harness.Follower
	// retired counts the events of clients that were checked and have left.
	retired int64
	checked totals
	levels  []level
	// firstGoroutines is what the lasting instance had before the groups came.
	firstGoroutines float64
}

const (
	soakStepPause  = 100 * time.Millisecond
	soakDropChance = 0.0005
)

// Clients fall out of the first instance's buffer during most faults. If all were that small, replays would be all that two cores could do.
var soakFlags = [][]string{soakFlagsWith("4MiB"), soakFlagsWith("24MiB"), soakFlagsWith("24MiB")}

func soakFlagsWith(buffer string) []string {
	return []string{"--buffer", buffer, "--retain", "8m", "--public"}
}

func newSoak(t *testing.T, source string, random *rand.Rand, plan soakPlan) *soak {
	s := &soak{plan: plan, random: random}
	s.cluster = newCluster(t, source, random, clusterOptions{flags: soakFlags, dropChance: soakDropChance, isSoak: true})
	s.clients.Verify()
	s.firstGoroutines = s.lasting().Metric("go_goroutines")
	for range plan.groups {
		s.addGroup()
	}
	return s
}

func (s *soak) addGroup() {
	wanted, group := s.world.RandomSubscription(s.random), make([]*harness.Follower, s.plan.groupSize)
	for i := range group {
		dial := []harness.Dialer{harness.DialWebSocket, harness.DialEvents, harness.DialWebSocket, harness.DialClient}[i%4]
		// Each begins at another instance.
		bases := slices.Concat(s.clients.Bases[i%3:], s.clients.Bases[:i%3])
		group[i] = s.clients.AddFor(wanted, fmt.Sprint(" ", i, " of a group"), dial, soakDropChance, bases...)
	}
	s.groups = append(s.groups, group)
}

// replaceGroup lets the oldest group go, which has just been checked. The new one starts in history.
func (s *soak) replaceGroup() {
	for _, f := range s.groups[0] {
		f.Stop()
		s.retired += f.Count()
	}
	s.clients.Followers = slices.DeleteFunc(s.clients.Followers, func(f *harness.Follower) bool { return slices.Contains(s.groups[0], f) })
	s.groups = s.groups[1:]
	s.addGroup()
}

func (s *soak) keepWriting(ctx context.Context) error {
	for pace := time.Tick(soakStepPause); ctx.Err() == nil; <-pace {
		s.step()
	}
	return nil
}

// maintain runs DDL between the writer's steps.
func (s *soak) maintain(round int) {
	for _, statement := range s.world.Maintenance(round) {
		s.step()
		eventually(s.t, "it gets its locks", func() bool {
			s.writing.Lock()
			defer s.writing.Unlock()
			_, err := s.db.Exec(s.t.Context(), statement)
			if !pgcode.Is(err, pgcode.Deadlock) {
				must(s.t, err)
			}
			return err == nil
		})
		s.checked.statements++
	}
}

// round runs each fault once, and then checks every client and the queue.
func (s *soak) round(number int) {
	stopWriting := pgtest.Run(s.t, s.keepWriting)
	for _, fault := range s.plan.faults(s.cluster, s.random) {
		s.write()
		group := s.groups[s.random.IntN(len(s.groups))]
		resume := group[s.random.IntN(len(group))].Stall()
		fault()
		resume()
		s.checked.faults++
	}
	s.survives(func() { s.maintain(number) })()
	stopWriting()

	s.checked.deliveries = s.retired + s.clients.Verify()
	s.checked.events = int64(s.backlog.verify(s.near, true))
	// Each crash wipes the counts of dead rows, so autovacuum would hardly ever come.
	s.db.Do("VACUUM")
	s.levels = append(s.levels, s.measure())
	s.t.Logf("round %d: %+v %v", number, s.checked, s.levels[number-1])
	s.world.Trim()
}

func TestSoak(t *testing.T) {
	pgtest.Slow(t, "it runs many clients through several rounds")
	t.Parallel()
	var (
		plan  = planSoak()
		mu    sync.Mutex
		total totals
	)
	t.Cleanup(func() { t.Logf("in all: %+v", total) })
	for _, source := range plan.sources {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
				s := newSoak(t, source, random, plan)
				prunePastAReader := s.overtake()
				for number := 1; number <= plan.rounds; number++ {
					if number > 1 {
						s.replaceGroup()
					}
					s.round(number)
				}
				prunePastAReader()
				wantLevel(t, s.levels)
				s.wantNoGoroutineLeft()

				mu.Lock()
				defer mu.Unlock()
				c := s.checked
				total = totals{total.deliveries + c.deliveries, total.events + c.events, total.faults + c.faults, total.statements + c.statements}
			})
		})
	}
}
