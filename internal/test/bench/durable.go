package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
)

// withPostgres lends use a bench whose Postgres has one more setting.
func (b *bench) withPostgres(ctx context.Context, setting string, use func(*bench) error) (err error) {
	other := *b
	if other.postgres, err = pgtemp.Start(ctx, append([]string{setting}, postgresSettings...)...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, other.postgres.Close()) }()
	return use(&other)
}

// withDurablePostgres lends use a Postgres with fsync on, for workloads whose cost lies in their commits.
func withDurablePostgres(ctx context.Context, use func(*pgtemp.Server, *database) error) (err error) {
	postgres, err := pgtemp.Start(ctx, append([]string{"fsync=on"}, postgresSettings...)...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Close()) }()
	db := &database{url: postgres.URL("postgres")}
	if db.pool, err = pgxpool.New(ctx, db.url); err != nil {
		return err
	}
	defer db.pool.Close()
	return use(postgres, db)
}
