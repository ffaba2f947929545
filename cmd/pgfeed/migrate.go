package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/publication"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

type migrateCommand struct {
	sourceFlags
	databaseFlags
	stateFlags
	slotFlags
	installFlags
	Wake listener.Mode `default:"auto" enum:"${wakeModes}" help:"How the servers notice commits. With wal or poll, nothing notifies."`
	Down bool          `help:"Remove what was installed for this source."`
}

// installFlags are also keys of a feed in the file.
type installFlags struct {
	QueuesOnly        bool     `help:"Leave the source's database alone, as when it is read-only."`
	Capture           string   `placeholder:"triggers|wal" enum:",triggers,wal" default:"" help:"Move the source table to this capture. The default is the one that it has, and at first triggers."`
	AllowUnboundedWAL bool     `name:"allow-unbounded-wal" help:"Capture from the WAL although max_slot_wal_keep_size sets no limit, so that the slot can fill the disk."`
	AllowPublication  []string `placeholder:"NAME" help:"Let pgfeed's tables join this publication, whose logical replicas have been prepared."`
}

// target is a set, and the database that it belongs in.
type target struct {
	set  migrations.Set
	pool *pgxpool.Pool
	// commitTables are the source's. The queues have one, which is empty.
	commitTables []string
}

func (c *migrateCommand) Validate() error {
	if c.Capture != "" && (c.Source != "table" || c.Down || c.QueuesOnly) {
		return errors.New("--capture is only for --source table, without --down and --queues-only")
	}
	return nil
}

func (c *migrateCommand) Run(ctx context.Context) error {
	if _, err := c.kind(); err != nil && !c.QueuesOnly {
		return err
	}
	if err := c.parseSlot(); err != nil {
		return err
	}
	return c.withState(ctx, c.databaseFlags, func(state *pgxpool.Pool) error {
		if c.StateURL == "" || !c.installsSource() {
			return c.apply(ctx, c.targets(state, state))
		}
		return c.withPool(ctx, func(pool *pgxpool.Pool) error { return c.apply(ctx, c.targets(pool, state)) })
	})
}

func (c *migrateCommand) installsSource() bool {
	return !c.QueuesOnly && sources[c.Source].migrations != ""
}

// targets ends with the queues.
func (c *migrateCommand) targets(pool, state *pgxpool.Pool) (targets []target) {
	if kind := sources[c.Source]; c.installsSource() {
		source := kind.source(pool, c.sourceFlags, &serveFlags{})
		targets = []target{{kind.migrations, pool, append([]string{source.CommitTable()}, source.Traits().MoreCommitTables...)}}
	}
	return append(targets, target{migrations.Queues, state, []string{""}})
}

func (c *migrateCommand) apply(ctx context.Context, targets []target) error {
	do, outcome := c.up, "installed"
	if c.Down {
		do, outcome = c.down, "removed"
	}
	if err := do(ctx, targets); err != nil {
		return err
	}
	if targets[0].set == migrations.Table && !c.Down {
		if err := c.switchCapture(ctx, targets[0].pool); err != nil {
			return err
		}
	}
	fmt.Printf("pgfeed's objects for %s are %s.\n", c.Source, outcome)
	return nil
}

func (c *migrateCommand) up(ctx context.Context, targets []target) error {
	// If one database refuses, nothing is installed in the other.
	var published []string
	for _, t := range targets {
		installed, err := schema.Of(t.set).Installed(ctx, t.pool)
		var names []string
		if err == nil && installed {
			names, err = publication.Covering(ctx, t.pool)
		} else if err == nil {
			err = publication.Check(ctx, t.pool, c.AllowPublication)
		}
		if err != nil {
			return fmt.Errorf("migrate %s: %w", t.set, err)
		}
		published = append(published, names...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(published))) {
		fmt.Fprintf(os.Stderr, "pgfeed: its tables are in the publication %s; after an upgrade, prepare each logical replica again\n", name)
	}

	for _, t := range targets {
		for _, table := range t.commitTables {
			options := wakeOptions(c.Wake, table)
			options.AllowPublications = c.AllowPublication
			options.Progress = func(done, total int64) {
				fmt.Fprintf(os.Stderr, "pgfeed: %d of %d changes are converted; if this is interrupted, run it again\n", done, total)
			}
			if err := migrations.UpWith(ctx, t.pool, t.set, options); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *migrateCommand) switchCapture(ctx context.Context, pool *pgxpool.Pool) error {
	capture, options := c.Capture, changelog.CaptureOptions{AllowUnboundedWAL: c.AllowUnboundedWAL, SlotConfig: c.slot}
	// The publication of --wake wal may be new, and must have the log.
	if capture == "" && c.Wake == listener.WAL {
		status, err := changelog.New(pool, changelog.Options{}).Status(ctx)
		if err != nil || status.Slot == nil {
			return err
		}
		capture = status.Capture
	}
	var err error
	switch capture {
	case "":
		return nil
	case "wal":
		err = changelog.CaptureFromWAL(ctx, pool, options)
	default:
		err = changelog.CaptureByTriggers(ctx, pool, options)
	}
	if err != nil {
		return err
	}
	fmt.Printf("The capture is %s.\n", capture)
	return reportKeptTriggers(ctx, pool)
}

func wakeOptions(wake listener.Mode, commitTable string) migrations.Options {
	return migrations.Options{WAL: wake == listener.WAL, Poll: wake == listener.Poll, CommitTable: commitTable}
}

// down takes the queues first, since they may refuse.
func (c *migrateCommand) down(ctx context.Context, targets []target) error {
	// If one set is of a newer release, the other stays too.
	for _, t := range targets {
		if _, err := schema.Of(t.set).Installed(ctx, t.pool); err != nil {
			return fmt.Errorf("migrate %s: %w", t.set, err)
		}
	}
	for _, t := range slices.Backward(targets) {
		if t.set != migrations.Queues {
			return migrations.Down(ctx, t.pool, t.set)
		}
		if err := schema.DropQueues(ctx, t.pool, c.Source); err != nil {
			return fmt.Errorf("migrate %s: %w", c.Source, err)
		}
	}
	return nil
}

// install is "migrate" for a source whose queues are kept beside it.
func install(ctx context.Context, pool *pgxpool.Pool, set migrations.Set, options migrations.Options) error {
	if set != "" {
		if err := migrations.UpWith(ctx, pool, set, options); err != nil {
			return err
		}
	}
	return migrations.Up(ctx, pool, migrations.Queues)
}

func reportKeptTriggers(ctx context.Context, pool *pgxpool.Pool) error {
	rows, _ := pool.Query(ctx, // The rows have the error too.
		"SELECT name, trigger_reason FROM pgfeed.tracked WHERE relation IS NOT NULL AND trigger_reason IS NOT NULL AND (SELECT pgfeed.slot_place()) IS NOT NULL ORDER BY name")
	var name, reason string
	_, err := pgx.ForEachRow(rows, []any{&name, &reason}, func() error {
		fmt.Printf("%s keeps its trigger, because %s.\n", name, reason)
		return nil
	})
	return err
}
