package main

import (
	"cmp"
	"context"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/doctor"
	"github.com/pgfeed/pgfeed/listener"
)

type doctorCommand struct {
	sourceFlags
	databaseFlags
	stateFlags
	slotFlags
	Wake listener.Mode `default:"auto" enum:"${wakeModes}" help:"How the servers will notice commits: ${enum}."`
}

func (c *doctorCommand) Run(ctx context.Context) error {
	kind, err := c.kind()
	if err = cmp.Or(err, c.parseSlot()); err != nil {
		return err
	}
	return c.withPool(ctx, func(pool *pgxpool.Pool) error {
		return c.withState(ctx, c.databaseFlags, func(state *pgxpool.Pool) error {
			return doctor.Examine(ctx, os.Stdout, &doctor.Patient{
				Pool: pool, State: state, Source: kind.source(pool, c.sourceFlags, &serveFlags{slotFlags: c.slotFlags}), Wake: c.Wake, Pooled: avoidsNamedStatements(pool),
			})
		})
	})
}
