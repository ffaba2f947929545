package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

type databaseFlags struct {
	DatabaseURL string `placeholder:"URL" help:"The database, as a URL or as key=value pairs. Without it, libpq's PG* variables apply."`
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

// connect returns a pool that has answered once.
func connect(ctx context.Context, databaseURL string, maxConns int) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	if err != nil {
		// The parser's own message can quote the password.
		return nil, errors.New("the database URL or a PG* variable is not valid: write postgres://user:password@host:5432/database, " +
			"with special characters percent-encoded, and check the options and the files that they name")
	}
	config.MaxConns = int32(maxConns)
	config.PingTimeout = 5 * time.Second
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "pgfeed")
	// A pooler can deliver notifications to any client, and pgx would keep them all.
	conn.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}

	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("cannot reach the database; check --database-url: %w", err)
	}
	return pool, nil
}
