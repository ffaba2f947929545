package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/ddl"
)

const (
	// idleTimeout is how long Postgres lets a frozen or cut-off migration keep its locks.
	idleTimeout = 3 * time.Second
	// advisoryLock keeps other migrations out. It is "pgfeed", 1.
	advisoryLock = 0x7067666565640001
)

// opening begins every transaction. Its settings and its lock end with it, since a pooler would hand a session's on to other clients.
// No writer waits behind the advisory lock, so the wait for that may be long.
// The SQL is written for standard strings, whatever the caller's pool has.
var opening = fmt.Sprintf(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL standard_conforming_strings = on;
	SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d;
	SET LOCAL lock_timeout = %[1]d; SELECT pg_advisory_xact_lock(%[3]d); SET LOCAL lock_timeout = %d;`,
	ddl.Patience.Milliseconds(), idleTimeout.Milliseconds(), int64(advisoryLock), ddl.LockTimeout.Milliseconds())

// transact runs a bounded transaction, and repeats it while it fails to get a lock.
func transact(ctx context.Context, pool *pgxpool.Pool, work func(pgx.Tx) error) error {
	return ddl.Retry(ctx, func() error { return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: "BEGIN; " + opening}, work) })
}

// execute is transact in one message, so that Postgres ends the transaction without waiting for the client.
func execute(ctx context.Context, pool *pgxpool.Pool, statements string) error {
	return ddl.Retry(ctx, func() error {
		_, err := pool.Exec(ctx, opening+statements)
		return err
	})
}

// queryTexts runs a query for one array.
func queryTexts(ctx context.Context, tx pgx.Tx, query string, arguments ...any) (texts []string, err error) {
	err = tx.QueryRow(ctx, "SELECT ARRAY("+query+")", arguments...).Scan(&texts)
	return texts, err
}
