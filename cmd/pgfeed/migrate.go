package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/migrations"
)

type migrateCommand struct {
	Source string `required:"" enum:"${sources}" help:"The kind of database: ${enum}."`
	databaseFlags
	stateFlags
	QueuesOnly bool          `help:"Leave the source's database alone, as when it is read-only."`
	Wake       listener.Mode `default:"auto" enum:"${wakeModes}" help:"How the servers notice commits. With wal, nothing notifies."`
	Down       bool          `help:"Remove what was installed for this source."`
}

func (c *migrateCommand) Run(ctx context.Context) error {
	set, outcome := sources[c.Source].migrations, "installed"
	type step struct {
		databaseFlags
		do func(*pgxpool.Pool) error
	}
	source := step{c.databaseFlags, func(pool *pgxpool.Pool) error { return upFor(c.Wake)(ctx, pool, set) }}
	queues := step{databaseFlags{cmp.Or(c.StateURL, c.DatabaseURL)}, func(pool *pgxpool.Pool) error { return migrations.Up(ctx, pool, migrations.Queues) }}
	steps := []step{source, queues}
	if c.Down {
		// The queues go first, since they may refuse.
		source.do = func(pool *pgxpool.Pool) error { return migrations.Down(ctx, pool, set) }
		queues.do = func(pool *pgxpool.Pool) error { return migrations.DropQueues(ctx, pool, set) }
		steps, outcome = []step{queues, source}, "removed"
	}
	if c.QueuesOnly {
		steps = []step{queues}
	}

	for _, s := range steps {
		if err := s.withPool(ctx, s.do); err != nil {
			return err
		}
	}
	fmt.Printf("pgfeed's objects for %s are %s.\n", c.Source, outcome)
	return nil
}

func upFor(wake listener.Mode) func(context.Context, *pgxpool.Pool, migrations.Set) error {
	if wake == listener.WAL {
		return migrations.UpForWAL
	}
	return migrations.Up
}

// install is "migrate" for a source whose queues are kept beside it.
func install(ctx context.Context, pool *pgxpool.Pool, set migrations.Set, wake listener.Mode) error {
	if err := upFor(wake)(ctx, pool, set); err != nil {
		return err
	}
	return migrations.Up(ctx, pool, migrations.Queues)
}
