// Package listener learns when a database has committed, and drives the reads
// that follow. A wake-up carries no data, so a missed one costs only time.
package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// Mode is a way to learn of commits.
type Mode string

const (
	// Auto is Notify where that is shown to work, and Poll elsewhere.
	Auto Mode = "auto"
	// Notify listens to the source's trigger, and fails at the start if it cannot.
	Notify Mode = "notify"
	// WAL follows logical replication, and fails at the start if it cannot.
	// Writers then need no NOTIFY, whose lock makes them commit one by one.
	WAL Mode = "wal"
	// Poll needs nothing but SELECT.
	Poll Mode = "poll"
)

const (
	// safetyNet is how often followers read although nothing was heard.
	safetyNet = 2 * time.Second
	// recheckInterval is how often a database that cannot notify is tried again.
	recheckInterval = 10 * time.Second
)

// Options configure a [Listener]. A zero takes the default.
type Options struct {
	// Mode defaults to Auto.
	Mode Mode
	// PollInterval applies whenever notifications cannot be heard: 250 ms.
	PollInterval time.Duration
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Metrics takes the listener's collectors, if it is set.
	Metrics prometheus.Registerer
}

// Source says where commits show. Every [reader.Source] is one.
type Source interface {
	Kind() string
	Channels(ctx context.Context) ([]string, error)
	CommitTable() string
}

// Listener owns the connection that hears commits. Whenever it has none, it polls.
type Listener struct {
	pool    *pgxpool.Pool
	source  Source
	options Options

	leader    *Follower
	followers []*Follower
	// guests has, as its keys, the followers that come and go.
	guests  sync.Map
	hearing atomic.Bool
	// decided closes when the first attempt to listen has ended either way.
	decided     chan struct{}
	markDecided func()
	// changed tells the poller that hearing has.
	changed chan struct{}

	notifications, reconnects prometheus.Counter
}

// New returns a listener for a source. It makes one connection beside the pool's.
func New(pool *pgxpool.Pool, source Source, options Options) *Listener {
	options.Mode = cmp.Or(options.Mode, Auto)
	options.PollInterval = cmp.Or(options.PollInterval, 250*time.Millisecond)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	l := &Listener{pool: pool, source: source, options: options, decided: make(chan struct{}), changed: make(chan struct{}, 1)}
	l.markDecided = sync.OnceFunc(func() { close(l.decided) })

	metrics := promauto.With(options.Metrics)
	l.notifications = metrics.NewCounter(prometheus.CounterOpts{
		Name: "pgfeed_notifications_total", Help: "Commits heard of, before they are merged.",
	})
	l.reconnects = metrics.NewCounter(prometheus.CounterOpts{
		Name: "pgfeed_listener_reconnects_total", Help: "Times that the listening connection was made again.",
	})
	for _, mode := range []Mode{Notify, WAL, Poll} {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "pgfeed_wake_mode", Help: "1 for the way in which commits are noticed now.",
			ConstLabels: prometheus.Labels{"mode": string(mode)},
		}, func() float64 {
			if l.Mode() == mode {
				return 1
			}
			return 0
		})
	}
	return l
}

// Mode returns the way in which commits are noticed now. It is never Auto.
func (l *Listener) Mode() Mode {
	switch {
	case !l.hearing.Load():
		return Poll
	case l.options.Mode == WAL:
		return WAL
	}
	return Notify
}

// Decided is closed once [Listener.Mode] reflects a first attempt to listen.
func (l *Listener) Decided() <-chan struct{} { return l.decided }

// Run drives the followers until ctx ends, and then returns nil.
func (l *Listener) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, follower := range append(l.followers, l.leader) {
		if follower != nil {
			group.Go(func() error { follower.run(ctx); return nil })
		}
	}
	group.Go(func() error { l.poll(ctx); return nil })
	group.Go(func() error { return l.keepListening(ctx) })
	return group.Wait()
}

func (l *Listener) poll(ctx context.Context) {
	for {
		interval := l.options.PollInterval
		if l.hearing.Load() {
			interval = max(interval, safetyNet)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.changed:
		case <-time.After(interval):
		}
		l.ring()
	}
}

// setHearing also causes a read, which covers the gap before a LISTEN.
func (l *Listener) setHearing(hearing bool) {
	if l.hearing.Swap(hearing) != hearing {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
	l.markDecided()
}

func (l *Listener) keepListening(ctx context.Context) error {
	hear := l.listen
	switch l.options.Mode {
	case Auto, Notify:
	case WAL:
		hear = l.replicate
	case Poll:
		l.setHearing(false)
		return nil
	default:
		return fmt.Errorf("%q is not a wake mode", l.options.Mode)
	}

	var (
		pauses     = pause.Growing(2 * time.Second)
		everHeard  bool
		lastReason string
	)
	for {
		err := hear(ctx, func() {
			if everHeard {
				l.reconnects.Inc()
			}
			everHeard, lastReason = true, ""
			pauses.Reset()
			l.setHearing(true)
			l.options.Logger.Info("listening for commits", "wake", l.Mode())
		})
		if ctx.Err() != nil {
			return nil
		}

		period, reason := pauses.NextBackOff(), "the listening connection failed"
		if lasting, ok := errors.AsType[*reader.Error](err); ok {
			if l.options.Mode != Auto && !everHeard {
				return fmt.Errorf("--wake %s cannot work: %s; or use --wake poll", l.options.Mode, lasting.Message)
			}
			period, reason, err = recheckInterval, lasting.Message, nil
		}
		l.setHearing(false)
		if reason != lastReason {
			lastReason = reason
			logPolling(l.options, reason, err)
		}
		if !pause.For(ctx, period) {
			return nil
		}
	}
}

func logPolling(options Options, reason string, err error) {
	logger := options.Logger.With("reason", reason, "interval", options.PollInterval)
	if err != nil {
		logger = logger.With("error", err)
	}
	logger.Warn("polling for commits")
}
