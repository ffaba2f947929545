package faults_test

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
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// cluster is a primary with its standby, some instances, and their clients.
type cluster struct {
	t      *testing.T
	source string
	world  harness.World
	db     *pgtest.Database
	// feedURL leads the servers' role to whichever Postgres is the primary.
	feedURL string
	// writing is held for each step, and while the database cannot take one.
	writing sync.Mutex

	primary, standby *pgtemp.Server
	// The first two instances are near, which reaches Postgres directly, and far, which goes through links.
	instances []*harness.Server
	near, far *harness.Server
	links     map[*pgtemp.Server]*pgtest.Link
	clients   *harness.Clients
	// clientLink leads to near. It gets its clients on first use.
	clientLink func() *pgtest.Link
	// steady has only near, and must keep its connection unless near ends.
	steady *harness.Follower
	// backlog is what a worker has had of a queue of everything.
	backlog *backlog
	// capture is that of tables.
	capture string
}

// clusterOptions is how a cluster is built.
type clusterOptions struct {
	// flags has those of each instance.
	flags      [][]string
	dropChance float64
	isSoak     bool
	// settings are those of Postgres.
	settings []string
}

func newCluster(t *testing.T, source string, random *rand.Rand, setting clusterOptions) *cluster {
	// A restart would otherwise remove WAL that the standby has yet to fetch.
	s := &cluster{t: t, source: source, primary: pgtest.Own(t, append(setting.settings, "wal_keep_size=512MB")...), capture: "triggers"}
	if pgtest.CapturesWAL() {
		s.capture = "wal"
	}
	first := pgtest.NewIn(t, s.primary)
	first.Do("CREATE ROLE feed LOGIN REPLICATION PASSWORD 'feed'")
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
	s.world = harness.Worlds[source](t, s.db, rand.New(rand.NewPCG(random.Uint64(), 0)))
	if setting.isSoak {
		s.world.Enlarge()
	}

	harness.MustRun(t, "migrate", "--source", source, "--database-url", first.URL)
	s.db.Do(grantAll)

	feed := url.UserPassword("feed", "feed")
	s.feedURL = either(direct, feed)
	var bases []string
	for i, flags := range setting.flags {
		hosts := [][]string{direct, linked, direct}[i]
		instance := harness.Serve(t, source, either(hosts, feed), slices.Concat(flags, harness.WithQueues, []string{"--query-timeout", "2s"})...)
		s.instances, bases = append(s.instances, instance), append(bases, instance.Base())
	}
	s.near, s.far = s.instances[0], s.instances[1]
	s.clients = harness.NewClients(t, source, s.world, random, bases...)
	s.clients.Folds = setting.isSoak
	s.clients.AddOnEachTransport(setting.dropChance)
	s.steady = s.clients.Add(" that stays", harness.DialWebSocket, 0, s.near.Base()).AwaitSubscribed()
	s.clientLink = sync.OnceValue(s.linkClients)
	s.backlog = newBacklog(s.world.WholeSubscription(), s.instances...)
	return s
}

func (s *cluster) write() {
	for range 8 {
		s.step()
	}
}

// step leaves no takeover half done. That is a stall of its own, which would outlast a fault's.
func (s *cluster) step() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.world.Step()
	if s.source == "memento" && s.db.Count("SELECT count(*) FROM bkp_traces") > 0 {
		s.world.Step()
	}
}

// outage checks that readyz tells the truth on both sides of it.
func (s *cluster) outage(begin, end func()) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.outageAtRest(begin, end)
}

func (s *cluster) outageAtRest(begin, end func()) {
	begin()
	s.near.AwaitReadiness(http.StatusServiceUnavailable)
	end()
	s.db.Reset()
	for _, instance := range s.instances {
		instance.AwaitReadiness(http.StatusOK)
	}
}

func (s *cluster) resumePrimary() { must(s.t, s.primary.Resume(s.t.Context())) }

func (s *cluster) terminateBackends() {
	eventually(s.t, "a backend has been terminated", func() bool {
		return s.db.Count("SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'feed'") > 0
	})
}

