package main

import (
	"context"
	"fmt"

	"github.com/pgfeed/pgfeed/migrations"
)

type migrateCommand struct {
	Source string `required:"" enum:"${sources}" help:"The kind of database: ${enum}."`
	databaseFlags
	Down bool `help:"Remove what was installed for this source."`
}

func (c *migrateCommand) Run(ctx context.Context) error {
	pool, err := connect(ctx, c.DatabaseURL, 1)
	if err != nil {
		return err
	}
	defer pool.Close()

	migrate, outcome := migrations.Up, "installed"
	if c.Down {
		migrate, outcome = migrations.Down, "removed"
	}
	if err := migrate(ctx, pool, sources[c.Source].migrations); err != nil {
		return err
	}
	fmt.Printf("pgfeed's objects for %s are %s.\n", c.Source, outcome)
	return nil
}
