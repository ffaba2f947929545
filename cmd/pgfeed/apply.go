package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/apply"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

type applyCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The YAML file of feeds."`
	Check  bool   `env:"-" help:"Change nothing, print the differences, and exit with 1 if there are any."`
	Prune  bool   `env:"-" help:"Also untrack the tables and delete the queues that a feed's lists leave out."`
}

func (c *applyCommand) Run(ctx context.Context, command *kong.Context) error {
	feeds, err := readConfig(c.Config, command, true)
	if err != nil {
		return err
	}
	for _, feed := range feeds {
		if err := feed.check(ctx, api.Options{Name: feed.name(), Public: true}); err != nil {
			return feed.blame(err, true)
		}
	}
	databases, failures := identifyDatabases(ctx, feeds)
	if err := checkSharedLogs(feeds, databases); err != nil {
		return err
	}
	var (
		names    []string
		differs  atomic.Bool
		applying errgroup.Group
	)
	for _, feed := range feeds {
		names = append(names, feed.name())
	}
	// A database that fails or waits for a lock holds up no other.
	applying.SetLimit(databasesAtOnce)
	for _, database := range slices.Compact(slices.Sorted(slices.Values(databases))) {
		applying.Go(func() error {
			for i, feed := range feeds {
				if databases[i] != database || database == "" {
					continue
				}
				run := &apply.Run{Out: os.Stdout, Name: feed.name(), Names: names, Check: c.Check, Prune: c.Prune}
				if failures[i] = feed.apply(ctx, run); run.Differences > 0 {
					differs.Store(true)
				} else if failures[i] == nil {
					fmt.Printf("%s: it matches the file.\n", feed.name())
				}
			}
			return nil
		})
	}
	_ = applying.Wait() // None fails.
	for i, feed := range feeds {
		failures[i] = feed.blame(failures[i], true)
	}
	if c.Check && differs.Load() {
		failures = append(failures, errors.New("the databases differ from the file; nothing has been changed"))
	}
	return errors.Join(failures...)
}

const databasesAtOnce = 8

// identifyDatabases returns a text for each feed that is the same for one database, or why that cannot be reached.
func identifyDatabases(ctx context.Context, feeds []*feedConfig) (databases []string, unreachable []error) {
	databases, unreachable = make([]string, len(feeds)), make([]error, len(feeds))
	var asking errgroup.Group
	asking.SetLimit(databasesAtOnce)
	for i, feed := range feeds {
		asking.Go(func() error {
			unreachable[i] = feed.withPool(ctx, func(pool *pgxpool.Pool) error {
				bounded, cancel := context.WithTimeout(ctx, time.Duration(feed.Limits.QueryTimeout))
				defer cancel()
				return pool.QueryRow(bounded, "SELECT extract(epoch FROM pg_postmaster_start_time()) || current_database()").Scan(&databases[i])
			})
			return nil
		})
	}
	_ = asking.Wait() // None fails.
	return databases, unreachable
}

// checkSharedLogs refuses feeds that ask different things of one database. Each would serve the other's tables, and undo its work.
func checkSharedLogs(feeds []*feedConfig, databases []string) error {
	inOrder := func(tables []apply.Table) []apply.Table {
		tables = slices.Clone(tables)
		slices.SortStableFunc(tables, func(a, b apply.Table) int { return strings.Compare(a.Name, b.Name) })
		return tables
	}
	for i, a := range feeds {
		for j, b := range feeds[:i] {
			if databases[i] == "" || databases[i] != databases[j] || a.Source != b.Source || !sources[a.Source].hasLog {
				continue
			}
			for key, pair := range map[string][2]any{"tables": {inOrder(a.tables), inOrder(b.tables)}, "capture": {a.Capture, b.Capture}, "retain": {a.Retain, b.Retain}} {
				if !reflect.ValueOf(pair[0]).IsZero() && !reflect.ValueOf(pair[1]).IsZero() && !reflect.DeepEqual(pair[0], pair[1]) {
					return fmt.Errorf("the feeds %s and %s have one database, and so one log of all its tracked tables, but differ in %s; give that key to one of them", b.name(), a.name(), key)
				}
			}
		}
	}
	return nil
}

func (c *feedConfig) apply(ctx context.Context, run *apply.Run) error {
	const connections = hub.ReservedConnections + 2
	pool, err := connect(ctx, c.DatabaseURL, connections)
	if err != nil {
		return err
	}
	defer pool.Close()
	state := pool
	if c.Queues.StateURL != "" {
		if state, err = connect(ctx, c.Queues.StateURL, connections); err != nil {
			return fmt.Errorf("--state-url: %w", err)
		}
		defer state.Close()
	}

	// The source is a server's, but stores no retention by itself and keeps quiet.
	flags, kind := c.serveFlags, sources[c.Source]
	flags.Retain, flags.LogLevel = 0, slog.LevelError
	feed := apply.Feed{
		Pool: pool, State: state, Source: kind.source(pool, c.sourceFlags, &flags), QueueOptions: c.queueOptions(), Rules: c.rules,
		Install: func(ctx context.Context) (bool, error) { return c.install(ctx, run, pool, state) },
	}
	if kind.hasLog && !c.QueuesOnly {
		feed.Log = &apply.Log{
			Tables: c.tables, Retain: time.Duration(c.Retain), Capture: c.Capture,
			CaptureOptions: changelog.CaptureOptions{AllowUnboundedWAL: c.AllowUnboundedWAL, SlotConfig: c.slot},
		}
	}
	if c.queues != nil {
		feed.Queues = []apply.Queue{}
	}
	for _, q := range c.queues {
		feed.Queues = append(feed.Queues, q.Queue)
	}
	return run.Apply(ctx, feed)
}

// install runs migrate if that has work to do, and reports whether the objects are then usable.
func (c *feedConfig) install(ctx context.Context, run *apply.Run, pool, state *pgxpool.Pool) (areUsable bool, err error) {
	migrate := &migrateCommand{sourceFlags: c.sourceFlags, slotFlags: c.slotFlags, installFlags: c.installFlags, Wake: c.Wake}
	if c.QueuesOnly && c.Queues.StateURL == "" && c.queues == nil {
		return true, nil
	}
	targets, areUsable := migrate.targets(pool, state), true
	var steps []string
	for _, t := range targets {
		for _, table := range t.commitTables {
			pending, err := schema.Of(t.set).Pending(ctx, t.pool, schema.Options(wakeOptions(c.Wake, table)))
			if err != nil {
				return false, err
			} else if pending.Work != "" {
				steps, areUsable = append(steps, pending.Work), areUsable && pending.IsUsable
				break
			}
		}
	}
	migrate.Capture = ""
	err = run.Do(func() error {
		if err := migrate.up(ctx, targets); err != nil || targets[0].set != migrations.Table {
			return err
		}
		return migrate.switchCapture(ctx, pool)
	}, steps...)
	return areUsable || !run.Check, err
}

// differences counts what apply would do.
func (c *feedConfig) differences(ctx context.Context) (int, error) {
	run := &apply.Run{Out: io.Discard, Name: c.name(), Check: true}
	// The rules have a check of their own.
	withoutRules := *c
	withoutRules.rules = nil
	err := withoutRules.apply(ctx, run)
	return run.Differences, err
}
