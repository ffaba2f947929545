// Package queue keeps durable work queues in Postgres. A queue is a
// subscription whose events are stored as items, until a watcher acks them.
// Any number of instances may share the queues.
package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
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
	// Logger hears of failures. Defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics takes the store's collectors. By default they are not registered.
	Metrics prometheus.Registerer
}

// Store is one instance's way to the queues. It is safe for concurrent use.
type Store struct {
	pool     *pgxpool.Pool
	hub      *fanout.Hub
	options  Options
	listener *listener.Listener
	metrics  metrics
	instance string

	// A store is new until Run is called, and then runs until life ends. A new
	// one takes watchers but fills no queue. Once it has stopped, every watcher fails.
	hasRun atomic.Bool
	life   context.Context
	stop   context.CancelCauseFunc

	// These start a round of upkeep, a heartbeat or a round of regrouping before its time.
	upkeepDue, beatDue, regroupDue signal
	failureLog                     rate.Sometimes

	// Fillers get only a share of the pool, and whoever repeats a statement
	// that has failed gets less still. So a locked queue cannot crowd out the rest.
	fillSlots, fillRetrySlots, retrySlots *semaphore.Weighted
	// adding watches the fillers' inserts as a whole.
	adding watchdog.Watchdog
	source sourceHealth
	// origin names the source's database and chain. IsStranger says that the feed's queues are of another.
	origin     atomic.Pointer[string]
	isStranger atomic.Bool
	beats      beats

	mu sync.Mutex
	// lines has the queues that are watched here, and fillers those that are filled here.
	lines       map[int64]*line
	fillers     map[int64]*filler
	watchers    map[int64]*Watcher
	lastWatcher int64
	// roster is as the last round of upkeep found it.
	roster roster
	// failing has the work on each queue that has failed since it last succeeded.
	failing map[work]failures
	// stalledAt is when each queue was last stalled in this instance's hands.
	stalledAt map[int64]time.Time
}

// New returns a store, which serves while [Store.Run] and the hub run. The
// pool's database needs the migrations for queues; it need not be the source's.
// The store makes two more connections like the pool's, to listen and for its heartbeat.
func New(pool *pgxpool.Pool, hub *fanout.Hub, options Options) *Store {
	options.Feed = cmp.Or(options.Feed, hub.Kind())
	options.MaxQueues = cmp.Or(options.MaxQueues, 1000)
	options.MaxDepth = cmp.Or(options.MaxDepth, 1_000_000)
	options.MaxBatch = cmp.Or(options.MaxBatch, 10_000)
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("part", "queues")
	connections := int64(pool.Config().MaxConns)
	s := &Store{
		pool: pool, hub: hub, options: options, instance: rand.Text(), upkeepDue: newSignal(), beatDue: newSignal(), regroupDue: newSignal(),
		fillSlots: semaphore.NewWeighted(max(1, connections/2)), fillRetrySlots: semaphore.NewWeighted(1),
		retrySlots: semaphore.NewWeighted(max(1, connections/4)), failing: map[work]failures{}, stalledAt: map[int64]time.Time{},
		lines: map[int64]*line{}, fillers: map[int64]*filler{}, watchers: map[int64]*Watcher{},
		listener: listener.New(pool, itemChannel{}, listener.Options{Logger: options.Logger}),
	}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.failureLog.Interval = 10 * time.Second
	s.metrics = newMetrics(s)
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
	config := s.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	own, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return err
	}
	defer pgtx.ClosePool(own)
	if err := s.beat(ctx, own); pgcode.Is(err, pgcode.OtherFormat) {
		return errors.New(pgcode.Message(err))
	} else if pgcode.Is(err, pgcode.NoSuchSchema, pgcode.NoSuchFunction, pgcode.NoSuchTable, pgcode.NoSuchColumn, pgcode.NoPrivilege, pgcode.ReadOnlyTransaction) {
		return errors.New("queues cannot be kept here: " + pgcode.Message(err) + "; run `pgfeed migrate` and grant pgfeed's role " +
			"its tables in the schema pgfeed, or keep the queues in a writable database with --state-url")
	}
	defer s.leave(ctx, own)
	if err := s.checkFeed(ctx); err != nil {
		return err
	}

	waiting := s.listener.Follow("watchers", s.wakeWaiting)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.listener.Run(ctx) })
	group.Go(func() error { s.keepBeating(ctx, own); return nil })
	group.Go(func() error { s.keepProbing(ctx); return nil })
	group.Go(func() error { s.keepProving(ctx); return nil })
	group.Go(func() error { s.keepUp(ctx, waiting); return nil })
	group.Go(func() error { s.keepRegrouping(ctx); return nil })
	return group.Wait()
}

// every calls round at once, and then after each interval or signal until ctx ends.
//
//nolint:unparam // The intervals are equal, but each has its own reason.
func every(ctx context.Context, interval time.Duration, early signal, round func()) {
	for {
		round()
		select {
		case <-ctx.Done():
			return
		case <-early:
		case <-time.After(interval):
		}
	}
}

// itemChannel tells every instance that some queue has items to give.
type itemChannel struct{}

const announceSQL = `SELECT pg_notify('pgfeed_queues', '')`

func (itemChannel) Kind() string        { return "queues" }
func (itemChannel) CommitTable() string { return "pgfeed.queues" }

func (itemChannel) Channels(context.Context) ([]string, error) { return []string{"pgfeed_queues"}, nil }

// signal wakes one goroutine, and merges what comes before it has woken.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
