// Package api serves a hub over HTTP: its routes, access and limits.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/intake"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/hub"
)

// Options configure [Serve]. A zero takes the default.
type Options struct {
	// Name is the first path segment of the routes. It defaults to the kind of source.
	Name string
	// Tokens, if there are any, are the secrets of which every data route needs one.
	Tokens []string
	// JWTSecrets and JWKSURL make a token necessary too, and admit JSON Web Tokens: those that
	// one of the secrets has signed with HS256, and those signed by a key that the URL publishes.
	// Such a token opens what its claim "pgfeed" grants, as [fanout.WithGrants] describes, until its "exp".
	JWTSecrets []string
	JWKSURL    string
	// JWTIssuer and JWTAudience, where they are set, must be a token's "iss" and among its "aud".
	JWTIssuer, JWTAudience string
	// Public serves a source without tokens although its [reader.Traits] do not
	// call it public, as those of tables do not. That is otherwise refused.
	Public bool
	// AllowOrigins are the sites whose pages may connect, or "*". The default is
	// any for a public source, and the server's own for any other.
	AllowOrigins []string
	// TrustedProxies are the addresses or networks whose X-Forwarded-For names the client.
	TrustedProxies []string
	// MaxRequestsPerAddress caps the requests a second of one address, or of a signed token's subject: no cap.
	MaxRequestsPerAddress int
	// Compress offers permessage-deflate on the native WebSocket.
	Compress bool

	// Queues are served if there are QueueTokens, one of which their routes need.
	Queues      *queue.Store
	QueueTokens []string
	// WebRTC is the UDP socket for watchers that ask for it. Serve closes it.
	WebRTC net.PacketConn
	// WebRTCAddress is the IP address to advertise for it, if not its own.
	WebRTCAddress string

	// StallTimeout drops a client that neither takes bytes nor answers a ping,
	// or that connects and never subscribes: 60 s.
	StallTimeout time.Duration
	// Logger defaults to slog's.
	Logger *slog.Logger
}

const (
	handshakeTimeout = 10 * time.Second
	// shutdownGrace is how long clients get to hear that they should resume.
	shutdownGrace = 3 * time.Second
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Serve answers on a listener until ctx ends. It then tells every client to
// resume, closes the listener and all connections, and returns nil.
func Serve(ctx context.Context, listener net.Listener, h *fanout.Hub, options Options) error {
	inner := (*hub.Hub)(h)
	options.Name = cmp.Or(options.Name, inner.Source().Kind())
	options.StallTimeout = cmp.Or(options.StallTimeout, time.Minute)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	defer func() { _ = listener.Close() }()
	if options.WebRTC != nil {
		defer func() { _ = options.WebRTC.Close() }()
	}
	if !namePattern.MatchString(options.Name) {
		return fmt.Errorf("the name %q is not one path segment of letters, digits, dots, dashes and underscores", options.Name)
	}
	sessions := session.NewEngine(inner, options.StallTimeout)
	defer sessions.Shutdown(ctx)
	requests, endRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endRequests(nil)
	signed, err := access.NewVerifier(requests, access.VerifierOptions{
		Secrets: options.JWTSecrets, JWKSURL: options.JWKSURL, Issuer: options.JWTIssuer, Audience: options.JWTAudience, Logger: options.Logger,
	})
	if err != nil {
		return err
	}
	tokens := access.NewTokens(options.Tokens).OrSigned(signed)
	routes := newRoutes(sessions, tokens, options)
	gate, err := newGate(listener.Addr(), inner.Source().Traits(), tokens, options, routes)
	if err != nil {
		return err
	}

	awaitWatchers, err := mountQueues(requests, routes, sessions, options)
	if err != nil {
		return err
	}
	defer awaitWatchers()
	clients := newClients(options.StallTimeout)
	limited := intake.Listen(listener, intake.Options{
		HandshakeTimeout: handshakeTimeout, PerVisitor: 4 * options.MaxRequestsPerAddress, VisitorOf: gate.cappedVisitor,
	})
	defer func() { _ = limited.Close() }()
	server := &http.Server{
		Handler:           intake.Handler(clients.track(gate)),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       clients.admit,
		ConnState:         limited.ConnState,
		ReadHeaderTimeout: handshakeTimeout,
		IdleTimeout:       options.StallTimeout,
		MaxHeaderBytes:    wire.MaxMessageBytes,
		ErrorLog:          slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
	}

	served := make(chan error, 1)
	go func() { served <- server.Serve(limited) }()
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	endRequests(session.ErrShuttingDown)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	var ending sync.WaitGroup
	ending.Go(func() { sessions.Shutdown(grace) })
	_ = server.Shutdown(grace) // What outlasts the grace is closed below.
	clients.drain(grace)
	ending.Wait()
	_ = server.Close()
	if err == nil {
		err = <-served
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
