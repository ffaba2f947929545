package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
)

// grantsSQL spells the grants on some functions as statements. They go by name, and so outlast a change of arguments.
// What is open to all is for each function's file to say, since a restore without privileges opens every one.
const grantsSQL = `
	SELECT format('GRANT EXECUTE ON FUNCTION pgfeed.%I TO %s %s', proname,
	              grantee::regrole, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
	FROM pg_proc, aclexplode(proacl) WHERE pronamespace = 'pgfeed'::regnamespace AND proname::text = ANY ($1) AND grantee <> 0`

// replaceFunctions drops those of the earlier functions that have no file, applies every file, and gives back the grants that this has cost.
func (s *Set) replaceFunctions(ctx context.Context, tx pgx.Tx, earlier []string) error {
	granted, err := queryTexts(ctx, tx, grantsSQL, s.format.functions)
	if err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(earlier), func(name string) bool { return slices.Contains(s.format.functions, name) })
	if _, err := tx.Exec(ctx, dropFunctionsSQL(gone, "RESTRICT")); err != nil {
		return err
	}
	for _, name := range s.format.functions {
		if err := s.replaceFunction(ctx, tx, name); err != nil {
			return fmt.Errorf("function %s: %w", name, err)
		}
	}
	kept, err := queryTexts(ctx, tx, grantsSQL, s.format.functions)
	if err != nil {
		return err
	}
	lost := slices.DeleteFunc(granted, func(grant string) bool { return slices.Contains(kept, grant) })
	_, err = tx.Exec(ctx, strings.Join(lost, ";"))
	return err
}

// replaceFunction drops a function only if its signature has changed, since triggers and running calls depend on it.
func (s *Set) replaceFunction(ctx context.Context, tx pgx.Tx, name string) error {
	// Other arguments make a second function, at which the cast fails.
	define := s.definitions[name] + "; SELECT 'pgfeed." + name + "'::regproc; RELEASE replacing"
	_, err := tx.Exec(ctx, "SAVEPOINT replacing;"+define)
	if pgcode.Is(err, pgcode.InvalidFunction, pgcode.AmbiguousFunction) {
		_, err = tx.Exec(ctx, "ROLLBACK TO replacing; DROP FUNCTION pgfeed."+name+";"+define)
	}
	return err
}

func dropFunctionsSQL(names []string, behaviour string) string {
	if len(names) == 0 {
		return ""
	}
	return "DROP FUNCTION IF EXISTS pgfeed." + strings.Join(names, ", pgfeed.") + " " + behaviour + ";"
}
