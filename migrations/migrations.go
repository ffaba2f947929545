// Package migrations installs and removes what pgfeed keeps in a database: the
// schema pgfeed, a trigger for each source, and the publication pgfeed.
//
// A migration that needs the lock of a table that writers use begins with
// SET LOCAL lock_timeout = '100ms'. It is tried again until it gets the lock.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/pgfeed/pgfeed/internal/ddl"
	"github.com/pgfeed/pgfeed/internal/pgcode"
)

//go:embed */*.sql
var files embed.FS

// Set names the migrations of one source, or those of the queues.
type Set string

const (
	// Memento notifies when the master writer's head or irreversible block moves.
	Memento Set = "memento"
	// IOTA notifies once for each checkpoint, unless the indexer does.
	IOTA Set = "iota"
	// Table is the change log of tracked tables.
	Table Set = "table"
	// Queues is shared by the sources, and may be in a database of its own.
	Queues Set = "queues"
)

const advisoryLock = 0x7067666565640001 // "pgfeed", 1

// Up brings a set up to date, with the trigger that notifies and, where the
// role may, the publication. It is safe to repeat and to run twice at once.
func Up(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return up(ctx, pool, set, func(bell doorbell, db *sql.DB) error {
		if err := bell.addTrigger(ctx, db); err != nil {
			return err
		}
		if err := bell.publish(ctx, db); !pgcode.Is(err, pgcode.NoPrivilege, pgcode.NotInRequiredState) {
			return err
		}
		return nil
	})
}

// UpForWAL is [Up] for servers that wake from the WAL. It needs the
// publication, and takes away the trigger that notifies.
func UpForWAL(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return up(ctx, pool, set, func(bell doorbell, db *sql.DB) error {
		err := bell.publish(ctx, db)
		if pgcode.Is(err, pgcode.NoPrivilege) {
			return fmt.Errorf("%w; run this as the owner of %s, after GRANT CREATE ON DATABASE %s TO that role",
				err, bell.table, pgx.Identifier{pool.Config().ConnConfig.Database}.Sanitize())
		}
		if err != nil {
			return err
		}
		return bell.dropTrigger(ctx, db)
	})
}

func up(ctx context.Context, pool *pgxpool.Pool, set Set, ring func(doorbell, *sql.DB) error) error {
	bell, rings := doorbells[set]
	return migrate(ctx, pool, set, func(db *sql.DB, provider *goose.Provider) error {
		if _, err := provider.Up(ctx); err != nil || !rings {
			return err
		}
		err := ring(bell, db)
		if pgcode.Is(err, pgcode.NoSuchTable) {
			return fmt.Errorf("%s; check --source and --database-url", pgcode.Message(err))
		}
		return err
	})
}

// Down removes a set, and the schema with the last one.
func Down(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return migrate(ctx, pool, set, func(db *sql.DB, provider *goose.Provider) error {
		if bell, rings := doorbells[set]; rings {
			if err := bell.unpublish(ctx, db); err != nil {
				return err
			}
		}
		if _, err := provider.DownTo(ctx, 0); err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, "DROP TABLE "+set.versionTable()); err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, "DROP SCHEMA pgfeed"); !pgcode.Is(err, pgcode.DependentObjects) {
			return err
		}
		return nil
	})
}

// Installed reports whether [Up] or [UpForWAL] has run for a set.
func Installed(ctx context.Context, pool *pgxpool.Pool, set Set) (installed bool, err error) {
	err = pool.QueryRow(ctx, "SELECT max(version_id) > 0 FROM "+set.versionTable()).Scan(&installed)
	if pgcode.Is(err, pgcode.NoSuchTable) {
		return false, nil
	}
	return installed, err
}

func (s Set) versionTable() string { return "pgfeed." + string(s) + "_version" }

func migrate(ctx context.Context, pool *pgxpool.Pool, set Set, apply func(*sql.DB, *goose.Provider) error) error {
	db := stdlib.OpenDB(*pool.Config().ConnConfig)
	defer func() { _ = db.Close() }()
	folder, err := fs.Sub(files, string(set))
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, folder,
		goose.WithTableName(set.versionTable()), goose.WithDisableGlobalRegistry(true))
	if err == nil {
		err = alone(ctx, pool, func() error {
			// CREATE SCHEMA IF NOT EXISTS would ask for the right to create one even where it exists.
			if _, err := db.ExecContext(ctx, `DO $$ BEGIN IF to_regnamespace('pgfeed') IS NULL THEN CREATE SCHEMA pgfeed; END IF; END $$`); err != nil {
				return err
			}
			return ddl.Retry(ctx, func() error { return apply(db, provider) })
		})
	}
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	return nil
}

// alone keeps other migrations out meanwhile. The lock belongs to a transaction
// and not to a session, which a pooler would hand on with the lock still taken.
func alone(ctx context.Context, pool *pgxpool.Pool, work func() error) error {
	lock := fmt.Sprintf(`BEGIN; SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = 0; SELECT pg_advisory_xact_lock(%d)`,
		ddl.Patience.Milliseconds(), advisoryLock)
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: lock}, func(pgx.Tx) error { return work() })
}
