package schema

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
)

// Down removes the set, in this or an earlier format, and the schema with the last one.
func (s *Set) Down(ctx context.Context, pool *pgxpool.Pool) error {
	err := transact(ctx, pool, alone, func(tx pgx.Tx) error {
		found, err := s.readFormat(ctx, tx)
		if err == nil && found.version > 0 {
			_, err = tx.Exec(ctx, s.beforeDownSQL)
		}
		if err == nil && s.triggerSQL != "" {
			err = s.unpublish(ctx, tx)
		}
		if err != nil {
			return err
		}
		statements := s.fill("DROP VIEW IF EXISTS pgfeed.{set}_format; DROP TABLE IF EXISTS pgfeed.{set}_version;")
		if found.version > 0 {
			// The triggers go with their functions.
			functions := slices.Concat(found.functions, s.format.functions, []string{s.fill("check_{set}_format")})
			statements += dropFunctionsSQL(functions, "CASCADE") + s.downSQL
		}
		_, err = tx.Exec(ctx, statements)
		return err
	})
	if err == nil {
		err = execute(ctx, pool, s.afterDownSQL)
	}
	if err != nil {
		return err
	}
	if err := execute(ctx, pool, "DROP SCHEMA IF EXISTS pgfeed"); !pgcode.Is(err, pgcode.DependentObjects) {
		return err
	}
	return nil
}

// others returns the other sources' sets that the database has.
func others(ctx context.Context, tx pgx.Tx, source string) (installed []*Set, err error) {
	for name, other := range sets {
		if name == source || other.triggerSQL == "" {
			continue
		}
		if keeper, err := other.formatKeeper(ctx, tx); err != nil {
			return nil, err
		} else if keeper != "" {
			installed = append(installed, other)
		}
	}
	return installed, nil
}

// DropQueues deletes the queues of one source, unless any of them holds an item.
// It removes the set of the queues too if no other source here has a use for it.
func DropQueues(ctx context.Context, pool *pgxpool.Pool, source string) error {
	queues, othersLeft := Of("queues"), false
	err := transact(ctx, pool, alone, func(tx pgx.Tx) error {
		if found, err := queues.readFormat(ctx, tx); err != nil || found.version == 0 {
			return err
		}
		// Format 2 has a mark after some sources, and another name for the second column.
		// Whoever adds an item holds its queue's row, so none can come after the check.
		// The results are kept small, since no timeout ends a backend that is sending to a frozen client.
		if _, err := tx.Exec(ctx, `SELECT count(*) FROM (SELECT FROM pgfeed.queues WHERE split_part(source, '/', 1) = $1 FOR UPDATE) locked`, source); err != nil {
			return err
		}
		var holders string
		err := tx.QueryRow(ctx, `
			SELECT coalesce(left(string_agg(feed || '/' || name, ', '), 4000), '') FROM pgfeed.queues q (id, feed) WHERE split_part(source, '/', 1) = $1
			AND (EXISTS (SELECT FROM pgfeed.queue_items WHERE queue = q.id) OR EXISTS (SELECT FROM pgfeed.queue_parked WHERE queue = q.id))`,
			source).Scan(&holders)
		if err == nil && holders != "" {
			err = errors.New("these queues still hold items; drain or delete them first: " + holders)
		}
		if err != nil {
			return err
		}
		sources, err := others(ctx, tx, source)
		if err != nil {
			return err
		}
		return tx.QueryRow(ctx, `
			WITH gone AS (DELETE FROM pgfeed.queues WHERE split_part(source, '/', 1) = $1)
			SELECT $2 OR EXISTS (SELECT FROM pgfeed.queues WHERE split_part(source, '/', 1) NOT IN ($1, ''))`, source, sources != nil).Scan(&othersLeft)
	})
	if err != nil || othersLeft {
		return err
	}
	return queues.Down(ctx, pool)
}
