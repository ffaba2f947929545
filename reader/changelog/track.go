package changelog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/ddl"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// Track starts to log a table, which may be in use, and returns its name in the log. With columns,
// only those and the key's are logged, and earlier changes show no others. Without any, a table keeps the
// list that it or its predecessor of that name has, and otherwise has all logged. The migrations must have run.
func Track(ctx context.Context, pool *pgxpool.Pool, table string, columns []string) (name string, err error) {
	return TrackWithKey(ctx, pool, table, columns, nil)
}

// TrackWithKey is [Track] that chooses among a table's unique indexes. Without a key, a table keeps the one that it has. Otherwise
// it gets its primary key, or the index of its replica identity, or its only unique index on NOT NULL columns.
func TrackWithKey(ctx context.Context, pool *pgxpool.Pool, table string, columns, key []string) (name string, err error) {
	return manage(ctx, pool, "track "+table, "SELECT pgfeed.track($1::text::regclass, nullif($2, '{}'::text[]), nullif($3, '{}'::text[]))", table, columns, key)
}

// TrackAllColumns is [Track] that removes the table's list of columns.
func TrackAllColumns(ctx context.Context, pool *pgxpool.Pool, table string) (name string, err error) {
	return Track(ctx, pool, table, []string{"*"})
}

// namedSQL finds a table by its name in the log, or by its present one. One that was dropped needs no schema either.
const namedSQL = `(SELECT name FROM pgfeed.tracked WHERE name = $1 OR relation = to_regclass($1)
	OR relation IS NULL AND is_wanted AND name IN (SELECT quote_ident(path) || '.' || $1 FROM unnest(current_schemas(false)) path) ORDER BY relation IS NULL LIMIT 1) named`

// Untrack undoes [Track], which is a loss of that table. It returns the table's name in the log.
func Untrack(ctx context.Context, pool *pgxpool.Pool, table string) (name string, err error) {
	return manage(ctx, pool, "untrack "+table, "SELECT name FROM "+namedSQL+", pgfeed.untrack(name)", table)
}

const resetSQL = `INSERT INTO pgfeed.inbox (table_name, op, reason) SELECT name, 'reset', 'an operator ran pgfeed reset' FROM `

// ResetTable logs a loss of one table, so that its clients rebuild it. It returns the table's name in the log.
func ResetTable(ctx context.Context, pool *pgxpool.Pool, table string) (name string, err error) {
	return manage(ctx, pool, "reset "+table, resetSQL+namedSQL+" RETURNING table_name", table)
}

// Reset logs a loss of every table, and returns the generation that follows.
func Reset(ctx context.Context, pool *pgxpool.Pool) (generation string, err error) {
	// Without tables, the one row has no name.
	const everySQL = `(SELECT) one LEFT JOIN pgfeed.tracked ON relation IS NOT NULL ORDER BY name RETURNING op`
	if _, err := manage(ctx, pool, "reset", resetSQL+everySQL); err != nil {
		return "", err
	}
	log := newSource(pool, Options{Logger: slog.New(slog.DiscardHandler)})
	err = log.whileReading(ctx, func() error {
		_, err := log.settle(ctx, time.Now(), ddl.Patience)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("reset: it is stored, and has yet to enter the log: %w", err)
	}
	return log.log.Known().Head.Generation, nil
}

var management = pgtx.NewKind("BEGIN ISOLATION LEVEL READ COMMITTED", ddl.LockTimeout, store.Guard,
	// The functions spell bytes with a backslash.
	pgtx.Set("standard_conforming_strings", "on"))

const quotingHint = `a name with capitals or spaces needs double quotes, which a shell keeps within single ones, as in '"Outbox"'`

// manage runs a statement that may need a table's lock.
// The statement travels with its COMMIT, so a command that is cut off holds up no writer.
func manage(ctx context.Context, pool *pgxpool.Pool, operation, sql string, arguments ...any) (result string, err error) {
	err = ddl.Retry(ctx, func() error {
		return management.Send(ctx, pool, func(tx *pgx.Batch) {
			tx.Queue(sql, arguments...).QueryRow(func(row pgx.Row) error { return row.Scan(&result) })
		})
	})
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, pgx.ErrNoRows):
		return "", fmt.Errorf("%s: it is not tracked; %s", operation, quotingHint)
	case pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchSchema, pgcode.InvalidName):
		return "", fmt.Errorf("%s: %w; %s", operation, refusal{err}, quotingHint)
	case pgcode.Is(err, pgcode.NoSuchFunction):
		return "", fmt.Errorf("%s: %w", operation, newSource(pool, Options{}).explain(ctx, err))
	case pgcode.Is(err, pgcode.Raised, pgcode.OtherFormat):
		return "", fmt.Errorf("%s: %w", operation, refusal{err})
	case pgcode.Is(err, pgcode.NoPrivilege):
		return "", fmt.Errorf("%s: %w; the role that ran `pgfeed migrate` and this one must own the table and see all its rows", operation, err)
	}
	return "", fmt.Errorf("%s: %w", operation, err)
}

// refusal is an error whose own words say enough, and so need none of Postgres's codes.
type refusal struct{ error }

func (r refusal) Error() string { return pgcode.Message(r.error) }
func (r refusal) Unwrap() error { return r.error }
