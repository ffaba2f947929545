package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

// startWait is how long the first clients wait for feeds that are being opened, so that a plain start refuses none.
const startWait = 2 * time.Second

// server serves feeds on one listener.
type server struct {
	feeds []*feed
	// isFromFile has a feed that fails tried again. Otherwise its failure ends the server.
	isFromFile bool
	logger     *slog.Logger
	front      *api.Server
	ports
}

// newServer checks all that needs no database, and takes the ports. Only run gives them back.
func newServer(ctx context.Context, configs []*feedConfig, isFromFile bool) (_ *server, err error) {
	shared := &configs[0].serveFlags
	s := &server{isFromFile: isFromFile, logger: shared.logger()}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	// A connection has no feed until it sends a request, so the most lenient limits apply to it.
	options := api.Options{WebRTCAddress: shared.Queues.WebrtcAddress, Logger: s.logger, MaxRequestsPerAddress: int(shared.Limits.MaxRequestsPerAddress)}
	for _, config := range configs {
		f, err := newFeed(ctx, config)
		if err != nil {
			return nil, config.blame(err, isFromFile)
		}
		s.feeds = append(s.feeds, f)
		options.StallTimeout = max(options.StallTimeout, f.options.StallTimeout)
		options.TrustedProxies = append(options.TrustedProxies, f.options.TrustedProxies...)
		if options.MaxRequestsPerAddress = max(options.MaxRequestsPerAddress, f.options.MaxRequestsPerAddress); slices.ContainsFunc(s.feeds, isUncapped) {
			options.MaxRequestsPerAddress = 0
		}
	}
	if err := s.open(ctx, shared, slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.options.QueueTokens != nil })); err != nil {
		return nil, err
	}
	options.WebRTC = s.peers
	s.front, err = api.NewServer(s.clients, options)
	return s, err
}

func isUncapped(f *feed) bool { return f.options.MaxRequestsPerAddress == 0 }

// blame names the feed, if it is one of a file's.
func (c *feedConfig) blame(err error, isFromFile bool) error {
	if err != nil && isFromFile {
		return fmt.Errorf("feed %s: %w", c.name(), err)
	}
	return err
}

// run serves until ctx ends.
func (s *server) run(ctx context.Context) error {
	defer s.close()
	addresses := []any{"listen", s.clients.Addr().String(), "metrics", s.scrapers.Addr().String()}
	if s.isFromFile {
		s.logger.Info("listening", addresses...)
	}
	group, serving := errgroup.WithContext(ctx)
	var (
		tries     []context.Context
		gatherers []prometheus.Gatherer
	)
	for i, f := range s.feeds {
		firstTry, tried := context.WithTimeout(serving, startWait)
		tries, gatherers = append(tries, firstTry), append(gatherers, f)
		s.front.Expect(f.name(), "the feed is starting")
		group.Go(func() error {
			defer tried()
			// Feeds that start together would have their timers go off together.
			pause.For(serving, time.Duration(i)*20*time.Millisecond%time.Second)
			return s.keepServing(serving, f, tried, addresses)
		})
	}
	group.Go(func() error {
		for _, firstTry := range tries {
			<-firstTry.Done()
		}
		return s.front.Serve(serving)
	})
	group.Go(func() error { return serveMetrics(serving, s.scrapers, gatherers...) })
	if err := group.Wait(); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	s.logger.Info("stopped")
	return nil
}

func (s *server) keepServing(ctx context.Context, f *feed, tried func(), addresses []any) error {
	const longestPause = 5 * time.Second
	pauses, lastFailure, loggedAt := pause.Growing(longestPause), "", time.Time{}
	for {
		err := f.serve(ctx, s.front, func() {
			f.logger.Info("serving", append([]any{"source", f.Source}, addresses...)...)
			lastFailure = ""
			tried()
		})
		if !s.isFromFile {
			return err
		} else if ctx.Err() != nil {
			return nil
		}
		// The reason may name hosts and roles, and these clients have shown no token.
		s.front.Expect(f.name(), "the feed's database cannot be used; the server's log has the reason")
		tried()
		if failure := fmt.Sprint(err); failure != lastFailure || time.Since(loggedAt) > time.Minute {
			f.logger.Error("the feed is not served; trying again", "error", err)
			lastFailure, loggedAt = failure, time.Now()
		}
		pause.For(ctx, pauses.NextBackOff())
	}
}

func (s *server) close() {
	s.ports.close()
	for _, f := range s.feeds {
		f.close()
	}
}
