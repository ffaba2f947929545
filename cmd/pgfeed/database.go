package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/connstring"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

type databaseFlags struct {
	DatabaseURL secret `placeholder:"URL" help:"The database, as a URL, key=value pairs or @FILE. Without it, libpq's PG* variables apply."`
}

type stateFlags struct {
	StateURL secret `placeholder:"URL" help:"Another database to keep the queues in, or @FILE."`
}

type slotFlags struct {
	SlotURL secret `placeholder:"URL" help:"The same database without a pooler, for the slot that tables are captured from, or @FILE."`
	// slot is nil until parseSlot, and without the flag.
	slot *pgxpool.Config
}

func (f *slotFlags) parseSlot() (err error) {
	if f.SlotURL == "" {
		return nil
	}
	if f.slot, err = poolConfig(f.SlotURL, 1); err != nil {
		return fmt.Errorf("--slot-url: %w", err)
	}
	return nil
}

// withPool serves a command that needs one connection for a moment.
func (f databaseFlags) withPool(ctx context.Context, use func(*pgxpool.Pool) error) error {
	pool, err := connect(ctx, f.DatabaseURL, 1)
	if err != nil {
		return err
	}
	defer pool.Close()
	return use(pool)
}

// withState is withPool for the database that keeps the queues.
func (f stateFlags) withState(ctx context.Context, source databaseFlags, use func(*pgxpool.Pool) error) error {
	if f.StateURL == "" {
		return source.withPool(ctx, use)
	}
	pool, err := connect(ctx, f.StateURL, 1)
	if err != nil {
		return fmt.Errorf("--state-url: %w", err)
	}
	defer pool.Close()
	return use(pool)
}

func poolConfig(databaseURL secret, maxConns int) (*pgxpool.Config, error) {
	config, err := connstring.Parse(string(databaseURL))
	if err != nil {
		return nil, fmt.Errorf("the database's connection string: %w", err)
	}
	config.MaxConns = int32(maxConns)
	config.PingTimeout = 5 * time.Second
	shrinkWhenIdle(config)
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "pgfeed")
	// pgx and pgfeed's SQL need these, whatever the database's defaults. PgBouncer passes both on.
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.RuntimeParams["standard_conforming_strings"] = "on"
	// A pooler can deliver notifications to any client, and pgx would keep them all.
	conn.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	// pgx would make a system call for every three traces of a replay.
	conn.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 64<<10), w)
	}
	return config, nil
}

// connect returns a pool that has answered once.
func connect(ctx context.Context, databaseURL secret, maxConns int) (*pgxpool.Pool, error) {
	config, err := poolConfig(databaseURL, maxConns)
	if err != nil {
		return nil, err
	}
	probe, err := pgtx.Connect(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the database; check its URL: %w", err)
	}
	defer pgtx.Close(probe.PgConn())
	probing, cancel := context.WithTimeout(ctx, config.ConnConfig.ConnectTimeout)
	defer cancel()
	pooled, err := pgtx.IsPooled(probing, probe)
	if err != nil {
		return nil, err
	}
	if pooled {
		avoidNamedStatements(config)
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// avoidNamedStatements suits a pooler, where the next transaction may meet another backend.
func avoidNamedStatements(config *pgxpool.Config) {
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
}

func avoidsNamedStatements(pool *pgxpool.Pool) bool {
	return pool.Config().ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheDescribe
}

// connectReplica does not wait for an answer, since the server can do without it.
func connectReplica(ctx context.Context, databaseURL secret, maxConns int) (*pgxpool.Pool, error) {
	config, err := poolConfig(databaseURL, maxConns)
	if err != nil {
		return nil, err
	}
	// Beside a read of history, its planning costs little.
	avoidNamedStatements(config)
	return pgxpool.NewWithConfig(ctx, config)
}
