package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// Options configure a [Store]. A field that is left zero takes its default.
type Options struct {
	// Feed keeps these queues apart from those of other chains in the same
	// database. Instances with one feed share their queues. Defaults to the kind of source.
	Feed string
	// MaxQueues caps the feed's queues, each of which costs a subscription. Defaults to 1,000.
	MaxQueues int
	// MaxDepth caps the items of one queue, which then stops filling until it has room. Defaults to 1,000,000.
	MaxDepth int64
	// MaxBatch caps the items of one pull. Defaults to 10,000.
	MaxBatch int
	// Forwarder, unless it is nil, gives a status its field of that name.
	Forwarder func(queue string) *reader.ForwarderStatus
	// Logger hears of failures. Defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics takes the store's collectors. By default they are not registered.
	Metrics prometheus.Registerer
}

// Store is one instance's way to the queues. It is safe for concurrent use.
type Store struct {
	options   Options
	db        *database
	source    *source
	editor    *editor
	upkeepDue signal

	members   *membership
	health    *sourceHealth
	origins   *origins
	watchers  *watchers
	regrouper *regrouper
	upkeep    *upkeep
	listener  *listener.Listener

	// A store is new until Run is called, and then runs until it stops. A new
	// one takes watchers but fills no queue. Once it has stopped, every watcher fails.
	hasRun  atomic.Bool
	started chan struct{}
	stop    context.CancelCauseFunc
}

// New returns a store, which serves while [Store.Run] and the hub run. The
// pool's database needs the migrations for queues; it need not be the source's.
// The store may make two more connections like the pool's: for its heartbeat while the pool is busy, and
// to listen, unless it has the hub's database and is made before the hub runs.
func New(pool *pgxpool.Pool, h *fanout.Hub, options Options) *Store {
	inner := (*hub.Hub)(h)
	options.Feed = cmp.Or(options.Feed, inner.Source().Kind())
	options.MaxQueues = cmp.Or(options.MaxQueues, 1000)
	options.MaxDepth = cmp.Or(options.MaxDepth, 1_000_000)
	options.MaxBatch = cmp.Or(options.MaxBatch, 10_000)
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("part", "queues")
	db, upkeepDue := newDatabase(pool, options.Feed, inner.Source().Kind(), options.Logger), newSignal()
	source, members, failures := newSource(inner, db), newMembership(db), &failures{byWork: map[work]failure{}}
	life, stop := context.WithCancelCause(context.Background())
	s := &Store{
		options: options, db: db, source: source, upkeepDue: upkeepDue, members: members, stop: stop, started: make(chan struct{}),
		editor:   &editor{db: db, source: source},
		health:   &sourceHealth{hub: inner, members: members},
		origins:  &origins{db: db, source: source, members: members, upkeepDue: upkeepDue},
		listener: listener.New(pool, itemChannel{}, listener.Options{Logger: options.Logger}),
	}
	s.listener.Share(inner.Listener(), channel)
	metrics := newMetrics(s)
	s.watchers = &watchers{
		db: db, members: members, failures: failures, metrics: metrics, maxBatch: options.MaxBatch, life: life,
		byNumber: map[int64]*Watcher{}, waitLists: map[int64]*waitList{}, visitors: map[string]*Watcher{},
	}
	fillers := &fillers{
		db: db, source: source, editor: s.editor, members: members, health: s.health, origins: s.origins, failures: failures,
		metrics: metrics, upkeepDue: upkeepDue, onAdded: s.watchers.wake,
		slots: semaphore.NewWeighted(max(1, int64(pool.Config().MaxConns)/2)), retrySlots: semaphore.NewWeighted(1),
		byQueue: map[int64]*filler{}, stalledAt: map[int64]time.Time{},
	}
	s.regrouper = &regrouper{db: db, source: source, members: members, failures: failures, due: newSignal(), onRegrouped: s.watchers.wake}
	s.upkeep = &upkeep{db: db, members: members, origins: s.origins, fillers: fillers, watchers: s.watchers, regrouper: s.regrouper, due: upkeepDue}
	s.watchers.onEmptied = fillers.noteEmptied
	members.report = func() (*int64, []stallReport) {
		stalled := map[stall][]int64{}
		fillers.addStalls(stalled)
		failures.addStalls(stalled)
		return s.health.usableFinal(), reportsOf(stalled)
	}
	return s
}

var errStopped = &reader.Error{Code: reader.CodeShuttingDown, Retry: true, Message: "the server is shutting down; watch again"}

// Run fills queues and wakes watchers until ctx ends. It then ends every watcher
// with [reader.CodeShuttingDown], and returns nil. It fails at once if the
// queues' tables cannot be used, or another indexer's chain has the feed's name. A store runs only once.
func (s *Store) Run(ctx context.Context) error {
	hadRun := s.hasRun.Swap(true)
	if hadRun {
		return errors.New("queue: the store has been run before")
	}
	defer s.stop(errStopped)

	// However busy the pool is, the others must not take this instance for dead.
	config := s.db.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns, config.MaxConnIdleTime, config.HealthCheckPeriod = 1, 0, 0, deadAfter, deadAfter
	own, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return err
	}
	defer pgtx.ClosePool(own)
	if err := s.members.beat(ctx, own); pgcode.Is(err, pgcode.OtherFormat) {
		return errors.New(pgcode.Message(err))
	} else if pgcode.Is(err, pgcode.NoSuchSchema, pgcode.NoSuchFunction, pgcode.NoSuchTable, pgcode.NoSuchColumn, pgcode.NoPrivilege, pgcode.ReadOnlyTransaction) {
		return errors.New("queues cannot be kept here: " + pgcode.Message(err) + "; run `pgfeed migrate` and `pgfeed grant ROLE`, " +
			"or keep the queues in a writable database with --state-url")
	}
	defer s.members.leave(ctx, own)
	if err := s.origins.checkFeed(ctx); err != nil {
		return err
	}
	close(s.started)

	waiting := s.listener.Follow("watchers", s.watchers.wakeWaiting)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.listener.Run(ctx) })
	group.Go(func() error { s.members.run(ctx, own); return nil })
	group.Go(func() error { s.health.run(ctx); return nil })
	group.Go(func() error { s.origins.run(ctx); return nil })
	// Nothing announces a lease that has run out, so the pulls look after each round.
	group.Go(func() error { s.upkeep.run(ctx, waiting.Wake); return nil })
	group.Go(func() error { s.regrouper.run(ctx); return nil })
	return group.Wait()
}

// Started is closed once [Store.Run] is past the checks at which it fails.
func (s *Store) Started() <-chan struct{} { return s.started }

// Watch begins to watch a queue. On an exclusive one that has a watcher, it
// fails with [reader.CodeConflict]. Ctx bounds this call alone.
func (s *Store) Watch(ctx context.Context, name string) (*Watcher, error) {
	if err := s.checkWatching(); err != nil {
		return nil, err
	}
	return s.watchers.add(ctx, name)
}

func (s *Store) checkWatching() error {
	if s.watchers.life.Err() != nil {
		return errStopped
	}
	return s.origins.checkChain()
}

// itemChannel tells every instance that some queue has items to give.
type itemChannel struct{}

const (
	channel     = "pgfeed_queues"
	announceSQL = `SELECT pg_notify('` + channel + `', '')`
)

func (itemChannel) Kind() string        { return "queues" }
func (itemChannel) CommitTable() string { return "pgfeed.queues" }

func (itemChannel) Channels(context.Context) ([]string, error) { return []string{channel}, nil }
