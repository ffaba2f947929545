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
	advisoryLock int64 = 0x7067666565640001
)

// bounds begins every transaction. The settings and the lock end with it, since a pooler would hand a session's on to other clients.
// The SQL is written for standard strings, whatever the caller's pool has.
var bounds = fmt.Sprintf(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL standard_conforming_strings = on;
	SET LOCAL lock_timeout = %d; SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d;`,
	ddl.LockTimeout.Milliseconds(), ddl.Patience.Milliseconds(), idleTimeout.Milliseconds())

// alone also takes the advisory lock. No writer waits behind that, so the wait for it may be long.
var alone = bounds + fmt.Sprintf("SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = %d;",
	ddl.Patience.Milliseconds(), advisoryLock, ddl.LockTimeout.Milliseconds())

// transact runs a transaction that opens with bounds or alone, and repeats it while it fails to get a lock.
func transact(ctx context.Context, pool *pgxpool.Pool, opening string, work func(pgx.Tx) error) error {
	return ddl.Retry(ctx, func() error { return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: "BEGIN; " + opening}, work) })
}

// execute is transact in one message, so that Postgres ends the transaction without waiting for the client.
func execute(ctx context.Context, pool *pgxpool.Pool, statements string) error {
	return ddl.Retry(ctx, func() error {
		_, err := pool.Exec(ctx, alone+statements)
		return err
	})
}

// queryTexts runs a query for one array.
func queryTexts(ctx context.Context, tx pgx.Tx, query string, arguments ...any) (texts []string, err error) {
	err = tx.QueryRow(ctx, "SELECT ARRAY("+query+")", arguments...).Scan(&texts)
	return texts, err
}
