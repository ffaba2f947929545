package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// server is the wiring that serve and demo share.
type server struct {
	name, kind string
	flags      *serveFlags
	logger     *slog.Logger
	registry   *prometheus.Registry
	pools      []*pgxpool.Pool
	hub        *fanout.Hub
	// queues is nil while they are off.
	queues *queue.Store
	ports

	tokens, signingKeys, queueTokens []string
}

// newServer checks the databases and takes the ports. Only run gives them back.
func newServer(ctx context.Context, chosen sourceFlags, databaseURL secret, flags *serveFlags) (*server, error) {
	s := &server{kind: chosen.Source, name: cmp.Or(flags.Name, chosen.Source), flags: flags, registry: prometheus.NewRegistry()}
	s.logger = flags.logger().With("name", s.name)

	err := s.readSecrets()
	if err == nil {
		err = s.openHub(ctx, chosen, databaseURL)
	}
	if err == nil && flags.Queues.QueueToken != nil {
		err = s.openQueues(ctx, cmp.Or(flags.Queues.StateURL, databaseURL))
	}
	if err == nil {
		err = s.open(ctx, flags)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *server) readSecrets() error {
	var badToken, badKey, badQueueToken error
	s.tokens, badToken = readKeys("--token", s.flags.Access.Token)
	s.signingKeys, badKey = readKeys("--jwt-secret", s.flags.Access.JWTSecret)
	s.queueTokens, badQueueToken = readKeys("--queue-token", s.flags.Queues.QueueToken)
	return errors.Join(badToken, badKey, badQueueToken)
}

func (s *server) metrics() prometheus.Registerer {
	return prometheus.WrapRegistererWith(prometheus.Labels{"name": s.name}, s.registry)
}

func (s *server) openHub(ctx context.Context, chosen sourceFlags, databaseURL secret) error {
	if err := s.flags.parseSlot(); err != nil {
		return err
	}
	kind, err := chosen.kind()
	if err != nil {
		return err
	}
	limits := s.flags.Limits
	pool, err := connect(ctx, databaseURL, int(limits.CatchUpReads)+hub.ReservedConnections)
	if err != nil {
		return err
	}
	s.pools = append(s.pools, pool)
	source := kind.open(pool, chosen, s.flags)
	if err := s.awaitSource(ctx, source); err != nil {
		return err
	}

	options := fanout.Options{
		Wake:                     s.flags.Wake,
		PollInterval:             time.Duration(s.flags.PollInterval),
		MaxSubscribers:           int(limits.MaxSubscribers),
		MaxSubscribersPerVisitor: int(limits.MaxSubscribersPerAddress),
		BufferBytes:              int(limits.Buffer),
		CatchUpReads:             int(limits.CatchUpReads),
		QueryTimeout:             time.Duration(limits.QueryTimeout),
		Patience:                 time.Duration(limits.CursorWait),
		Logger:                   s.logger,
		Metrics:                  s.metrics(),
	}
	if s.flags.HistoryURL != "" {
		replica, err := connectReplica(ctx, s.flags.HistoryURL, int(limits.CatchUpReads))
		if err != nil {
			return fmt.Errorf("--history-url: %w", err)
		}
		s.pools, options.History = append(s.pools, replica), kind.open(replica, chosen, s.flags)
	}
	s.hub = fanout.New(pool, source, options)
	return nil
}

// awaitSource fails at once over what somebody must mend, but sits out a lock or a slow answer for a while.
func (s *server) awaitSource(ctx context.Context, source reader.Source) error {
	const patience = time.Minute
	_, err := backoff.Retry(ctx, func() (reader.Status, error) {
		checking, cancel := context.WithTimeout(ctx, time.Duration(s.flags.Limits.QueryTimeout))
		defer cancel()
		status, err := source.Status(checking)
		if err != nil && reader.Classify(err) != reader.Transient {
			return status, backoff.Permanent(err)
		}
		// The source itself knows that it only has to wait, which clients and /readyz can then be told.
		if _, isCoded := errors.AsType[*reader.Error](err); isCoded {
			s.logger.Warn("the source is not ready", "error", err)
			return status, nil
		}
		return status, err
	}, backoff.WithMaxElapsedTime(patience), backoff.WithNotify(func(err error, _ time.Duration) {
		s.logger.Warn("waiting for the database", "error", err)
	}))
	return err
}

// openQueues gives them a pool of their own, so that workers never hold up the streams.
func (s *server) openQueues(ctx context.Context, databaseURL secret) error {
	flags := s.flags.Queues
	pool, err := connect(ctx, databaseURL, int(flags.QueueConnections))
	if err != nil {
		return fmt.Errorf("queues: %w", err)
	}
	s.pools = append(s.pools, pool)
	s.queues = queue.New(pool, s.hub, queue.Options{
		Feed: s.name, MaxQueues: int(flags.MaxQueues), MaxDepth: int64(flags.MaxQueueDepth), MaxBatch: int(flags.MaxBatch),
		Logger: s.logger, Metrics: s.metrics(),
	})
	return nil
}

// run serves, beside any further tasks, until ctx ends or one of them fails.
func (s *server) run(ctx context.Context, tasks ...func(context.Context) error) error {
	defer s.close()
	s.logger.Info("serving", "source", s.kind, "listen", s.clients.Addr().String(), "metrics", s.scrapers.Addr().String())
	defer s.logger.Info("stopped")

	group, ctx := errgroup.WithContext(ctx)
	// The hub and the queues outlast the clients, whose last acks still count.
	core, stopCore := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer stopCore()
		return s.serveClients(ctx)
	})
	group.Go(func() error { return s.hub.Run(core) })
	if s.queues != nil {
		group.Go(func() error { return s.queues.Run(core) })
	}
	group.Go(func() error { return serveMetrics(ctx, s.scrapers, s.registry) })
	for _, task := range tasks {
		group.Go(func() error { return task(ctx) })
	}
	return group.Wait()
}

func (s *server) serveClients(ctx context.Context) error {
	access, limits := s.flags.Access, s.flags.Limits
	return api.Serve(ctx, s.clients, s.hub, api.Options{
		Name:                  s.name,
		Tokens:                s.tokens,
		JWTSecrets:            s.signingKeys,
		JWKSURL:               string(access.JWKSURL),
		JWTIssuer:             access.JWTIssuer,
		JWTAudience:           access.JWTAudience,
		Public:                access.Public,
		AllowOrigins:          access.AllowOrigin,
		TrustedProxies:        access.TrustedProxy,
		MaxRequestsPerAddress: int(limits.MaxRequestsPerAddress),
		StallTimeout:          time.Duration(limits.StallTimeout),
		Compress:              s.flags.Compress,
		Queues:                s.queues,
		QueueTokens:           s.queueTokens,
		WebRTC:                s.peers,
		WebRTCAddress:         s.flags.Queues.WebrtcAddress,
		Logger:                s.logger,
	})
}

func (s *server) close() {
	s.ports.close()
	for _, pool := range s.pools {
		pgtx.ClosePool(pool)
	}
}
