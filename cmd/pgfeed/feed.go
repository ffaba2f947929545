package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/forward"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
)

// feed is one that has passed every check that needs no database.
type feed struct {
	*feedConfig
	logger *slog.Logger
	// options lack the queues, which each opening makes anew.
	options      api.Options
	destinations map[string]destination.Destination
	// tasks run while it is served, and end it if they fail.
	tasks []func(context.Context, *fanout.Hub) error
	// metrics is nil while it is not served.
	metrics atomic.Pointer[prometheus.Registry]
}

func newFeed(ctx context.Context, c *feedConfig) (*feed, error) {
	access, limits := c.Access, c.Limits
	f := &feed{feedConfig: c, logger: c.logger().With("name", c.name()), destinations: map[string]destination.Destination{}}
	f.options = api.Options{
		Name:                  c.name(),
		JWKSURL:               string(access.JWKSURL),
		JWTIssuer:             access.JWTIssuer,
		JWTAudience:           access.JWTAudience,
		Public:                access.Public,
		AllowOrigins:          access.AllowOrigin,
		TrustedProxies:        access.TrustedProxy,
		MaxRequestsPerAddress: int(limits.MaxRequestsPerAddress),
		StallTimeout:          time.Duration(limits.StallTimeout),
		Compress:              c.Compress,
		Logger:                f.logger,
	}
	var badToken, badKey, badQueueToken error
	f.options.Tokens, badToken = readKeys("--token", access.Token)
	f.options.JWTSecrets, badKey = readKeys("--jwt-secret", access.JWTSecret)
	f.options.QueueTokens, badQueueToken = readKeys("--queue-token", c.Queues.QueueToken)
	err := errors.Join(badToken, badKey, badQueueToken)
	if err == nil && c.rules != nil && f.options.JWTSecrets == nil && f.options.JWKSURL == "" {
		err = errors.New("access rules apply only to signed tokens, so the feed needs jwt-secret or jwks-url")
	}
	if err == nil {
		err = c.check(ctx, f.options)
	}
	if err == nil {
		err = f.openDestinations()
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// check finds the mistakes that show without a database.
func (c *feedConfig) check(ctx context.Context, options api.Options) error {
	kind, err := c.kind()
	if err = cmp.Or(err, c.parseSlot()); err != nil {
		return err
	}
	for flag, url := range map[string]secret{"--state-url": c.Queues.StateURL, "--history-url": c.HistoryURL} {
		if _, err := poolConfig(url, 1); url != "" && err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	config, err := poolConfig(c.DatabaseURL, 1)
	if err != nil {
		return err
	}
	config.MinConns, config.MinIdleConns = 0, 0
	unused, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer unused.Close()
	source := kind.open(unused, c.sourceFlags, &c.serveFlags)
	store := queue.New(unused, fanout.New(unused, source, fanout.Options{}), c.queueOptions())
	for _, q := range c.queues {
		if err := store.Check(q.Name, q.Request); err != nil {
			return fmt.Errorf("queue %.64s: %w", q.Name, err)
		}
	}
	return cmp.Or(c.rules.CheckSource(source.(driver.Source)), options.Check(source))
}

func (f *feed) openDestinations() error {
	for _, q := range f.queues {
		if q.forward == nil {
			continue
		}
		to, err := q.forward.open(q.forward.To)
		if err != nil {
			return fmt.Errorf("queue %s: forward: %w", q.Name, err)
		}
		f.destinations[q.Name] = to
	}
	return nil
}

func (f *feed) close() {
	for _, to := range f.destinations {
		to.Close()
	}
}

// serve opens the databases, and serves them until ctx ends or they turn out to be of no use.
func (f *feed) serve(ctx context.Context, front *api.Server, onServing func()) error {
	registry := prometheus.NewRegistry()
	opened := &openFeed{feed: f, metrics: f.labelled(registry)}
	defer opened.closePools()
	if err := opened.open(ctx); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	// The hub and the queues outlast the clients and forwarders, whose last acks still count.
	core, stopCore := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return opened.hub.Run(core) })
	if opened.store != nil {
		group.Go(func() error { return opened.store.Run(core) })
	}
	group.Go(func() error {
		defer stopCore()
		defer f.metrics.Store(nil)
		return opened.serveClients(ctx, front, func() {
			f.metrics.Store(registry)
			onServing()
		})
	})
	return group.Wait()
}

func (o *openFeed) serveClients(ctx context.Context, front *api.Server, onServing func()) error {
	options := o.options
	if options.Queues = o.store; o.store != nil {
		select {
		case <-o.store.Started():
		case <-ctx.Done():
			return nil
		}
	}
	unmount, err := front.Mount(o.hub, options)
	if err != nil {
		return err
	}
	onServing()
	group, ctx := errgroup.WithContext(ctx)
	for _, q := range o.queues {
		if to := o.destinations[q.Name]; to != nil {
			metrics := prometheus.WrapRegistererWith(prometheus.Labels{"queue": q.Name}, o.metrics)
			group.Go(func() error {
				return q.forward.forward(ctx, forward.Inside{Store: o.store, Name: q.Name}, to, forward.Options{
					Logger: o.logger.With("queue", q.Name), Metrics: metrics, OnStart: func(status forwarderStatus) { o.forwarders.Store(q.Name, status) },
				})
			})
		}
	}
	for _, task := range o.tasks {
		group.Go(func() error { return task(ctx, o.hub) })
	}
	group.Go(func() error {
		<-ctx.Done()
		unmount()
		return nil
	})
	return group.Wait()
}

func (f *feed) labelled(registry *prometheus.Registry) prometheus.Registerer {
	return prometheus.WrapRegistererWith(prometheus.Labels{"name": f.name()}, registry)
}

// Gather reports a feed that is not served as down, so that the alerts of a lost database cover it.
func (f *feed) Gather() ([]*dto.MetricFamily, error) {
	registry := f.metrics.Load()
	if registry == nil {
		registry = prometheus.NewRegistry()
		f.labelled(registry).MustRegister(prometheus.CollectorFunc(hub.CollectDown))
	}
	return registry.Gather()
}
