// Package pgread holds what every source does with Postgres.
package pgread

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Every query of a source has an index to use. A plan that was cached while a
// table was still small would otherwise go on scanning it as it grows. And a
// read gives up on a lock before Postgres would pick the writer as a deadlock's victim.
const readSettings = `
	SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true), set_config('lock_timeout', '500ms', true)`

// Querier runs statements within a snapshot.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

// Planning would take longer than a read near the tip does.
const planOnce = `, set_config('plan_cache_mode', 'force_generic_plan', true)`

// Statement runs one statement, which needs no transaction to have one snapshot.
func Statement(ctx context.Context, pool *pgxpool.Pool, sql string, arguments []any, read func(pgx.Rows) error) error {
	var batch pgx.Batch
	batch.Queue(readSettings + planOnce)
	batch.Queue(sql, arguments...).Query(read)
	return pool.SendBatch(ctx, &batch).Close()
}

// Pipeline runs the statements that queue adds in one snapshot and one round trip.
func Pipeline(ctx context.Context, pool *pgxpool.Pool, queue func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
	batch.Queue(readSettings + planOnce)
	queue(&batch)
	batch.Queue("COMMIT")
	return pool.SendBatch(ctx, &batch).Close()
}

// If the link dies within a transaction, its locks would hold up the writer's DDL for good.
const endIfAbandoned = `, set_config('idle_in_transaction_session_timeout', '5s', true), set_config('tcp_user_timeout', '10s', true)`

// Snapshot runs statements that depend on each other's results in one snapshot.
func Snapshot[T any](ctx context.Context, pool *pgxpool.Pool, read func(Querier) (T, error)) (result T, err error) {
	options := pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + readSettings + endIfAbandoned}
	err = pgx.BeginTxFunc(ctx, pool, options, func(tx pgx.Tx) error {
		result, err = read(tx)
		return err
	})
	return result, err
}
