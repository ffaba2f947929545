// Package migrations installs and removes what pgfeed keeps in a database: the
// schema pgfeed, a trigger for each source, and the publication pgfeed.
//
// Each migration is a transaction that waits 100 ms for a lock, and is tried again
// until it gets it. Postgres ends a statement after 2 minutes, and a transaction
// whose client has been silent for 3 seconds.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/pressly/goose/v3"

	"github.com/pgfeed/pgfeed/internal/lib/ddl"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/publication"
)

//go:embed */*.sql */*.ddl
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
	// Indexer notifies when the table [Options.CommitTable] is written.
	Indexer Set = "indexer"
	// Queues is shared by the sources, and may be in a database of its own.
	Queues Set = "queues"
)

// Options are the choices of [UpWith].
type Options struct {
	// WAL installs for servers that wake from the WAL, as [UpForWAL] does.
	WAL bool
	// KeepWake leaves the trigger that notifies and the publication as they are, in place of WAL.
	KeepWake bool
	// CommitTable is the table that gets the trigger, named as in SQL, for a set that does not know it.
	CommitTable string
	// AllowPublications names publications that pgfeed's tables may join, because
	// every logical replica that subscribes to them already has those tables.
	AllowPublications []string
}

// Up brings a set up to date, with the trigger that notifies and, where the
// role may, the publication. It is safe to repeat and to run twice at once.
//
// It refuses to install a new set whose tables would join a publication FOR ALL
// TABLES or of the schema pgfeed, since that stops a logical replica. See [UpWith].
func Up(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return UpWith(ctx, pool, set, Options{})
}

// UpForWAL is [Up] for servers that wake from the WAL. It needs the
// publication, and takes away the trigger that notifies.
func UpForWAL(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return UpWith(ctx, pool, set, Options{WAL: true})
}

// UpWith is [Up] with options.
func UpWith(ctx context.Context, pool *pgxpool.Pool, set Set, options Options) error {
	heard, notifies := notifierOf(set, options)
	if notifies && !heard.hasPlainTable() {
		return fmt.Errorf(`migrate %s: it needs the name of the table that every commit writes, without ', $ and \`, set)
	}
	installed, err := Installed(ctx, pool, set)
	if err == nil && !installed {
		err = transact(ctx, pool, func(tx pgx.Tx) error { return publication.Check(ctx, tx, options.AllowPublications) })
	}
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	return migrate(ctx, pool, set, func(ctx context.Context, db *sql.DB, provider *goose.Provider) error {
		// CREATE SCHEMA IF NOT EXISTS would ask for the right to create one even where it exists.
		if err := execute(ctx, db, `DO $$ BEGIN IF to_regnamespace('pgfeed') IS NULL THEN CREATE SCHEMA pgfeed; END IF; END $$`); err != nil {
			return err
		}
		_, err := provider.Up(ctx)
		if err == nil {
			err = finish(ctx, db, set)
		}
		switch {
		case err != nil || !notifies || options.KeepWake:
			return err
		case options.WAL:
			err = heard.useWAL(ctx, db, pool.Config().ConnConfig.Database)
		default:
			err = heard.useTrigger(ctx, db)
		}
		if pgcode.Is(err, pgcode.NoSuchTable) {
			return fmt.Errorf("%s; check --source and --database-url", pgcode.Message(err))
		}
		return err
	})
}

// finish runs the statement that the query in a set's finish.ddl returns, until it returns none.
// So each has a transaction to itself, which suits work on users' tables.
func finish(ctx context.Context, db *sql.DB, set Set) error {
	query, err := files.ReadFile(string(set) + "/finish.ddl")
	for err == nil {
		var statement string
		err = db.QueryRowContext(ctx, string(query)).Scan(&statement)
		if err == nil {
			err = execute(ctx, db, statement)
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// Down removes a set, and the schema with the last one.
func Down(ctx context.Context, pool *pgxpool.Pool, set Set) error {
	return DownWith(ctx, pool, set, Options{})
}

// DownWith is [Down] that also takes [Options.CommitTable] out of the publication.
func DownWith(ctx context.Context, pool *pgxpool.Pool, set Set, options Options) error {
	return migrate(ctx, pool, set, func(ctx context.Context, db *sql.DB, provider *goose.Provider) error {
		if heard, notifies := notifierOf(set, options); notifies && heard.hasPlainTable() {
			if err := heard.unpublish(ctx, db); err != nil {
				return err
			}
		}
		// goose would make a version table that is missing, and its row could stop a logical replica.
		var versioned bool
		err := db.QueryRowContext(ctx, "SELECT to_regclass($1) IS NOT NULL", set.versionTable()).Scan(&versioned)
		if err == nil && versioned {
			if _, err = provider.DownTo(ctx, 0); err == nil {
				err = execute(ctx, db, "DROP TABLE "+set.versionTable())
			}
		}
		if err != nil {
			return err
		}
		if err := execute(ctx, db, "DROP SCHEMA IF EXISTS pgfeed"); !pgcode.Is(err, pgcode.DependentObjects) {
			return err
		}
		return nil
	})
}

// Installed reports whether [Up] or [UpForWAL] has run for a set.
func Installed(ctx context.Context, pool *pgxpool.Pool, set Set) (installed bool, err error) {
	err = transact(ctx, pool, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", set.versionTable()).Scan(&installed)
		if err != nil || !installed {
			return err
		}
		return tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+set.versionTable()+" WHERE version_id > 0)").Scan(&installed)
	})
	if pgcode.Is(err, pgcode.NoSuchTable) {
		return false, nil
	}
	return installed, err
}

func (s Set) versionTable() string { return "pgfeed." + string(s) + "_version" }

func migrate(ctx context.Context, pool *pgxpool.Pool, set Set, apply func(context.Context, *sql.DB, *goose.Provider) error) error {
	folder, err := fs.Sub(files, string(set))
	if err == nil {
		err = alone(ctx, pool, func(ctx context.Context, held *lock) error {
			db := openBounded(pool, held)
			defer func() { _ = db.Close() }()
			return ddl.Retry(ctx, func() error {
				// A provider tries to make its version table only once, so each attempt gets a new one.
				provider, err := goose.NewProvider(goose.DialectPostgres, db, folder,
					goose.WithTableName(set.versionTable()), goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(inGo(set)...))
				if err != nil {
					return err
				}
				return apply(ctx, db, provider)
			})
		})
	}
	if err != nil {
		return fmt.Errorf("migrate %s: %w", set, err)
	}
	return nil
}
