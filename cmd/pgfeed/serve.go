package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"github.com/pgfeed/pgfeed/listener"
)

type serveCommand struct {
	configFlag
	sourceFlags
	databaseFlags
	serveFlags
}

// serveFlags has the tag shared on those that concern the process, and so cannot differ between feeds.
type serveFlags struct {
	Name          string `help:"The first path segment of the routes, such as wax. The default is the source."`
	Listen        string `default:"127.0.0.1:8080" shared:"" help:"Where clients connect."`
	MetricsListen string `default:"127.0.0.1:8081" shared:"" help:"Where /metrics is served."`

	Wake         listener.Mode `default:"auto" enum:"${wakeModes}" help:"How commits are noticed: ${enum}."`
	PollInterval duration      `default:"250ms" help:"The pause between reads when polling."`
	slotFlags
	HistoryURL      secret   `placeholder:"URL" help:"A replica to read final history from, or @FILE."`
	Retain          duration `placeholder:"7d" help:"How long the table source keeps a change. It is stored in the database, and the default is what is stored there, or else 7d."`
	SourceRetention duration `placeholder:"AGE" help:"The least history that a Memento database keeps, such as 2d. With rare traces, it lets clients stay away for that long and not just an hour."`
	Compress        bool     `help:"Offer permessage-deflate on the native WebSocket."`

	logFlags

	Access accessFlags     `embed:"" group:"Access:"`
	Limits limitFlags      `embed:"" group:"Limits:"`
	Queues queueServeFlags `embed:"" group:"Queues:"`
}

type accessFlags struct {
	Token        []secret `sep:"none" placeholder:"SECRET" help:"A token that every data route needs, or @FILE. Repeat it to rotate."`
	JWTSecret    []secret `name:"jwt-secret" sep:"none" placeholder:"SECRET" help:"Admit tokens that this secret has signed with HS256, or @FILE. Repeat it to rotate."`
	JWKSURL      secret   `name:"jwks-url" placeholder:"URL" help:"Admit tokens that a key at this URL has signed."`
	JWTIssuer    string   `name:"jwt-issuer" placeholder:"ISS" help:"The iss that a signed token must have."`
	JWTAudience  string   `name:"jwt-audience" placeholder:"AUD" help:"The aud that a signed token must have."`
	Public       bool     `help:"Serve a private source, such as table, without a token."`
	AllowOrigin  []string `placeholder:"ORIGIN" help:"Sites whose pages may connect, or *. The default is any for a chain, and the server's own for a private source."`
	TrustedProxy []string `placeholder:"CIDR" help:"Proxies whose X-Forwarded-For names the client."`
	TLSCert      string   `placeholder:"FILE" and:"tls" shared:"" help:"A PEM certificate chain, to serve TLS. It is read again when it changes."`
	TLSKey       string   `placeholder:"FILE" and:"tls" shared:"" help:"The certificate's PEM key."`
}

type limitFlags struct {
	MaxSubscribers           count    `default:"10000" help:"The cap on subscriptions, over all protocols."`
	MaxSubscribersPerAddress uint16   `placeholder:"N" help:"The cap on the subscriptions of one address, or of a signed token's subject. The default is none."`
	MaxRequestsPerAddress    uint16   `placeholder:"N" help:"The cap on the requests a second of one address, or of a signed token's subject. The default is none."`
	Buffer                   size     `default:"64MiB" help:"Memory for recent events."`
	CatchUpReads             count    `default:"4" help:"How many subscribers may read the database for themselves at once."`
	HistoryBlocks            count    `default:"50000" help:"The most blocks of Memento or an indexer that one filtered read looks through."`
	HistoryRows              count    `default:"1000" help:"The most rows in one read of history."`
	LogRows                  count    `default:"1000" help:"The most rows in one read above Memento's final block."`
	QueryTimeout             duration `default:"30s" help:"How long one read may take before it is tried again."`
	CursorWait               duration `default:"30s" help:"How long a cursor that is ahead of the database waits for it."`
	StallTimeout             duration `default:"60s" help:"How long a client may take no bytes and answer no ping, or stay without subscribing."`
}

type queueServeFlags struct {
	QueueToken []secret `sep:"none" placeholder:"SECRET" help:"A token that the queue routes need, or @FILE. Without one, queues are off."`
	stateFlags
	MaxQueues        count  `default:"1000" help:"The cap on queues."`
	MaxQueueDepth    count  `default:"1000000" help:"The cap on one queue's items."`
	MaxBatch         count  `default:"10000" help:"The cap on one pull's items."`
	QueueConnections count  `default:"8" help:"Database connections for queues."`
	WebrtcPort       uint16 `placeholder:"PORT" shared:"" help:"The UDP port for WebRTC, on the address of --listen. The default is any free one."`
	WebrtcAddress    string `placeholder:"IP" shared:"" help:"The address at which WebRTC peers reach this server, if it is behind NAT."`
}

func (c *serveCommand) Run(ctx context.Context, command *kong.Context) (err error) {
	paceCollector()
	feeds := []*feedConfig{{settings: settings{sourceFlags: c.sourceFlags, databaseFlags: c.databaseFlags, serveFlags: c.serveFlags}}}
	if c.Config != "" {
		if feeds, err = readConfig(c.Config, command, false); err != nil {
			return err
		}
	}
	s, err := newServer(ctx, feeds, c.Config != "")
	if err != nil {
		return err
	}
	return s.run(ctx)
}

type logFlags struct {
	LogFormat string     `default:"text" shared:"" enum:"text,json" help:"The form of log lines: ${enum}."`
	LogLevel  slog.Level `default:"info" help:"The least that is logged: debug, info, warn or error."`
}

func (f logFlags) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
