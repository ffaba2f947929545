package schema

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Pending is what [Set.Up] has to do.
type Pending struct {
	// Work says it in words, and is empty if there is none.
	Work string
	// IsUsable says that the set can be read before that.
	IsUsable bool
}

const notifierStateSQL = `
	SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = to_regclass($1) AND tgname = 'pgfeed_notify' AND tgenabled <> 'D'),
	       EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = to_regclass($1) AND pubname = 'pgfeed')`

// Pending changes nothing.
func (s *Set) Pending(ctx context.Context, pool *pgxpool.Pool, options Options) (pending Pending, err error) {
	err = transact(ctx, pool, bounds, func(tx pgx.Tx) error {
		found, err := s.readFormat(ctx, tx)
		if err != nil {
			return err
		}
		isDamaged, err := s.isDamaged(ctx, tx, found)
		switch {
		case found.version == 0:
			pending = Pending{Work: s.fill("install pgfeed's objects for {set}")}
		case !s.isCurrent(found):
			pending = Pending{Work: s.fill("upgrade pgfeed's objects for {set}, on which servers of the earlier release stop working")}
		case isDamaged:
			pending = Pending{Work: s.fill("mend pgfeed's objects for {set} after a restore")}
		case err == nil:
			pending.IsUsable = true
			pending.Work, err = s.lesserWork(ctx, tx, options)
		}
		return err
	})
	return pending, err
}

func (s *Set) lesserWork(ctx context.Context, tx pgx.Tx, options Options) (work string, err error) {
	if s.finishSQL != "" {
		if err := tx.QueryRow(ctx, s.finishSQL).Scan(nil); !errors.Is(err, pgx.ErrNoRows) {
			return s.fill("finish the upgrade of pgfeed's objects for {set}"), err
		}
	}
	table := s.notifier(options.CommitTable).table
	if table == "" {
		return "", nil
	}
	var notifies, isPublished bool
	err = tx.QueryRow(ctx, notifierStateSQL, table).Scan(&notifies, &isPublished)
	switch {
	case options.WAL && !isPublished:
		work = "publish " + table + ", so that servers can wake from the WAL"
	case (options.WAL || options.Poll) && notifies:
		work = "remove the trigger that notifies from " + table
	case !options.WAL && !options.Poll && !notifies:
		work = "put the trigger that notifies on " + table
	}
	return work, err
}
