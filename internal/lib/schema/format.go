package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
)

// format is what a database has of a set. The version is 0 if it has nothing.
type format struct {
	// version is the number of the last migration, and checksum covers the functions' files.
	version   int
	checksum  string
	functions []string
	// isUnnumbered says that the table in which formats 1 and 2 list their migrations has lost its rows.
	isUnnumbered bool
}

const (
	olderMessage = "pgfeed's objects for {set} in this database are out of date; stop the servers and run `pgfeed migrate`"
	newerMessage = "pgfeed's objects for {set} in this database are of a newer release; use a newer pgfeed"
)

// The format is a view, since a table would reach logical replicas. Whoever has checked it holds its
// lock, and an upgrade begins by replacing it. So no transaction begins in one format and ends in another.
// Every release calls the function, so its arguments must stay as they are.
const formatSQL = `
	CREATE OR REPLACE VIEW pgfeed.{set}_format AS SELECT %d AS version, '%s'::text AS checksum, '{%s}'::text[] AS functions;
	GRANT SELECT ON pgfeed.{set}_format TO PUBLIC;

	CREATE OR REPLACE FUNCTION pgfeed.check_{set}_format(version integer, checksum text) RETURNS boolean
	LANGUAGE plpgsql STABLE SET lock_timeout = '250ms' AS $$
	DECLARE
		stored record;
	BEGIN
		SELECT f.version, f.checksum INTO stored FROM pgfeed.{set}_format f;
		IF stored.version > version THEN
			RAISE SQLSTATE '` + pgcode.OtherFormat + `' USING MESSAGE = $text$` + newerMessage + `$text$;
		ELSIF stored.version < version OR stored.checksum <> checksum THEN
			RAISE SQLSTATE '` + pgcode.OtherFormat + `' USING MESSAGE = $text$` + olderMessage + `$text$;
		END IF;
		RETURN true;
	END
	$$;
	GRANT EXECUTE ON FUNCTION pgfeed.check_{set}_format TO PUBLIC;

	DROP TABLE IF EXISTS pgfeed.{set}_version`

func (s *Set) fill(text string) string { return strings.ReplaceAll(text, "{set}", s.name) }

// Guard returns an SQL expression that is true, or else fails its transaction. Its error is
// [pgcode.OtherFormat], or a missing function or schema if the set is absent or of formats 1 and 2.
func (s *Set) Guard() string {
	return fmt.Sprintf("pgfeed.check_%s_format(%d, '%s')", s.name, s.format.version, s.format.checksum)
}

// Check reports whether a database has the set, and fails with the remedy if it has another format of it.
func (s *Set) Check(ctx context.Context, pool *pgxpool.Pool) (installed bool, err error) {
	found, err := s.find(ctx, pool)
	if err == nil && found.version > 0 && !s.isCurrent(found) {
		err = errors.New(s.fill(olderMessage))
	}
	return found.version > 0, err
}

// Installed reports whether a database has the set, and fails if that is of a newer release.
func (s *Set) Installed(ctx context.Context, pool *pgxpool.Pool) (bool, error) {
	found, err := s.find(ctx, pool)
	return found.version > 0, err
}

func (s *Set) isCurrent(found format) bool {
	return found.version == s.format.version && found.checksum == s.format.checksum
}

func (s *Set) find(ctx context.Context, pool *pgxpool.Pool) (found format, err error) {
	err = transact(ctx, pool, bounds, func(tx pgx.Tx) error {
		found, err = s.readFormat(ctx, tx)
		return err
	})
	return found, err
}

// readFormat refuses a newer format, of which nothing is known.
func (s *Set) readFormat(ctx context.Context, tx pgx.Tx) (found format, err error) {
	keeper, err := s.formatKeeper(ctx, tx)
	switch {
	case err != nil || keeper == "":
	case keeper == s.name+"_format":
		err = tx.QueryRow(ctx, "SELECT version, checksum, functions FROM pgfeed."+keeper).Scan(&found.version, &found.checksum, &found.functions)
	default:
		err = tx.QueryRow(ctx, "SELECT coalesce(max(version_id), ("+cmp.Or(s.unnumberedSQL, "0")+")), count(*) = 0 FROM pgfeed."+keeper).
			Scan(&found.version, &found.isUnnumbered)
	}
	if found.version > s.format.version {
		err = errors.New(s.fill(newerMessage))
	}
	return found, err
}

// formatKeeper names the view, or else the table in which formats 1 and 2 list their migrations, or else nothing.
func (s *Set) formatKeeper(ctx context.Context, tx pgx.Tx) (name string, err error) {
	// After the wait for another migration, to_regclass could still answer from its cache.
	err = tx.QueryRow(ctx, s.fill(`SELECT coalesce(min(relname::text), '') FROM pg_class
		WHERE relnamespace = to_regnamespace('pgfeed') AND relname IN ('{set}_format', '{set}_version')`)).Scan(&name)
	return name, err
}

func (s *Set) writeFormat(ctx context.Context, tx pgx.Tx, f format) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(s.fill(formatSQL), f.version, f.checksum, strings.Join(f.functions, ",")))
	return err
}
