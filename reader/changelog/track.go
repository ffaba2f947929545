package changelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/ddl"
	"github.com/pgfeed/pgfeed/internal/pgcode"
)

// Track starts to log a table, which may be in use, and returns its name in the
// log. With columns, only those and the key's are logged. The migrations must have run.
func Track(ctx context.Context, pool *pgxpool.Pool, table string, columns []string) (name string, err error) {
	return manage(ctx, pool, "track "+table, "SELECT pgfeed.track($1::text::regclass, $2)", table, columns)
}

// Untrack undoes [Track], which starts a new generation. It returns the table's name in the log.
func Untrack(ctx context.Context, pool *pgxpool.Pool, table string) (name string, err error) {
	return manage(ctx, pool, "untrack "+table, `
		SELECT name FROM (SELECT name FROM pgfeed.tracked WHERE name = $1 OR relation = to_regclass($1)
		                  ORDER BY relation IS NULL LIMIT 1) known, pgfeed.untrack(name)`, table)
}

// Reset starts a new generation and returns it. Every older position is then refused.
func Reset(ctx context.Context, pool *pgxpool.Pool) (generation string, err error) {
	if _, err := manage(ctx, pool, "reset", "INSERT INTO pgfeed.inbox (op) VALUES ('reset') RETURNING op"); err != nil {
		return "", err
	}
	v, err := scanView(pool.QueryRow(ctx, viewSQL, 0, 0))
	return v.generation, err
}

// manage runs a statement that may need a table's lock, and lets it take effect.
func manage(ctx context.Context, pool *pgxpool.Pool, operation, sql string, arguments ...any) (result string, err error) {
	options := pgx.TxOptions{BeginQuery: fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = %d", ddl.LockTimeout.Milliseconds())}
	err = ddl.Retry(ctx, func() error {
		return pgx.BeginTxFunc(ctx, pool, options, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, arguments...).Scan(&result) })
	})
	for log, more := (&source{pool: pool}), true; more && err == nil; {
		more, err = log.number(ctx)
	}
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, pgx.ErrNoRows):
		return "", fmt.Errorf("%s: it is not tracked", operation)
	case pgcode.Is(err, pgcode.NoPrivilege):
		return "", fmt.Errorf("%s: %w; the role that ran `pgfeed migrate` and this one must own the table and see all its rows", operation, err)
	}
	return "", fmt.Errorf("%s: %w", operation, err)
}
