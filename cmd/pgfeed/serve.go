package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/pgfeed/pgfeed/listener"
)

type serveCommand struct {
	Source string `required:"" enum:"${sources}" help:"The kind of database: ${enum}."`
	databaseFlags
	serveFlags
}

type serveFlags struct {
	Name          string `help:"The first path segment of the routes, such as wax. The default is the source."`
	Listen        string `default:"127.0.0.1:8080" help:"Where clients connect."`
	MetricsListen string `default:"127.0.0.1:8081" help:"Where /metrics is served."`

	Wake         listener.Mode `default:"auto" enum:"${wakeModes}" help:"How commits are noticed: ${enum}."`
	PollInterval duration      `default:"250ms" help:"The pause between reads when polling."`

	Token       []string `help:"A token that every data route needs. Repeat it to rotate."`
	Public      bool     `help:"Serve the table source without a token."`
	AllowOrigin []string `placeholder:"ORIGIN" help:"Sites whose pages may connect, or *. The default is any for a chain, and the server's own for the table source."`

	Retain duration `default:"7d" help:"How long the table source keeps a change."`

	MaxSubscribers count    `default:"10000" help:"The cap on subscriptions, over all protocols."`
	Buffer         size     `default:"64MiB" help:"Memory for recent events."`
	CatchUpReads   count    `default:"4" help:"How many subscribers may read the database for themselves at once."`
	HistoryBlocks  count    `default:"50000" help:"The most blocks that one filtered read looks through."`
	HistoryRows    count    `default:"1000" help:"The most rows in one read of history."`
	LogRows        count    `default:"1000" help:"The most rows in one read near the head."`
	QueryTimeout   duration `default:"30s" help:"How long one read may take before it is tried again."`
	CursorWait     duration `default:"30s" help:"How long a cursor that is ahead of the database waits for it."`
	StallTimeout   duration `default:"60s" help:"How long a client may take no bytes and answer no ping, or stay without subscribing."`

	LogFormat string     `default:"text" enum:"text,json" help:"The form of log lines: ${enum}."`
	LogLevel  slog.Level `default:"info" help:"The least that is logged: debug, info, warn or error."`
}

func (c *serveCommand) Run(ctx context.Context) error {
	s, err := newServer(ctx, c.Source, c.DatabaseURL, &c.serveFlags)
	if err != nil {
		return err
	}
	return s.run(ctx)
}

func (f *serveFlags) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
