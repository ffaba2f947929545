package faults_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// soakPlan is the size of a soak.
type soakPlan struct {
	sources []string
	// Rounds go on for this long.
	length time.Duration
	// Each group of clients shares a subscription.
	groups, groupSize int
	faults            func(*cluster, *rand.Rand) []func()
}

// planSoak takes its length from PGFEED_TEST_SOAK. Without it, the soak is a rehearsal of a few seconds.
func planSoak() soakPlan {
	if length, err := time.ParseDuration(os.Getenv("PGFEED_TEST_SOAK")); err == nil {
		return soakPlan{slices.Sorted(maps.Keys(harness.Worlds)), length, 12, 16, func(s *cluster, random *rand.Rand) []func() {
			return append(s.matrix(random), s.survives(func() {
				s.promoteStandby()
				must(s.t, s.standby.Follow(s.t.Context(), s.primary))
			}))
		}}
	}
	return soakPlan{[]string{"memento", "table"}, 0, 4, 3, func(s *cluster, _ *rand.Rand) []func() { return []func(){s.killInstance} }}
}

// totals is what a soak has checked.
type totals struct{ deliveries, events, faults, statements, mirrors, sums int64 }

// soak is a cluster whose writer never rests. Its last instance is never ended, so that a leak adds up.
type soak struct {
	*cluster
	plan    soakPlan
	random  *rand.Rand
	groups  [][]*harness.Follower
	dialers []harness.Dialer
	// forwarded is what the instances' own forwarders have posted.
	forwarded *backlog
	// bank is nil unless the source is tables.
	bank *bank
	// retired counts the events of clients that were checked and have left.
	retired int64
	checked totals
	// levels has one from before the groups came, and one after each round.
	levels []level
}

const (
	soakLeastRounds = 3
	soakStepPause   = 100 * time.Millisecond
	soakDropChance  = 0.0005
)

const soakFile = `feeds: [{name: wax, queues: [{name: hooks, forward: {to: %q, batch: 20, concurrency: 4}}]}]`

func newSoak(t *testing.T, source string, random *rand.Rand, plan soakPlan) *soak {
	s := &soak{plan: plan, random: random, forwarded: &backlog{queue: "hooks", items: map[int64]ledger.Entry{}}}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		// A body that is cut short comes again.
		body, err := io.ReadAll(r.Body)
		for _, item := range gjson.ParseBytes(body).Array() {
			if err == nil {
				if err := s.forwarded.record([]byte(item.Raw)); err != nil {
					t.Error(err)
				}
			}
		}
	}))
	t.Cleanup(receiver.Close)
	options, config := clusterOptions{dropChance: soakDropChance, isSoak: true}, harness.NewConfig(t, soakFile, receiver.URL)
	// A new client starts a round back, and may need another to catch up. The log must also stop growing early in the run.
	retain := max(8*time.Minute, plan.length/6)
	// Clients fall out of the first instance's buffer during most faults. If all were that small, replays would be all that two cores could do.
	for _, buffer := range []string{"4MiB", "24MiB", "24MiB"} {
		options.flags = append(options.flags, []string{"--config", config.Path, "--buffer", buffer, "--retain", retain.String(), "--public"})
	}
	// After a crash or a promotion, Postgres finds no free space until it has vacuumed. Here those come more often than its usual minute.
	options.settings = []string{"autovacuum_naptime=5s"}
	if os.Getenv("PGFEED_TEST_FSYNC") != "" {
		options.settings = append(options.settings, "fsync=on", "full_page_writes=on")
	}
	s.cluster = newCluster(t, source, random, options)
	s.forwarded.whole = s.world.WholeSubscription()
	s.near.Manage(http.StatusCreated, http.MethodPut, "/hooks?ack_timeout=2s&"+s.forwarded.whole.Request, "")
	s.dialers = append(slices.Repeat([]harness.Dialer{harness.DialWebSocket, harness.DialEvents, harness.DialClient}, 2), harness.DialWebSocket)
	s.dialers = slices.Insert(s.dialers, 1, harness.SharedSocketClient(t))
	if source == "table" {
		s.bank = newBank(s.cluster, random)
	}
	s.clients.Verify()
	s.levels = append(s.levels, s.measure())
	for range plan.groups {
		s.addGroup()
	}
	return s
}

func (s *soak) addGroup() {
	wanted, group := s.world.RandomSubscription(s.random), make([]*harness.Follower, s.plan.groupSize)
	for i := range group {
		// Each begins at another instance.
		bases := slices.Concat(s.clients.Bases[i%3:], s.clients.Bases[:i%3])
		group[i] = s.clients.AddFor(wanted, fmt.Sprint(" ", i, " of a group"), s.dialers[i%len(s.dialers)], soakDropChance, bases...)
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
	stopWriting, faults := pgtest.Run(s.t, s.keepWriting), s.plan.faults(s.cluster, s.random)
	s.useCapture([]string{"triggers", "wal"}[number%2])
	if s.bank != nil {
		s.bank.open()
		faults = slices.Insert(faults, s.random.IntN(len(faults)), s.bank.killServer)
	}
	for _, fault := range faults {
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
	s.forwarded.verify(s.near, true)
	if s.bank != nil {
		s.checked.mirrors, s.checked.sums = s.bank.closeAndVerify()
	}
	// Each crash wipes the counts of dead rows, so autovacuum would hardly ever come.
	s.db.Do("VACUUM")
	s.levels = append(s.levels, s.measure())
	s.t.Logf("round %d: %+v %v", number, s.checked, s.levels[number])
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
				for number, began := 1, time.Now(); number <= soakLeastRounds || time.Since(began) < plan.length; number++ {
					if number > 1 {
						s.replaceGroup()
					}
					s.round(number)
				}
				// The bank has written after the queues' last items, and pruning must not pass a queue that has yet to move over that.
				for _, queue := range []string{s.backlog.queue, s.forwarded.queue} {
					s.near.AwaitQueue(queue, "has been filled to the head", func(q client.QueueStatus) bool { return q.Lag == 0 })
				}
				prunePastAReader()
				wantLevel(t, s.levels[1:])

				mu.Lock()
				defer mu.Unlock()
				c := s.checked
				total = totals{
					total.deliveries + c.deliveries, total.events + c.events, total.faults + c.faults, total.statements + c.statements, total.mirrors + c.mirrors, total.sums + c.sums,
				}
			})
		})
	}
}
