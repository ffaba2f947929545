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
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/pgcode"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// Options configure a [Store]. A zero takes the default.
type Options struct {
	// Feed keeps these queues apart from those of other chains in the same
	// database. It defaults to the kind of source.
	Feed string
	// MaxQueues caps the feed's queues: 1,000.
	MaxQueues int
	// MaxDepth caps the items of one queue: 1,000,000.
	MaxDepth int64
	// MaxBatch caps the items of one pull: 10,000.
	MaxBatch int
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Metrics takes the store's collectors, if it is set.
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

	// upkeepDue starts a round of upkeep before its time.
	upkeepDue  signal
	failureLog rate.Sometimes

	mu sync.Mutex
	// lines has the queues that are watched here, and fillers those that are filled here.
	lines       map[int64]*line
	fillers     map[int64]*filler
	watchers    map[int64]*Watcher
	lastWatcher int64
}

// New returns a store, which serves while [Store.Run] and the hub run. The
// pool's database needs the migrations for queues; it need not be the source's.
func New(pool *pgxpool.Pool, hub *fanout.Hub, options Options) *Store {
	options.Feed = cmp.Or(options.Feed, hub.Kind())
	options.MaxQueues = cmp.Or(options.MaxQueues, 1000)
	options.MaxDepth = cmp.Or(options.MaxDepth, 1_000_000)
	options.MaxBatch = cmp.Or(options.MaxBatch, 10_000)
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("part", "queues")
	s := &Store{
		pool: pool, hub: hub, options: options, instance: rand.Text(), upkeepDue: newSignal(),
		lines: map[int64]*line{}, fillers: map[int64]*filler{}, watchers: map[int64]*Watcher{},
		listener: listener.New(pool, itemChannel{}, listener.Options{Logger: options.Logger}),
	}
	s.failureLog.Interval = 10 * time.Second
	s.metrics = newMetrics(s)
	return s
}

// Run fills queues and wakes watchers until ctx ends, and then returns nil.
// It fails at once if the queues' tables cannot be used. Call it once.
func (s *Store) Run(ctx context.Context) error {
	if err := s.beat(ctx); pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoPrivilege, pgcode.ReadOnlyTransaction) {
		return errors.New("queues cannot be kept here: " + pgcode.Message(err) + "; run `pgfeed migrate` and grant pgfeed's role " +
			"its tables in the schema pgfeed, or keep the queues in a writable database with --state-url")
	}
	waiting := s.listener.Follow("watchers", s.wakeWaiting)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.listener.Run(ctx) })
	group.Go(func() error { s.keepUp(ctx, waiting); return nil })
	return group.Wait()
}

// itemChannel tells every instance that some queue has items to give.
type itemChannel struct{}

const announceSQL = `SELECT pg_notify('pgfeed_queues', '')`

func (itemChannel) Kind() string        { return "queues" }
func (itemChannel) CommitTable() string { return "pgfeed.queues" }

func (itemChannel) Channels(context.Context) ([]string, error) { return []string{"pgfeed_queues"}, nil }

const queryTimeout = 30 * time.Second

// transact runs statements as one transaction in one round trip, so that an
// instance that vanishes leaves no lock behind.
func (s *Store) transact(ctx context.Context, queue func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var transaction pgx.Batch
	transaction.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	// The tables swing between empty and huge, so their statistics mislead. And an ack must outlast a crash.
	transaction.Queue(`SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`)
	queue(&transaction)
	transaction.Queue("COMMIT")
	return s.pool.SendBatch(ctx, &transaction).Close()
}

// scanInto reads a statement's one row, and leaves the targets alone if it has none.
func scanInto(targets ...any) func(pgx.Rows) error {
	return forEach(targets, func() {})
}

func forEach(targets []any, each func()) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			each()
			return nil
		})
		return err
	}
}

// forClient keeps a database's own words in the log.
func (s *Store) forClient(err error) error {
	if _, coded := errors.AsType[*reader.Error](err); coded || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	s.logFailure(err)
	return &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: "the queues' database does not answer; try again"}
}

func (s *Store) logFailure(err error) {
	s.failureLog.Do(func() { s.options.Logger.Warn("a statement failed", "error", err) })
}

// signal wakes one goroutine, and merges what comes before it has woken.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
