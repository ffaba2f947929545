package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/migrations"
)

type migrateCommand struct {
	Source string `required:"" enum:"${sources}" help:"The kind of database: ${enum}."`
	databaseFlags
	Wake listener.Mode `default:"auto" enum:"${wakeModes}" help:"How the servers notice commits. With wal, nothing notifies."`
	Down bool          `help:"Remove what was installed for this source."`
}

func (c *migrateCommand) Run(ctx context.Context) error {
	return c.withPool(ctx, func(pool *pgxpool.Pool) (err error) {
		set, outcome := sources[c.Source].migrations, "installed"
		if c.Down {
			err, outcome = migrations.Down(ctx, pool, set), "removed"
		} else {
			err = install(ctx, pool, set, upFor(c.Wake))
		}
		if err == nil {
			fmt.Printf("pgfeed's objects for %s are %s.\n", c.Source, outcome)
		}
		return err
	})
}

type migration func(context.Context, *pgxpool.Pool, migrations.Set) error

func upFor(wake listener.Mode) migration {
	if wake == listener.WAL {
		return migrations.UpForWAL
	}
	return migrations.Up
}

func install(ctx context.Context, pool *pgxpool.Pool, set migrations.Set, up migration) error {
	return up(ctx, pool, set)
}
