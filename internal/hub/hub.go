// Package hub is the engine behind package fanout, which describes it. The protocols and the queues use it directly.
package hub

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

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/turns"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/internal/rules"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// Options are described in package fanout.
type Options struct {
	Wake                                     listener.Mode
	PollInterval                             time.Duration
	MaxSubscribers, MaxSubscribersPerVisitor int
	Access                                   *rules.Rules
	History                                  reader.Source
	BufferBytes, CatchUpReads                int
	QueryTimeout, Patience, Heartbeat        time.Duration
	Logger                                   *slog.Logger
	Metrics                                  prometheus.Registerer
}

// ReservedConnections is what the two shared tails and the status need of a pool.
const ReservedConnections = 3

// Hub hands out subscriptions to one source. It is safe for concurrent use.
type Hub struct {
	pool     *pgxpool.Pool
	source   driver.Source
	syntax   driver.Syntax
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
	// turns lets subscribers read for themselves, and starts lets sessions subscribe.
	turns, starts *turns.Turns
	pacer         pacer
	// subscribedAt is when the last subscription began, in Unix nanoseconds.
	subscribedAt atomic.Int64
	// replicaBackAt is when History may be asked again, in Unix nanoseconds.
	replicaBackAt atomic.Int64
	// catchUpBytes is what subscribers' own reads hold in memory.
	catchUpBytes atomic.Int64
	statusCalls  singleflight.Group
	// These keep an outage, or a rule that does not fit, from being logged once for each subscriber.
	failureLog, misfitLog rate.Sometimes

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
func New(pool *pgxpool.Pool, source driver.Source, options Options) *Hub {
	options.MaxSubscribers = cmp.Or(options.MaxSubscribers, 10_000)
	options.BufferBytes = cmp.Or(options.BufferBytes, 64<<20)
	options.CatchUpReads = cmp.Or(options.CatchUpReads, max(1, int(pool.Config().MaxConns)-ReservedConnections))
	options.QueryTimeout = cmp.Or(options.QueryTimeout, 30*time.Second)
	options.Patience = cmp.Or(options.Patience, 30*time.Second)
	options.Heartbeat = cmp.Or(options.Heartbeat, 5*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())

	h := &Hub{
		pool:    pool,
		source:  source,
		syntax:  source.Syntax(),
		options: options,
		slots:   semaphore.NewWeighted(int64(options.MaxSubscribers)),
		// The last turn is kept for starts, so that slow reads never keep a client from subscribing.
		turns:    turns.New(options.CatchUpReads, min(options.CatchUpReads-1, 1), 1),
		starts:   turns.New(maxStarts, 0, listsOfAPage),
		visitors: visitors{most: options.MaxSubscribersPerVisitor, slots: map[string]int{}},
		listener: listener.New(pool, source, listener.Options{
			Mode: options.Wake, PollInterval: options.PollInterval, Logger: options.Logger, Metrics: options.Metrics,
		}),
	}
	h.subscriptions.all, h.subscriptions.interval = map[*Subscription]struct{}{}, options.Heartbeat/sweepsPerHeartbeat
	h.failureLog.Interval, h.misfitLog.Interval = 10*time.Second, 10*time.Second
	h.life, h.end = context.WithCancel(context.Background())
	// The tails are woken in the order in which they are made, and Go runs the last one first. The head is the more urgent.
	h.finalTail, h.headTail, h.confirmed.byNumber = newTail(h, false), newTail(h, true), map[int64]*tail{}
	h.finalTail.follower, h.headTail.follower = h.listener.Follow("final", h.finalTail.pass), h.listener.Follow("head", h.headTail.pass)
	if sequencer, ok := source.(driver.Sequencer); ok {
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

// Listener is for the queues, which share its connection.
func (h *Hub) Listener() *listener.Listener { return h.listener }

// Run serves until ctx ends, and then ends every subscription with
// [reader.CodeShuttingDown] and returns nil. A hub runs only once.
func (h *Hub) Run(ctx context.Context) error {
	isFirst := h.state.CompareAndSwap(hubNew, hubRunning)
	if !isFirst {
		return errors.New("fanout: the hub has been run before")
	}
	defer h.stop()
	h.spawn(func() { h.watchStalls(h.life) })
	if maintainer, ok := h.source.(driver.Maintainer); ok {
		h.spawn(func() { maintainer.Maintain(h.life) })
	}
	if streamer, ok := h.source.(driver.Streamer); ok {
		h.spawn(func() { streamer.Stream(h.life, h.listener.WakeFollowers) })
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

func (h *Hub) tailFor(query driver.Query) *tail {
	if query.IsReversible() {
		return h.headTail
	}
	return h.finalTail
}
