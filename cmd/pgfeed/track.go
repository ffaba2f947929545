package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

type trackCommand struct {
	Tables     []string `arg:"" optional:"" name:"table" help:"Tables with a primary key or another unique key, named as in SQL."`
	Columns    []string `sep:"none" placeholder:"A,B" help:"Log only these columns and the key's. The default is the list that the table has, or else all."`
	Key        []string `sep:"none" env:"-" placeholder:"A,B" help:"The columns of the unique index that is the key, where a table has several and no primary key."`
	AllColumns bool     `env:"-" help:"Remove the list of --columns, and log all columns."`
	Schema     []string `sep:"none" env:"-" placeholder:"NAME" help:"Track every table of this schema that can be tracked and is not yet."`
	List       bool     `env:"-" help:"List the tracked tables, with their columns, states and last losses."`
	databaseFlags
}

func (c *trackCommand) Validate() error {
	hasTargets := len(c.Tables)+len(c.Schema) > 0
	switch {
	case c.List && hasTargets:
		return errors.New("--list tracks nothing; run it by itself")
	case !c.List && !hasTargets:
		return errors.New("name a table, or give --schema or --list")
	case c.Columns != nil && strings.Trim(strings.Join(c.Columns, ""), ", \t") == "":
		return errors.New("--columns is empty; name the columns to log, or give --all-columns")
	case c.Key != nil && (strings.Trim(strings.Join(c.Key, ""), ", \t") == "" || c.Schema != nil):
		return errors.New("--key needs the names of columns, and cannot apply to a whole schema")
	case c.Columns != nil && c.AllColumns:
		return errors.New("--columns contradicts --all-columns; give one of the two")
	case (c.Columns != nil || c.AllColumns) && c.Schema != nil:
		return errors.New("--columns and --all-columns cannot apply to a whole schema; track those tables first, and --schema leaves them as they are")
	}
	return nil
}

func (c *trackCommand) Run(ctx context.Context) error {
	if c.List {
		return c.withPool(ctx, func(pool *pgxpool.Pool) error { return listTables(ctx, pool) })
	}
	columns, badColumns := splitList("--columns", c.Columns)
	schemas, badSchemas := splitList("--schema", c.Schema)
	key, badKey := splitList("--key", c.Key)
	if err := cmp.Or(badColumns, badSchemas, badKey); err != nil {
		return err
	}
	return c.withPool(ctx, func(pool *pgxpool.Pool) error {
		if err := prepareLog(ctx, pool); err != nil {
			return err
		}
		err := forEach(c.Tables, "Tracking %s.\n", func(table string) (string, error) { return c.track(ctx, pool, table, columns, key) })
		for _, schema := range schemas {
			err = errors.Join(err, trackSchema(ctx, pool, schema))
		}
		return err
	})
}

// track returns the table's name in the log, and any key or list of columns that it has without being asked.
func (c *trackCommand) track(ctx context.Context, pool *pgxpool.Pool, table string, columns, key []string) (string, error) {
	if c.AllColumns {
		columns = []string{"*"}
	}
	name, err := changelog.TrackWithKey(ctx, pool, table, columns, key)
	if err != nil {
		return "", err
	}
	var kept, chosenKey, triggerReason string
	err = pool.QueryRow(ctx, `
		SELECT coalesce(array_to_string(columns, ','), ''), coalesce(array_to_string(key_names, ','), ''), concat(CASE WHEN pgfeed.slot_place() IS NOT NULL THEN trigger_reason END)
		FROM pgfeed.tracked WHERE name = $1`, name).Scan(&kept, &chosenKey, &triggerReason)
	if chosenKey != "" && key == nil {
		name += " by the key " + chosenKey
	}
	if kept != "" && columns == nil {
		name += ", still with only the columns " + kept + "; --all-columns removes that list"
	}
	if triggerReason != "" {
		name += "; it keeps a trigger, because " + triggerReason
	}
	return name, err
}

// prepareLog installs the log where there is none, and mends what a restore has left out. It upgrades none, since that would stop the servers that are running.
func prepareLog(ctx context.Context, pool *pgxpool.Pool) error {
	for _, set := range []migrations.Set{migrations.Table, migrations.Queues} {
		if err := schema.Of(set).Mend(ctx, pool); err != nil {
			return fmt.Errorf("mend %s after a restore: %w", set, err)
		}
	}
	if installed, err := schema.Of(migrations.Table).Check(ctx, pool); err != nil || installed {
		return err
	}
	return install(ctx, pool, migrations.Table, migrations.Options{})
}

type untrackCommand struct {
	Tables []string `arg:"" name:"table" help:"Tracked tables."`
	databaseFlags
}

func (c *untrackCommand) Run(ctx context.Context) error {
	return c.withLog(ctx, func(pool *pgxpool.Pool) error {
		return forEach(c.Tables, "%s is no longer tracked.\n", func(table string) (string, error) { return changelog.Untrack(ctx, pool, table) })
	})
}

type resetCommand struct {
	Tables []string `arg:"" optional:"" name:"table" help:"Tracked tables. The default is all."`
	databaseFlags
}

func (c *resetCommand) Run(ctx context.Context) error {
	return c.withLog(ctx, func(pool *pgxpool.Pool) error {
		if len(c.Tables) > 0 {
			return forEach(c.Tables, "The clients of %s are told to rebuild it.\n", func(table string) (string, error) {
				return changelog.ResetTable(ctx, pool, table)
			})
		}
		generation, err := changelog.Reset(ctx, pool)
		if err == nil {
			fmt.Printf("The generation is now %s.\n", generation)
		}
		return err
	})
}

func (f databaseFlags) withLog(ctx context.Context, use func(*pgxpool.Pool) error) error {
	return f.withPool(ctx, func(pool *pgxpool.Pool) error {
		if _, err := changelog.New(pool, changelog.Options{}).Status(ctx); err != nil {
			return err
		}
		return use(pool)
	})
}

// forEach goes on after a table that fails, and reports them all.
func forEach(tables []string, report string, do func(table string) (name string, err error)) (failures error) {
	for _, table := range tables {
		name, err := do(table)
		failures = errors.Join(failures, err)
		if err == nil {
			fmt.Printf(report, name)
		}
	}
	return failures
}
