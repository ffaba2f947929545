// Package fanout serves one source to many subscribers.
//
// A [Hub] reads and encodes each row near the source's tip once, into a buffer
// that all subscribers share. A subscriber that is further back reads the
// database for itself until it has caught up. No subscriber has a queue of its
// own, so one that is slow costs no memory and delays no other.
package fanout

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// Options configure a [Hub]. A field that is left zero takes its default.
type Options struct {
	// Wake is how the hub notices commits. Defaults to [listener.Auto].
	Wake listener.Mode
	// PollInterval is the pause between reads while no notifications can be
	// heard. A shorter one lowers latency and costs more queries. Defaults to 250 ms.
	PollInterval time.Duration
	// MaxSubscribers caps the subscriptions of all protocols together. Defaults to 10,000.
	MaxSubscribers int
	// MaxSubscribersPerVisitor caps the subscriptions that are made for one
	// visitor, as named by [WithVisitor]. By default there is no cap.
	MaxSubscribersPerVisitor int
	// History is the same source on a replica. If it is set, subscribers that
	// are behind read final events there, as far as it has them.
	History reader.Source
	// BufferBytes is the memory for recent events. With more, a client can be
	// slower, or away for longer, before it needs the database. Defaults to 64 MiB.
	BufferBytes int
	// CatchUpReads is how many subscribers may read for themselves at once. The
	// default leaves [ReservedConnections] of the pool to the hub, and is at least 1.
	CatchUpReads int
	// QueryTimeout ends one read, which is then tried again. Defaults to 30 s.
	QueryTimeout time.Duration
	// Patience is how long a subscriber waits for a database that is behind its
	// cursor, or that fails its reads alone, before it is told to retry. Defaults to 30 s.
	Patience time.Duration
	// Heartbeat is the silence after which a subscriber gets "progress". One that
	// asked for progress=quiet waits five times as long. Defaults to 5 s.
	Heartbeat time.Duration
	// Logger hears of failures and stalls. Defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics takes the hub's collectors. By default they are not registered.
	Metrics prometheus.Registerer
}

// ReservedConnections is what the two shared tails and the status need of a pool.
const ReservedConnections = 3

// Hub hands out subscriptions to one source. It is safe for concurrent use.
type Hub struct {
	pool     *pgxpool.Pool
	source   reader.Source
	options  Options
	listener *listener.Listener
	metrics  *metrics

	// headTail follows the head, with forks, and finalTail the final block.
	headTail, finalTail *tail
	confirmed           confirmedTails
	// epochs counts the starts of all tails.
	epochs atomic.Uint64

	// numbering watches the source's sequencer, if it has one.
	numbering watchdog.Watchdog

	subscriptions registry
	// delivered counts the events and forks that have been handed out.
	delivered atomic.Int64

	slots    *semaphore.Weighted
	visitors visitors
	// turns lets subscribers read for themselves.
	turns *turns
	// replicaBackAt is when History may be asked again, in Unix nanoseconds.
	replicaBackAt atomic.Int64
	// catchUpBytes is what subscribers' own reads hold in memory.
	catchUpBytes atomic.Int64
	statusCalls  singleflight.Group
	// failureLog keeps an outage from being logged once for each subscriber.
	failureLog rate.Sometimes

	// state is hubNew, hubRunning or hubStopped, in that order.
	state atomic.Int32
	// life ends with Run, which then waits for the reads under way.
	life    context.Context
	end     context.CancelFunc
	readsMu sync.Mutex
	reads   sync.WaitGroup
}

// A new hub takes subscriptions and serves them history, but notices no commit
// and so calls none of them live. One that has stopped refuses them.
const (
	hubNew int32 = iota
	hubRunning
	hubStopped
)

