package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// stage is a primary with its standby, some instances, and their clients.
type stage struct {
	t      *testing.T
	source string
	world  world
	db     *pgtest.Database
	// writing is held for each step, and while the database cannot take one.
	writing sync.Mutex

	primary, standby *pgtemp.Server
	// The first two instances are near, which reaches Postgres directly, and far, which goes through links.
	instances []*server
	near, far *server
	links     map[*pgtemp.Server]*pgtest.Link
	clients   *crowd
	// clientLink leads to near. It gets its clients on first use.
	clientLink func() *pgtest.Link
	// steady has only near, and must keep its connection unless near ends.
	steady *follower
	// backlog is what a worker has had of a queue of everything.
	backlog *backlog
}

// setting is how a stage is built.
type setting struct {
	// flags has those of each instance.
	flags      [][]string
	dropChance float64
	isSoak     bool
}

func newStage(t *testing.T, source string, random *rand.Rand, setting setting) *stage {
	// A restart would otherwise remove WAL that the standby has yet to fetch.
	s := &stage{t: t, source: source, primary: pgtest.Own(t, "wal_keep_size=512MB")}
	first := pgtest.NewIn(t, s.primary)
	first.Do("CREATE ROLE feed LOGIN PASSWORD 'feed'")
	s.standby = pgtest.Standby(t, s.primary)
	s.links = map[*pgtemp.Server]*pgtest.Link{}
	var direct, linked []string
	for _, postgres := range []*pgtemp.Server{s.primary, s.standby} {
		host := fmt.Sprint("127.0.0.1:", postgres.Port)
		s.links[postgres] = pgtest.NewLink(t, host)
		direct, linked = append(direct, host), append(linked, s.links[postgres].Address)
	}
	either := func(hosts []string, user *url.Userinfo) string {
		address, err := url.Parse(first.URL + "&target_session_attrs=read-write&connect_timeout=2")
		must(t, err)
		address.Host, address.User = strings.Join(hosts, ","), cmp.Or(user, address.User)
		return address.String()
	}
	s.db = pgtest.Open(t, either(direct, nil))
	s.world = worlds[source](t, s.db, rand.New(rand.NewPCG(random.Uint64(), 0)))
	if setting.isSoak {
		s.world.enlarge()
	}

	mustRun(t, "migrate", "--source", source, "--database-url", first.URL)
	s.db.Do(grantAll)

	feed := url.UserPassword("feed", "feed")
	var bases []string
	for i, flags := range setting.flags {
		hosts := [][]string{direct, linked, direct}[i]
		instance := serve(t, source, either(hosts, feed), slices.Concat(flags, withQueues, []string{"--query-timeout", "2s"})...)
		s.instances, bases = append(s.instances, instance), append(bases, instance.base())
	}
	s.near, s.far = s.instances[0], s.instances[1]
	s.clients = newCrowd(t, source, s.world, random, bases...)
	s.clients.folds = setting.isSoak
	s.clients.grow(setting.dropChance)
	s.steady = s.clients.add(" that stays", dialWebSocket, 0, s.near.base()).subscribed()
	s.clientLink = sync.OnceValue(s.linkClients)
	s.backlog = newBacklog(s.world.whole(), s.instances...)
	return s
}

func (s *stage) write() {
	for range 8 {
		s.step()
	}
}

// step leaves no takeover half done. That is a stall of its own, which would outlast a fault's.
func (s *stage) step() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.world.step()
	if s.source == "memento" && s.db.Count("SELECT count(*) FROM bkp_traces") > 0 {
		s.world.step()
	}
}

func (s *server) awaitReadiness(want int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint("readyz is ", want), func() bool {
		status, _ := s.get("/readyz")
		return status == want
	})
}

// outage checks that readyz tells the truth on both sides of it.
func (s *stage) outage(begin, end func()) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.outageAtRest(begin, end)
}

func (s *stage) outageAtRest(begin, end func()) {
	begin()
	s.near.awaitReadiness(http.StatusServiceUnavailable)
	end()
	s.db.Reset()
	for _, instance := range s.instances {
		instance.awaitReadiness(http.StatusOK)
	}
}

func (s *stage) resumePrimary() { must(s.t, s.primary.Resume(s.t.Context())) }

func (s *stage) terminateBackends() {
	eventually(s.t, "a backend has been terminated", func() bool {
		return s.db.Count("SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'feed'") > 0
	})
}

func (s *stage) timeOutStatements() {
	s.db.Do("ALTER ROLE feed SET statement_timeout = 100")
	s.terminateBackends()
	lock, err := s.db.Begin(s.t.Context())
	must(s.t, err)
	defer lock.Rollback(s.t.Context())
	_, err = lock.Exec(s.t.Context(), "LOCK "+cmp.Or(map[string]string{"memento": "sync", "iota": "checkpoints", "table": "pgfeed.log_state"}[s.source], "transfers"))
	must(s.t, err)
	before := strings.Count(s.primary.Log(), "statement timeout")
	eventually(s.t, "statements time out", func() bool { return strings.Count(s.primary.Log(), "statement timeout") > before+2 })
	must(s.t, lock.Rollback(s.t.Context()))
	s.db.Do("ALTER ROLE feed RESET statement_timeout")
	s.terminateBackends()
}

