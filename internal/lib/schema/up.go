package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/publication"
)

// Options are those of package migrations, which describes them.
type Options struct {
	WAL               bool
	Poll              bool
	CommitTable       string
	AllowPublications []string
	Progress          func(done, total int64)
}

// Up installs the set, or brings it up to date.
func (s *Set) Up(ctx context.Context, pool *pgxpool.Pool, options Options) (err error) {
	heard := s.notifier(options.CommitTable)
	if s.triggerSQL != "" && !heard.hasPlainTable() {
		return errors.New(`it needs the name of the table that every commit writes, without ', $ and \`)
	}
	for isCurrent := false; err == nil && !isCurrent; {
		err = transact(ctx, pool, alone, func(tx pgx.Tx) (err error) {
			isCurrent, err = s.upgrade(ctx, tx, options)
			return err
		})
	}
	if err == nil {
		err = s.finish(ctx, pool)
	}
	switch {
	case err != nil || s.triggerSQL == "":
		return err
	case options.WAL:
		err = heard.useWAL(ctx, pool)
	case options.Poll:
		err = heard.dropTrigger(ctx, pool)
	default:
		err = heard.useTrigger(ctx, pool)
	}
	if pgcode.Is(err, pgcode.NoSuchTable) {
		return fmt.Errorf("%s; check --source and --database-url", pgcode.Message(err))
	}
	return err
}

const (
	// CREATE SCHEMA IF NOT EXISTS would ask for the right to create one even where it exists.
	createSchemaSQL = `DO $$ BEGIN IF to_regnamespace('pgfeed') IS NULL THEN CREATE SCHEMA pgfeed; END IF; END $$;`
	// The functions run as their owner, and could not use what another role has added.
	becomeOwnerSQL = `
		SELECT set_config('role', pg_get_userbyid(min(owner)), true) FROM (
			SELECT relowner FROM pg_class WHERE relnamespace = 'pgfeed'::regnamespace
			UNION SELECT proowner FROM pg_proc WHERE pronamespace = 'pgfeed'::regnamespace) owners (owner)
		HAVING count(*) = 1 AND pg_get_userbyid(min(owner)) <> current_user AND pg_has_role(min(owner), 'MEMBER');`
	// The functions are made in the order of their names, and so some before those that they call.
	settingsSQL = `SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL check_function_bodies = off; SET LOCAL jit = off`
)

// upgrade changes tables and functions in one transaction, so that a writer's trigger finds both old or both new.
// It stops early at a migration that commits.
func (s *Set) upgrade(ctx context.Context, tx pgx.Tx, options Options) (isCurrent bool, err error) {
	found, err := s.readFormat(ctx, tx)
	if err != nil {
		return false, err
	}
	if isDamaged, err := s.isDamaged(ctx, tx, found); err != nil || s.isCurrent(found) && !isDamaged {
		return true, err
	}
	pending := slices.DeleteFunc(slices.Clone(s.migrations), func(m migration) bool { return m.version <= found.version })
	target, prepare := s.format, becomeOwnerSQL
	if found.version == 0 {
		if err := publication.Check(ctx, tx, options.AllowPublications); err != nil {
			return false, err
		}
		prepare = createSchemaSQL
	} else if last := slices.IndexFunc(pending, migration.commits); last >= 0 {
		pending, target = pending[:last+1], format{version: pending[last].version, functions: found.functions}
	}
	if _, err := tx.Exec(ctx, prepare+settingsSQL); err != nil {
		return false, err
	}
	if err := s.writeFormat(ctx, tx, target); err != nil {
		return false, err
	}
	for _, m := range pending {
		if _, err = tx.Exec(ctx, m.sql); err == nil && m.step != nil {
			err = m.step(ctx, tx)
		}
		if unfinished, ok := errors.AsType[Unfinished](err); ok {
			if options.Progress != nil {
				options.Progress(unfinished.Done, unfinished.Total)
			}
			return false, s.writeFormat(ctx, tx, format{version: m.version - 1, functions: found.functions})
		}
		if err != nil {
			return false, fmt.Errorf("migration %d: %w", m.version, err)
		}
	}
	if !s.isCurrent(target) {
		return false, nil
	}
	if err := s.replaceFunctions(ctx, tx, found.functions); err != nil {
		return false, err
	}
	_, err = tx.Exec(ctx, s.refreshSQL)
	return true, err
}

// finish gives each statement a transaction to itself, which suits work on users' tables.
func (s *Set) finish(ctx context.Context, pool *pgxpool.Pool) (err error) {
	for s.finishSQL != "" && err == nil {
		var statement string
		err = transact(ctx, pool, alone, func(tx pgx.Tx) error { return tx.QueryRow(ctx, s.finishSQL).Scan(&statement) })
		if err == nil {
			err = execute(ctx, pool, statement)
		}
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}
