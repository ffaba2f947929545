package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/privileges"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
)

type grantCommand struct {
	Role string `arg:"" help:"The role that the servers connect as, spelled as pg_roles has it."`
	sourceFlags
	databaseFlags
	stateFlags
	QueuesOnly bool `help:"Leave the source's database alone, as when it is read-only."`
}

func (c *grantCommand) Run(ctx context.Context) error {
	kind, err := c.kind()
	if err != nil && !c.QueuesOnly {
		return err
	}
	err = c.withState(ctx, c.databaseFlags, func(state *pgxpool.Pool) error {
		switch {
		case c.QueuesOnly:
			return c.grant(ctx, kind, nil, state)
		case c.StateURL == "":
			return c.grant(ctx, kind, state, state)
		}
		return c.withPool(ctx, func(pool *pgxpool.Pool) error { return c.grant(ctx, kind, pool, state) })
	})
	if pgcode.Is(err, pgcode.NoPrivilege) {
		return fmt.Errorf("%s; run this as the owner of the tables", pgcode.Message(err))
	}
	return err
}

// grant leaves the source alone if pool is nil.
func (c *grantCommand) grant(ctx context.Context, kind sourceKind, pool, state *pgxpool.Pool) error {
	needs := map[*pgxpool.Pool]privileges.Needs{}
	if pool != nil {
		own, err := c.sourceNeeds(ctx, kind, pool)
		if err != nil {
			return err
		}
		needs[pool] = own
	}
	hasQueues, err := schema.Of(migrations.Queues).Check(ctx, state)
	switch {
	case err != nil:
		return err
	case hasQueues:
		both := needs[state]
		both.Write = privileges.QueueTables
		needs[state] = both
	case c.QueuesOnly || c.StateURL != "":
		return errors.New("the tables of queues are not installed; run `pgfeed migrate` first, with the same flags")
	}

	// If one database refuses, nothing is granted in the other.
	var plans []privileges.Plan
	for _, database := range slices.Compact([]*pgxpool.Pool{pool, state}) {
		if needed, isConcerned := needs[database]; isConcerned {
			plan, err := needed.Plan(ctx, database, c.Role)
			if err != nil {
				return err
			}
			plans = append(plans, plan)
		}
	}
	for _, plan := range plans {
		if err := plan.Apply(ctx); err != nil {
			return err
		}
		fmt.Print(plan)
	}
	if !hasQueues {
		fmt.Println("-- This database has no tables for queues. To use queues, run `pgfeed migrate` and then this again, with any --state-url.")
	}
	return nil
}

func (c *grantCommand) sourceNeeds(ctx context.Context, kind sourceKind, pool *pgxpool.Pool) (needs privileges.Needs, err error) {
	source := kind.source(pool, c.sourceFlags, &serveFlags{})
	needs = privileges.Needs{Read: source.Traits().Tables, Execute: kind.functions}
	// The other sources can be served with nothing installed.
	if kind.functions != nil {
		installed, err := schema.Of(kind.migrations).Check(ctx, pool)
		if err == nil && !installed {
			err = fmt.Errorf("pgfeed's objects for %s are not installed; check --database-url, and run `pgfeed migrate` first", c.Source)
		}
		return needs, err
	}
	_, err = pool.Exec(ctx, "SELECT $1::text::regclass", source.CommitTable())
	if dependent, ok := source.(driver.Dependent); ok && err == nil {
		var more []string
		more, err = dependent.MoreTables(ctx)
		needs.Read = slices.Concat(needs.Read, more)
	}
	if pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchSchema) {
		err = fmt.Errorf("%s; check --source and --database-url", pgcode.Message(err))
	}
	return needs, err
}