func (s *stage) blackHoleDatabase() {
	link := s.links[s.primary]
	before := link.Swallowed()
	link.Sever()
	s.write()
	eventually(s.t, "the link swallows something", func() bool { return link.Swallowed() > before })
	s.far.awaitReadiness(http.StatusServiceUnavailable)
	link.Mend()
}

// linkClients adds clients that notice a silent link.
func (s *stage) linkClients() *pgtest.Link {
	s.writing.Lock()
	defer s.writing.Unlock()
	link := pgtest.NewLink(s.t, s.near.address)
	s.clients.add(" behind a dead link", func(ctx context.Context, base string, request url.Values) stream {
		return dialClientWith(ctx, base, client.Options{Request: request, SilenceTimeout: time.Second})
	}, 0, link.Address+"/wax").subscribed()
	if hasNode() {
		dial := newClientBridge(s.t).dialer(object{"silenceMs": 1000})
		s.clients.add(" in JavaScript behind a dead link", dial, 0, link.Address+"/wax").subscribed()
	}
	return link
}

func (s *stage) blackHoleClient() {
	link := s.clientLink()
	before := link.Swallowed()
	link.Sever()
	eventually(s.t, "the link swallows something", func() bool {
		s.step()
		return link.Swallowed() > before
	})
	link.Mend()
}

func (s *stage) killInstance() {
	if err := s.far.End(syscall.SIGKILL); err == nil {
		s.t.Fatal("the instance was not killed")
	}
	s.write()
	s.far.start()
}

func (s *stage) restartInTurn() {
	// A client that is behind may still be reading what its old connection had sent.
	old := s.steady.connects.Load()
	for _, instance := range []*server{s.far, s.near} {
		must(s.t, instance.End(syscall.SIGTERM))
		s.write()
		instance.start()
	}
	eventually(s.t, "the steady client is back", func() bool { return s.steady.greetedOn.Load() > old })
}

func (s *stage) promoteStandby() {
	s.writing.Lock()
	defer s.writing.Unlock()
	standby := s.db.On(s.standby)
	defer standby.Close()
	// With asynchronous replication, a promotion could otherwise lose what the model has.
	s.db.AwaitReplay(standby)
	s.outageAtRest(s.primary.Crash, func() { standby.Do("SELECT pg_promote()") })
	if s.db.Count("SELECT inet_server_port()") != int64(s.standby.Port) {
		s.t.Fatal("the writer is not on the promoted standby")
	}
	s.primary, s.standby = s.standby, s.primary
}

// survives runs a fault, during which a subscriber must stay connected.
func (s *stage) survives(fault func()) func() {
	return func() {
		before := s.steady.connects.Load()
		fault()
		if s.steady.connects.Load() != before {
			s.t.Errorf("a subscriber lost its connection: %v", s.steady.lastLoss.Load())
		}
	}
}

// matrix has every fault but the promotion, after which there is no standby.
func (s *stage) matrix(random *rand.Rand) []func() {
	faults := []func(){
		s.survives(func() { s.outage(s.primary.Stop, s.resumePrimary) }),
		s.survives(func() { s.outage(s.primary.Crash, s.resumePrimary) }),
		s.survives(s.terminateBackends), s.survives(s.timeOutStatements), s.survives(s.blackHoleDatabase),
		s.survives(s.holdLock), s.survives(s.revokeGrants), s.survives(s.failWrites), s.survives(s.freezeInstance),
		s.blackHoleClient, s.killInstance, s.restartInTurn,
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// overtake starts a client that reads nothing until the end, when pruning has passed it and it must be told.
func (s *stage) overtake() (end func()) {
	overtaken := follow(s.near, dialPages, s.world.whole().request).subscribed()
	resume := overtaken.stall()
	return func() {
		s.world.prune()
		resume()
		overtaken.refused("history_unavailable")
	}
}

func TestNothingIsLostOrDoubledUnderFaults(t *testing.T) {
	pgtest.Slow(t, "it waits out each fault for each source")
	t.Parallel()
	for source := range worlds {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
				s := newStage(t, source, random, setting{flags: [][]string{cramped, cramped}, dropChance: 0.05})
				prunePastAReader := s.overtake()
				faults := append(s.matrix(random), s.survives(s.promoteStandby))
				for i, fault := range faults {
					s.write()
					if i == len(faults)/2 {
						s.clients.grow(0)
					}
					fault()
				}
				s.write()
				events, items := s.clients.verify(), s.backlog.verify(s.near, false)
				prunePastAReader()
				t.Logf("faults=%d events=%d items=%d", len(faults)+1, events, items)
			})
		})
	}
}
