package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/demo"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/indexer"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// sourceKind is all that the commands know of one kind of source.
type sourceKind struct {
	// check is nil for a source that needs no flag of its own.
	check func(sourceFlags) error
	open  func(*pgxpool.Pool, sourceFlags, *serveFlags) reader.Source
	// migrations is empty for a source that needs nothing installed.
	migrations migrations.Set
	// functions are those of its migrations that a server calls, and that not every role may.
	functions []string
	// hasLog says that it has tracked tables, a capture and a retention.
	hasLog bool
	// demo is nil for a source that has no simulated writer.
	demo func(context.Context, *pgxpool.Pool) (demo.Show, error)
}

// sources is where a source is registered, under the name that its Kind returns.
var sources = map[string]sourceKind{
	"memento": {
		open: func(pool *pgxpool.Pool, _ sourceFlags, flags *serveFlags) reader.Source {
			return memento.New(pool, memento.Options{
				HistoryBlocks: int64(flags.Limits.HistoryBlocks), HistoryRows: int(flags.Limits.HistoryRows), LogRows: int(flags.Limits.LogRows),
				Retention: time.Duration(flags.SourceRetention),
			})
		},
		migrations: migrations.Memento,
		demo:       demo.Memento,
	},
	"iota": {
		open: func(pool *pgxpool.Pool, _ sourceFlags, flags *serveFlags) reader.Source {
			return iotaindexer.New(pool, iotaindexer.Options{HistoryRows: int(flags.Limits.HistoryRows)})
		},
		migrations: migrations.IOTA,
		demo:       demo.IOTA,
	},
	"indexer": {
		check: func(own sourceFlags) error {
			if own.Indexer.config == nil {
				return errors.New("--source indexer needs --indexer FILE")
			}
			return nil
		},
		open: func(pool *pgxpool.Pool, own sourceFlags, flags *serveFlags) reader.Source {
			return indexer.New(pool, own.Indexer.config, indexer.Options{HistoryRows: int(flags.Limits.HistoryRows), HistoryBlocks: int64(flags.Limits.HistoryBlocks)})
		},
		migrations: migrations.Indexer,
		demo:       demo.Indexer,
	},
	"table": {
		open: func(pool *pgxpool.Pool, _ sourceFlags, flags *serveFlags) reader.Source {
			return changelog.New(pool, changelog.Options{
				Retain: time.Duration(flags.Retain), HistoryRows: int(flags.Limits.HistoryRows), SlotConfig: flags.slot, Logger: flags.logger().With("name", cmp.Or(flags.Name, "table")),
			})
		},
		migrations: migrations.Table,
		functions:  []string{"sequence_changes", "prune_changes", "snapshot"},
		hasLog:     true,
		demo:       demo.Table,
	},
}

// sourceFlags choose a source, and describe it where its name is not enough.
type sourceFlags struct {
	Source  string      `required:"" enum:"${sources}" help:"The kind of database: ${enum}."`
	Indexer indexerFile `placeholder:"FILE" help:"The YAML file that describes the tables of --source indexer."`
}

func (f sourceFlags) kind() (sourceKind, error) {
	kind := sources[f.Source]
	if kind.check == nil {
		return kind, nil
	}
	return kind, kind.check(f)
}

// indexerFile is read as the flag is.
type indexerFile struct{ config *indexer.Config }

func (f *indexerFile) UnmarshalText(path []byte) error {
	text, err := readDocument(strings.TrimPrefix(string(path), "@"), maxConfigBytes)
	if err != nil {
		return err
	}
	if f.config, err = indexer.ParseConfig([]byte(text)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// source opens the source with all that the commands need of it.
func (k sourceKind) source(pool *pgxpool.Pool, own sourceFlags, flags *serveFlags) driver.Source {
	return k.open(pool, own, flags).(driver.Source)
}

func sourceNames() string { return strings.Join(slices.Sorted(maps.Keys(sources)), ",") }

func demoNames() string {
	withDemo := maps.Clone(sources)
	maps.DeleteFunc(withDemo, func(_ string, kind sourceKind) bool { return kind.demo == nil })
	return strings.Join(slices.Sorted(maps.Keys(withDemo)), ",")
}
