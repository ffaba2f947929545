package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/demo"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

type demoCommand struct {
	Source  string `default:"memento" enum:"${demos}" help:"The kind of database to simulate: ${enum}."`
	Capture string `default:"triggers" enum:"triggers,wal" help:"How the source table captures changes: ${enum}."`
	serveFlags
}

func (c *demoCommand) Validate() error {
	if c.Capture == "wal" && c.Source != "table" {
		return errors.New("--capture is only for --source table")
	}
	return nil
}

func (c *demoCommand) Run(ctx context.Context) (err error) {
	// A closed pipe, as after "| head", must be an error that leaves time to clean up.
	signal.Ignore(syscall.SIGPIPE)
	fmt.Println("Starting a throwaway Postgres ...")
	postgres, err := pgtemp.Start(ctx)
	if err != nil {
		return ignoreInterrupt(ctx, err)
	}
	defer func() { err = errors.Join(err, postgres.Close()) }()
	return ignoreInterrupt(ctx, c.perform(ctx, secret(postgres.URL("postgres"))))
}

func (c *demoCommand) perform(ctx context.Context, databaseURL secret) error {
	writer, err := connect(ctx, databaseURL, 2)
	if err != nil {
		return err
	}
	defer writer.Close()
	kind := sources[c.Source]
	show, err := kind.demo(ctx, writer)
	if err != nil {
		return err
	}
	chosen := sourceFlags{Source: c.Source, Indexer: indexerFile{show.Indexer}}
	options := wakeOptions(c.Wake, kind.source(writer, chosen, &c.serveFlags).CommitTable())
	if err := install(ctx, writer, kind.migrations, options); err != nil {
		return err
	}
	if c.Capture == "wal" {
		if err := changelog.CaptureFromWAL(ctx, writer, changelog.CaptureOptions{}); err != nil {
			return err
		}
	}

	// These may have come from the environment, and the demo must not join a real deployment's queues or replica.
	c.Queues.StateURL, c.HistoryURL, c.SlotURL = "", "", ""
	// Its rows are made up, so they need no token.
	c.Access.Public = c.Access.Token == nil && c.Access.JWTSecret == nil && c.Access.JWKSURL == ""
	var madeUpToken string
	if c.Queues.QueueToken == nil {
		madeUpToken = rand.Text()
		c.Queues.QueueToken = []secret{secret(madeUpToken)}
	}
	s, err := newServer(ctx, []*feedConfig{{settings: settings{sourceFlags: chosen, databaseFlags: databaseFlags{databaseURL}, serveFlags: c.serveFlags}}}, false)
	if err != nil {
		return err
	}
	scheme := "http://"
	if c.Access.TLSCert != "" {
		scheme = "https://"
	}
	show.Introduce(os.Stdout, demo.Where{
		Base: scheme + s.clients.Addr().String() + "/" + s.feeds[0].name(), Metrics: s.scrapers.Addr().String(),
		DatabaseURL: string(databaseURL), Program: invocation(), QueueToken: madeUpToken, NeedsToken: !c.Access.Public,
	})
	s.feeds[0].tasks = []func(context.Context, *fanout.Hub) error{
		func(ctx context.Context, _ *fanout.Hub) error { return show.Write(ctx, os.Stdout) },
		func(ctx context.Context, h *fanout.Hub) error { return show.Watch(ctx, os.Stdout, h) },
	}
	return s.run(ctx)
}

// invocation is the command that runs this program again.
func invocation() string {
	if strings.Contains(os.Args[0], "go-build") {
		return "go run ./cmd/pgfeed"
	}
	return os.Args[0]
}
