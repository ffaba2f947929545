// Package api serves a hub over HTTP: its routes, access and limits.
package api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/datachannel"
	"github.com/pgfeed/pgfeed/api/internal/intake"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// Options configure [Serve], or a [Server] and each of its hubs. A zero takes the default.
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

func (o Options) withDefaults() Options {
	o.StallTimeout, o.Logger = cmp.Or(o.StallTimeout, time.Minute), cmp.Or(o.Logger, slog.Default())
	return o
}

// Check returns the error for which a source would not be served with these options. It connects to nothing.
func (o Options) Check(source reader.Source) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	o.Name, o.Logger = cmp.Or(o.Name, source.Kind()), slog.New(slog.DiscardHandler)
	_, err := newGate(ctx, nil, source.(driver.Source).Traits(), o)
	return err
}

// Serve answers on a listener until ctx ends. It then tells every client to
// resume, closes the listener and all connections, and returns nil.
func Serve(ctx context.Context, listener net.Listener, h *fanout.Hub, options Options) error {
	s, err := NewServer(listener, options)
	if err != nil {
		return err
	}
	if _, err := s.Mount(h, options); err != nil {
		s.Close()
		return err
	}
	return s.Serve(ctx)
}

// Server answers for several hubs on one listener, each under its name.
type Server struct {
	listener net.Listener
	options  Options
	// limits has the part of a gate that concerns connections.
	limits *gate
	// peers is nil without a socket for WebRTC.
	peers *datachannel.Answerer
	// life ends as it shuts down.
	life context.Context
	end  context.CancelCauseFunc

	mu sync.RWMutex
	// feeds has a name from when it is first expected or mounted.
	feeds map[string]*feed
	names []string
}

// NewServer takes the listener over, and the socket for WebRTC. Of the options it uses only those two, WebRTCAddress,
// StallTimeout, Logger, and for connections that have yet to send a request MaxRequestsPerAddress and TrustedProxies.
func NewServer(listener net.Listener, options Options) (_ *Server, err error) {
	s := &Server{listener: listener, options: options.withDefaults(), feeds: map[string]*feed{}, limits: &gate{pace: access.Pace{PerSecond: options.MaxRequestsPerAddress}}}
	s.life, s.end = context.WithCancelCause(context.Background())
	if s.limits.proxies, err = access.NewProxies(options.TrustedProxies); err == nil && options.WebRTC != nil {
		s.peers, err = datachannel.NewAnswerer(options.WebRTC, options.WebRTCAddress)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close is for a server that will not be served.
func (s *Server) Close() {
	s.end(session.ErrShuttingDown)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, f := range s.mounted() {
		f.stop(ended)
	}
	_ = s.listener.Close()
	if s.peers != nil {
		s.peers.Close()
	}
	if s.options.WebRTC != nil {
		_ = s.options.WebRTC.Close()
	}
}

// Serve is as the function of that name. Hubs may be mounted before it and meanwhile.
func (s *Server) Serve(ctx context.Context) (err error) {
	defer s.Close()
	clients := newClients(s.options.StallTimeout)
	limited := intake.Listen(s.listener, intake.Options{
		HandshakeTimeout: handshakeTimeout, PerVisitor: 4 * s.options.MaxRequestsPerAddress, VisitorOf: s.limits.cappedVisitor,
	})
	defer func() { _ = limited.Close() }()
	// Requests have the caller's values.
	requests, endRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	server := &http.Server{
		Handler:           intake.Handler(clients.track(http.HandlerFunc(s.route))),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       clients.admit,
		ConnState:         limited.ConnState,
		ReadHeaderTimeout: handshakeTimeout,
		IdleTimeout:       s.options.StallTimeout,
		MaxHeaderBytes:    wire.MaxMessageBytes,
		ErrorLog:          slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelWarn),
	}

	served := make(chan error, 1)
	go func() { served <- server.Serve(limited) }()
	select {
	case err = <-served:
	case <-ctx.Done():
	}

	endRequests(session.ErrShuttingDown)
	s.end(session.ErrShuttingDown)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	var ending sync.WaitGroup
	for _, f := range s.mounted() {
		ending.Go(func() { f.stop(grace) })
	}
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