func (s *cluster) timeOutStatements() {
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

func (s *cluster) blackHoleDatabase() {
	link := s.links[s.primary]
	before := link.Swallowed()
	link.Sever()
	s.write()
	eventually(s.t, "the link swallows something", func() bool { return link.Swallowed() > before })
	s.far.AwaitReadiness(http.StatusServiceUnavailable)
	link.Mend()
}

// linkClients adds clients that notice a silent link.
func (s *cluster) linkClients() *pgtest.Link {
	s.writing.Lock()
	defer s.writing.Unlock()
	link := pgtest.NewLink(s.t, s.near.Address)
	s.clients.Add(" behind a dead link", func(ctx context.Context, base string, request url.Values) harness.Stream {
		return harness.DialClientWith(ctx, base, client.Options{Request: request, SilenceTimeout: time.Second})
	}, 0, link.Address+"/wax").AwaitSubscribed()
	if harness.HasNode() {
		dial := harness.NewClientBridge(s.t).Dialer(object{"silenceMs": 1000})
		s.clients.Add(" in JavaScript behind a dead link", dial, 0, link.Address+"/wax").AwaitSubscribed()
	}
	return link
}

func (s *cluster) blackHoleClient() {
	link := s.clientLink()
	before := link.Swallowed()
	link.Sever()
	eventually(s.t, "the link swallows something", func() bool {
		s.step()
		return link.Swallowed() > before
	})
	link.Mend()
}

func (s *cluster) killInstance() {
	if err := s.far.End(syscall.SIGKILL); err == nil {
		s.t.Fatal("the instance was not killed")
	}
	s.write()
	s.far.Start()
}

func (s *cluster) restartInTurn() {
	// A client that is behind may still be reading what its old connection had sent.
	old := s.steady.Connects.Load()
	for _, instance := range []*harness.Server{s.far, s.near} {
		must(s.t, instance.End(syscall.SIGTERM))
		s.write()
		instance.Start()
	}
	eventually(s.t, "the steady client is back", func() bool { return s.steady.GreetedOn.Load() > old })
}

var otherCapture = map[string]string{"wal": "triggers", "triggers": "wal"}

func (s *cluster) migration() []string {
	return []string{"migrate", "--source", "table", "--capture", s.capture, "--database-url", s.primary.URL(s.db.Config().ConnConfig.Database)}
}

func (s *cluster) useCapture(capture string) {
	if s.source == "table" && s.capture != capture {
		s.capture = capture
		harness.MustRun(s.t, s.migration()...)
	}
}

// switchCapture goes to the other capture and back, each time after a migrate that is killed.
func (s *cluster) switchCapture(random *rand.Rand) {
	for range 2 {
		s.capture = otherCapture[s.capture]
		args := s.migration()
		killed := harness.Background(s.t, harness.Pgfeed(s.t, args...))
		for range random.IntN(40) {
			s.step()
		}
		_ = killed.End(syscall.SIGKILL)
		s.write()
		harness.MustRun(s.t, args...)
		s.write()
	}
}

func (s *cluster) promoteStandby() {
	// The standby has no copy of a slot, which would be a loss.
	s.useCapture("triggers")
	s.writing.Lock()
	defer s.writing.Unlock()
	standby := s.db.On(s.standby)
	defer standby.Close()
	// With asynchronous replication, a promotion could otherwise lose what the model has, or what a server numbers late.
	eventually(s.t, "all that has committed is numbered", func() bool {
		return s.source != "table" || s.db.Count("SELECT count(*) FROM pgfeed.inbox") == 0
	})
	s.db.AwaitReplay(standby)
	s.outageAtRest(s.primary.Crash, standby.Promote)
	if s.db.Count("SELECT inet_server_port()") != int64(s.standby.Port) {
		s.t.Fatal("the writer is not on the promoted standby")
	}
	s.primary, s.standby = s.standby, s.primary
}

// survives runs a fault, during which a subscriber must stay connected.
func (s *cluster) survives(fault func()) func() {
	return func() {
		before := s.steady.Connects.Load()
		fault()
		if s.steady.Connects.Load() != before {
			s.t.Errorf("a subscriber lost its connection: %v", s.steady.LastLoss.Load())
		}
	}
}

// matrix has every fault but the promotion, after which there is no standby.
func (s *cluster) matrix(random *rand.Rand) []func() {
	faults := []func(){
		s.survives(func() { s.outage(s.primary.Stop, s.resumePrimary) }),
		s.survives(func() { s.outage(s.primary.Crash, s.resumePrimary) }),
		s.survives(s.terminateBackends), s.survives(s.timeOutStatements), s.survives(s.blackHoleDatabase),
		s.survives(s.holdLock), s.survives(s.revokeGrants), s.survives(s.failWrites), s.survives(s.freezeInstance),
		s.blackHoleClient, s.killInstance, s.restartInTurn,
	}
	if s.source == "table" {
		faults = append(faults, s.survives(func() { s.switchCapture(random) }))
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// overtake starts a client that reads nothing until the end, when pruning has passed it and it must be told.
func (s *cluster) overtake() (end func()) {
	overtaken := harness.Follow(s.near, harness.DialPages, s.world.WholeSubscription().Request).AwaitSubscribed()
	resume := overtaken.Stall()
	return func() {
		s.world.PruneAll()
		resume()
		overtaken.AwaitRefusal("history_unavailable")
	}
}

func TestNothingIsLostOrDoubledUnderFaults(t *testing.T) {
	pgtest.Slow(t, "it waits out each fault for each source")
	t.Parallel()
	for source := range harness.Worlds {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
				s := newCluster(t, source, random, clusterOptions{flags: [][]string{harness.SmallLimits, harness.SmallLimits}, dropChance: 0.05})
				prunePastAReader := s.overtake()
				faults := append(s.matrix(random), s.survives(s.promoteStandby))
				for i, fault := range faults {
					s.write()
					if i == len(faults)/2 {
						s.clients.AddOnEachTransport(0)
					}
					fault()
				}
				s.write()
				events, items := s.clients.Verify(), s.backlog.verify(s.near, false)
				prunePastAReader()
				t.Logf("faults=%d events=%d items=%d", len(faults)+1, events, items)
			})
		})
	}
}
