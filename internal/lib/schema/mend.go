package schema

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A restore without privileges closes the format's view, and opens every function to all.
const lacksGrantsSQL = `
	SELECT NOT has_table_privilege('public', 'pgfeed.{set}_format', 'SELECT') OR EXISTS (
		SELECT FROM pg_proc WHERE pronamespace = 'pgfeed'::regnamespace AND proname::text = ANY ($1) AND prosecdef AND has_function_privilege('public', oid, 'EXECUTE'))`

// isDamaged reports whether a restore has left out the set's rows or privileges. Applying its functions again mends both.
func (s *Set) isDamaged(ctx context.Context, tx pgx.Tx, found format) (isDamaged bool, err error) {
	if !s.isCurrent(found) {
		return found.isUnnumbered, nil
	}
	err = tx.QueryRow(ctx, s.fill(lacksGrantsSQL), s.format.functions).Scan(&isDamaged)
	if err == nil && !isDamaged && s.damagedSQL != "" {
		err = tx.QueryRow(ctx, s.damagedSQL).Scan(&isDamaged)
	}
	return isDamaged, err
}

// Mend is [Set.Up] only where a restore has damaged the set, so that no server can be running on it. It leaves the way of waking as it is.
func (s *Set) Mend(ctx context.Context, pool *pgxpool.Pool) error {
	var isDamaged, notifies bool
	err := transact(ctx, pool, bounds, func(tx pgx.Tx) error {
		found, err := s.readFormat(ctx, tx)
		if err == nil {
			isDamaged, err = s.isDamaged(ctx, tx, found)
		}
		if err != nil || !isDamaged {
			return err
		}
		return tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = to_regclass(nullif($1, '')) AND tgname = 'pgfeed_notify')",
			s.notifier("").table).Scan(&notifies)
	})
	if err != nil || !isDamaged {
		return err
	}
	return s.Up(ctx, pool, Options{Poll: !notifies})
}
