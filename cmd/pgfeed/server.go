package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
)

// server is the wiring that serve and demo share.
type server struct {
	name     string
	flags    *serveFlags
	logger   *slog.Logger
	registry *prometheus.Registry
	pool     *pgxpool.Pool
	hub      *fanout.Hub

	clients, scrapers net.Listener
}

// newServer checks the database and takes the ports. Only run gives them back.
func newServer(ctx context.Context, kind, databaseURL string, flags *serveFlags) (_ *server, err error) {
	s := &server{name: cmp.Or(flags.Name, kind), flags: flags, registry: prometheus.NewRegistry()}
	s.logger = flags.logger().With("name", s.name)
	defer func() {
		if err != nil {
			s.close()
		}
	}()

	if s.pool, err = connect(ctx, databaseURL, int(flags.CatchUpReads)+fanout.ReservedConnections); err != nil {
		return nil, err
	}
	source := sources[kind].open(s.pool, flags)
	checking, cancel := context.WithTimeout(ctx, time.Duration(flags.QueryTimeout))
	defer cancel()
	if _, err := source.Status(checking); err != nil {
		return nil, err
	}

	var sockets net.ListenConfig
	if s.clients, err = sockets.Listen(ctx, "tcp", flags.Listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if s.scrapers, err = sockets.Listen(ctx, "tcp", flags.MetricsListen); err != nil {
		return nil, fmt.Errorf("--metrics-listen: %w", err)
	}

	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.hub = fanout.New(s.pool, source, fanout.Options{
		Wake:           flags.Wake,
		PollInterval:   time.Duration(flags.PollInterval),
		MaxSubscribers: int(flags.MaxSubscribers),
		BufferBytes:    int(flags.Buffer),
		CatchUpReads:   int(flags.CatchUpReads),
		QueryTimeout:   time.Duration(flags.QueryTimeout),
		Patience:       time.Duration(flags.CursorWait),
		Logger:         s.logger,
		Metrics:        prometheus.WrapRegistererWith(prometheus.Labels{"name": s.name}, s.registry),
	})
	return s, nil
}

// run serves, beside any further tasks, until ctx ends or one of them fails.
func (s *server) run(ctx context.Context, tasks ...func(context.Context) error) error {
	defer s.close()
	s.logger.Info("serving", "source", s.hub.Kind(), "listen", s.clients.Addr().String(), "metrics", s.scrapers.Addr().String())
	defer s.logger.Info("stopped")

	group, ctx := errgroup.WithContext(ctx)
	for _, task := range append(tasks, s.hub.Run, s.serveClients, s.serveMetrics) {
		group.Go(func() error { return task(ctx) })
	}
	return group.Wait()
}

func (s *server) serveClients(ctx context.Context) error {
	return api.Serve(ctx, s.clients, s.hub, api.Options{
		Name: s.name, StallTimeout: time.Duration(s.flags.StallTimeout), Logger: s.logger,
		Tokens: s.flags.Token, Public: s.flags.Public, AllowOrigins: s.flags.AllowOrigin,
	})
}

func (s *server) serveMetrics(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	const patience = 30 * time.Second
	metrics := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience}
	defer context.AfterFunc(ctx, func() { _ = metrics.Close() })()
	if err := metrics.Serve(s.scrapers); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) close() {
	for _, listener := range []net.Listener{s.clients, s.scrapers} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	if s.pool != nil {
		s.pool.Close()
	}
}
