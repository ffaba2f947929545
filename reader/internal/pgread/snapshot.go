// Package pgread holds what every source does with Postgres.
package pgread

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Every query of a source has an index to use. A plan that was cached while a
// table was still small would otherwise go on scanning it as it grows.
const planForIndexes = `SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)`

// Querier runs statements within a snapshot.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Pipeline runs the statements that queue adds in one snapshot and one round trip.
func Pipeline(ctx context.Context, pool *pgxpool.Pool, queue func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
	batch.Queue(planForIndexes)
	queue(&batch)
	batch.Queue("COMMIT")
	return pool.SendBatch(ctx, &batch).Close()
}

// Snapshot runs statements that depend on each other's results in one snapshot.
func Snapshot[T any](ctx context.Context, pool *pgxpool.Pool, read func(Querier) (T, error)) (result T, err error) {
	options := pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; " + planForIndexes}
	err = pgx.BeginTxFunc(ctx, pool, options, func(tx pgx.Tx) error {
		result, err = read(tx)
		return err
	})
	return result, err
}
