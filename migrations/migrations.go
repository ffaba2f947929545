// Package migrations installs and removes what pgfeed keeps in a database: the
// schema pgfeed, and one set of triggers for each source.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

//go:embed */*.sql
var files embed.FS

// Set names the migrations of one source.
type Set string

// Memento notifies when the master writer's head or irreversible block moves.
const Memento Set = "memento"

const (
	// DDL that waits for a lock makes every writer wait behind it, so it gives
	// up soon and tries again.
	lockTimeout = 100 * time.Millisecond
	patience    = 2 * time.Minute

	advisoryLock = 0x7067666565640001 // "pgfeed", 1

	codeLockNotAvailable = "55P03"
	codeDependentObjects = "2BP01"
)

// Up brings a set up to date. It is safe to repeat and to run twice at once.
func Up(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return migrate(ctx, pool, set, func(_ *sql.DB, provider *goose.Provider) error {
		_, err := provider.Up(ctx)
		return err
	})
}

// Down removes a set, and the schema with the last one.
func Down(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return migrate(ctx, pool, set, func(db *sql.DB, provider *goose.Provider) error {
		if _, err := provider.DownTo(ctx, 0); err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, "DROP TABLE "+set.versionTable()); err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, "DROP SCHEMA pgfeed"); !hasCode(err, codeDependentObjects) {
			return err
		}
		return nil
	})
}

func (s Set) versionTable() string { return "pgfeed." + string(s) + "_version" }

func migrate(ctx context.Context, pool *pgxpool.Pool, set Set, apply func(*sql.DB, *goose.Provider) error) error {
	// One connection of its own carries the lock and the timeout, and ends both when it closes.
	db := stdlib.OpenDB(*pool.Config().ConnConfig, stdlib.OptionAfterConnect(prepareSession))
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)

	folder, err := fs.Sub(files, string(set))
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, folder,
		goose.WithTableName(set.versionTable()), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}

	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 2*lockTimeout, 2*time.Second
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := apply(db, provider)
		if err != nil && !hasCode(err, codeLockNotAvailable) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(patience))

	if hasCode(err, codeLockNotAvailable) {
		return fmt.Errorf("migrate %s: another transaction held its lock for %s; end it and run this again: %w", set, patience, err)
	}
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	return nil
}

func prepareSession(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, fmt.Sprintf(`
		SET lock_timeout = %d;
		SELECT pg_advisory_lock(%d);
		SET lock_timeout = %d`,
		patience.Milliseconds(), advisoryLock, lockTimeout.Milliseconds()))
	if err != nil {
		return err
	}
	// CREATE SCHEMA IF NOT EXISTS would ask for the right to create one even where it exists.
	_, err = conn.Exec(ctx, `DO $$ BEGIN
		IF to_regnamespace('pgfeed') IS NULL THEN CREATE SCHEMA pgfeed; END IF;
	END $$`)
	return err
}

func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == code
}
