package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/doctor"
	"github.com/pgfeed/pgfeed/listener"
)

type doctorCommand struct {
	configFlag
	sourceFlags
	databaseFlags
	stateFlags
	slotFlags
	Wake listener.Mode `default:"auto" enum:"${wakeModes}" help:"How the servers will notice commits: ${enum}."`
}

func (c *doctorCommand) Run(ctx context.Context, command *kong.Context) error {
	if c.Config == "" {
		flags := serveFlags{Wake: c.Wake, slotFlags: c.slotFlags, Queues: queueServeFlags{stateFlags: c.stateFlags}}
		return (&feedConfig{settings: settings{sourceFlags: c.sourceFlags, databaseFlags: c.databaseFlags, serveFlags: flags}}).examine(ctx, nil)
	}
	feeds, err := readConfig(c.Config, command, false)
	if err != nil {
		return err
	}
	var failures error
	for _, config := range feeds {
		fmt.Printf("Feed %s\n", config.name())
		f, err := newFeed(ctx, config)
		if err == nil {
			f.close()
			err = config.examine(ctx, config.differences)
		}
		failures = errors.Join(failures, config.blame(err, true))
	}
	return failures
}

func (c *feedConfig) examine(ctx context.Context, differences func(context.Context) (int, error)) error {
	kind, err := c.kind()
	if err = cmp.Or(err, c.parseSlot()); err != nil {
		return err
	}
	return c.withPool(ctx, func(pool *pgxpool.Pool) error {
		return c.Queues.withState(ctx, c.databaseFlags, func(state *pgxpool.Pool) error {
			return doctor.Examine(ctx, os.Stdout, &doctor.Patient{
				Pool: pool, State: state, Source: kind.source(pool, c.sourceFlags, &serveFlags{slotFlags: c.slotFlags}),
				Wake: c.Wake, Pooled: avoidsNamedStatements(pool), Differences: differences,
				Rules: c.rules, TrustsAnyIssuer: c.Access.JWKSURL != "" && c.Access.JWTIssuer+c.Access.JWTAudience == "",
			})
		})
	})
}