// New returns a hub, which serves while [Hub.Run] runs. The pool is the
// source's; the hub makes one more connection like its own to listen on, and a source may make one for each tail.
func New(pool *pgxpool.Pool, source reader.Source, options Options) *Hub {
	options.MaxSubscribers = cmp.Or(options.MaxSubscribers, 10_000)
	options.BufferBytes = cmp.Or(options.BufferBytes, 64<<20)
	options.CatchUpReads = cmp.Or(options.CatchUpReads, max(1, int(pool.Config().MaxConns)-ReservedConnections))
	options.QueryTimeout = cmp.Or(options.QueryTimeout, 30*time.Second)
	options.Patience = cmp.Or(options.Patience, 30*time.Second)
	options.Heartbeat = cmp.Or(options.Heartbeat, 5*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())

	h := &Hub{
		pool:     pool,
		source:   source,
		options:  options,
		slots:    semaphore.NewWeighted(int64(options.MaxSubscribers)),
		turns:    newTurns(options.CatchUpReads),
		visitors: visitors{most: options.MaxSubscribersPerVisitor, slots: map[string]int{}},
		listener: listener.New(pool, source, listener.Options{
			Mode: options.Wake, PollInterval: options.PollInterval, Logger: options.Logger, Metrics: options.Metrics,
		}),
	}
	h.subscriptions.all, h.subscriptions.interval = map[*Subscription]struct{}{}, options.Heartbeat/sweepsPerHeartbeat
	h.failureLog.Interval = 10 * time.Second
	h.life, h.end = context.WithCancel(context.Background())
	// The tails are woken in the order in which they are made, and Go runs the last one first. The head is the more urgent.
	h.finalTail, h.headTail, h.confirmed.byNumber = newTail(h, false), newTail(h, true), map[int64]*tail{}
	h.finalTail.follower, h.headTail.follower = h.listener.Follow("final", h.finalTail.pass), h.listener.Follow("head", h.headTail.pass)
	if sequencer, ok := source.(reader.Sequencer); ok {
		h.listener.Lead("sequencer", func(ctx context.Context, _ time.Time) (bool, error) {
			ctx, cancel := context.WithTimeout(ctx, options.QueryTimeout)
			defer cancel()
			h.numbering.Begin()
			more, err := sequencer.Sequence(ctx)
			h.numbering.End(err)
			return more, err
		})
	}
	h.metrics = newMetrics(h)
	return h
}

// Run serves until ctx ends, and then ends every subscription with
// [reader.CodeShuttingDown] and returns nil. A hub runs only once.
func (h *Hub) Run(ctx context.Context) error {
	isFirst := h.state.CompareAndSwap(hubNew, hubRunning)
	if !isFirst {
		return errors.New("fanout: the hub has been run before")
	}
	defer h.stop()
	h.spawn(func() { h.watchStalls(h.life) })
	if maintainer, ok := h.source.(reader.Maintainer); ok {
		h.spawn(func() { maintainer.Maintain(h.life) })
	}
	return h.listener.Run(ctx)
}

func (h *Hub) stop() {
	h.readsMu.Lock()
	h.state.Store(hubStopped)
	h.end()
	h.readsMu.Unlock()

	wakeAll(h.subscriptions.list())
	h.headTail.closeReader()
	h.finalTail.closeReader()
	h.reads.Wait()
}

func (h *Hub) hasStopped() bool { return h.state.Load() == hubStopped }

// Activity returns how many subscriptions are open, and how many events and
// forks the hub has handed out since it was made. It asks no database.
func (h *Hub) Activity() (subscribers, delivered int64) {
	return int64(h.subscriptions.count()), h.delivered.Load()
}

// spawn runs work that Run will wait for, unless the hub has ended.
func (h *Hub) spawn(read func()) bool {
	h.readsMu.Lock()
	defer h.readsMu.Unlock()
	if h.hasStopped() {
		return false
	}
	h.reads.Go(read)
	return true
}

func (h *Hub) tailFor(filter reader.Filter) *tail {
	if filter.Reversible {
		return h.headTail
	}
	return h.finalTail
}
