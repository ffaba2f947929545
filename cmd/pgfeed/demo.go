package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pgfeed/pgfeed/internal/pgtemp"
)

type demoCommand struct {
	Source string `default:"memento" enum:"${sources}" help:"The kind of database to simulate: ${enum}."`
	serveFlags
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
	return ignoreInterrupt(ctx, c.perform(ctx, postgres.URL("postgres")))
}

func (c *demoCommand) perform(ctx context.Context, databaseURL string) error {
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
	if err := install(ctx, writer, kind.migrations, upFor(c.Wake)); err != nil {
		return err
	}

	// Its rows are made up, so they need no token.
	c.Public = len(c.Token) == 0
	s, err := newServer(ctx, c.Source, databaseURL, &c.serveFlags)
	if err != nil {
		return err
	}
	show.Introduce(os.Stdout, s.clients.Addr().String()+"/"+s.name, s.scrapers.Addr().String())
	return s.run(ctx, show.Write, func(ctx context.Context) error { return show.Watch(ctx, os.Stdout, s.hub) })
}
