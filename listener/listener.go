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
	// fallbackInterval is how often followers read although no notification has come.
	fallbackInterval = 2 * time.Second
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

// Listener owns the connection that is told of commits. Whenever it has none, it polls.
type Listener struct {
	pool    *pgxpool.Pool
	source  Source
	options Options

	leader    *Follower
	followers []*Follower
	// temporary has the followers of FollowAWhile as its keys.
	temporary sync.Map
	listening atomic.Bool
	// decided closes when the first attempt to listen has ended either way.
	decided     chan struct{}
	markDecided func()
	// changed wakes the poller when listening has started or stopped.
	changed chan struct{}

	// host is nil unless its connection is shared. guests are those that share this one's, and change only before it runs.
	host   *Listener
	mu     sync.Mutex
	guests map[string]*Listener
	hasRun bool
	// hearing is nil until it has listened by NOTIFY, and is closed when that connection ends.
	hearing chan struct{}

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

// Follow adds a follower, and must be called before [Listener.Run].
func (l *Listener) Follow(name string, fetch Fetch) *Follower {
	follower := l.newFollower(name, fetch)
	l.followers = append(l.followers, follower)
	return follower
}

// FollowAWhile is [Listener.Follow] for any time. The caller runs the follower, until the context that it gives has ended.
func (l *Listener) FollowAWhile(name string, fetch Fetch) (follower *Follower, run func(context.Context)) {
	follower = l.newFollower(name, fetch)
	return follower, func(ctx context.Context) {
		l.temporary.Store(follower, nil)
		defer l.temporary.Delete(follower)
		// This covers the commits from before it was listed.
		follower.Wake()
		follower.run(ctx)
	}
}

// Lead sets the one fetch that must run after a commit before the followers
// can see it. They are woken after each of its calls, also one that fails. It
// must be called before [Listener.Run].
func (l *Listener) Lead(name string, fetch Fetch) {
	l.leader = l.newFollower(name, func(ctx context.Context, wokeAt time.Time) (bool, error) {
		defer l.wakeFollowers(wokeAt)
		return fetch(ctx, wokeAt)
	})
	l.leader.Wake()
}

func (l *Listener) newFollower(name string, fetch Fetch) *Follower {
	return &Follower{fetch: fetch, wakeups: make(chan time.Time, 1), logger: l.options.Logger.With("follower", name)}
}

// Mode returns the way in which commits are noticed now. It is never Auto.
func (l *Listener) Mode() Mode {
	switch {
	case !l.listening.Load():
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
	l.mu.Lock()
	l.hasRun = true
	l.mu.Unlock()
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

// wake starts the reads that follow a commit, which may or may not have happened.
func (l *Listener) wake() {
	if l.leader != nil {
		l.leader.Wake()
	} else {
		l.wakeFollowers(time.Now())
	}
}

// WakeFollowers is for a commit that the source has heard of by itself, and that the leader need not follow.
func (l *Listener) WakeFollowers() { l.wakeFollowers(time.Now()) }

func (l *Listener) wakeFollowers(at time.Time) {
	for _, follower := range l.followers {
		if !follower.paused.Load() {
			follower.wake(at)
		}
	}
	for follower := range l.temporary.Range {
		follower.(*Follower).wake(at)
	}
}

func (l *Listener) poll(ctx context.Context) {
	for {
		interval := l.options.PollInterval
		if l.listening.Load() {
			interval = max(interval, fallbackInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.changed:
		case <-time.After(interval):
		}
		l.wake()
	}
}

// setListening also causes a read, which covers the gap before a LISTEN.
func (l *Listener) setListening(listening bool) {
	if l.listening.Swap(listening) != listening {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
	l.markDecided()
}

func (l *Listener) keepListening(ctx context.Context) error {
	receive := l.listen
	switch l.options.Mode {
	case Auto, Notify:
		if l.host != nil {
			receive = l.listenAsGuest
		}
	case WAL:
		receive = l.replicate
	case Poll:
		l.setListening(false)
		return nil
	default:
		return fmt.Errorf("%q is not a wake mode", l.options.Mode)
	}

	var (
		pauses      = pause.Growing(2 * time.Second)
		hasListened bool
		lastReason  string
	)
	for {
		err := receive(ctx, func() {
			if hasListened {
				l.reconnects.Inc()
			}
			hasListened, lastReason = true, ""
			pauses.Reset()
			l.setListening(true)
			l.options.Logger.Info("listening for commits", "wake", l.Mode())
		})
		if ctx.Err() != nil {
			return nil
		}

		period, reason := pauses.NextBackOff(), "the listening connection failed"
		if permanent, ok := errors.AsType[*reader.Error](err); ok {
			if l.options.Mode != Auto && !hasListened {
				return fmt.Errorf("--wake %s cannot work: %s; or use --wake poll", l.options.Mode, permanent.Message)
			}
			period, reason, err = recheckInterval, permanent.Message, nil
		}
		l.setListening(false)
		if reason != lastReason {
			lastReason = reason
			l.logPolling(reason, err)
		}
		if !pause.For(ctx, period) {
			return nil
		}
	}
}

func (l *Listener) logPolling(reason string, err error) {
	logger := l.options.Logger.With("reason", reason, "interval", l.options.PollInterval)
	if err != nil {
		logger = logger.With("error", err)
	}
	logger.Warn("polling for commits")
}
