package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

func listTables(ctx context.Context, pool *pgxpool.Pool) error {
	known, err := changelog.Tables(ctx, pool)
	if err != nil {
		return err
	}
	lines := []string{"TABLE\tCOLUMNS\tSTATE\tLAST LOSS"}
	for _, table := range known {
		name := table.Name
		if table.PresentName != name {
			name += " (now " + table.PresentName + ")"
		}
		if table.Key != nil {
			name += " (key " + strings.Join(table.Key, ",") + ")"
		}
		lines = append(lines, strings.Join([]string{name, table.ColumnsText(), table.State(), table.LastLoss()}, "\t"))
	}
	aligned := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(aligned, strings.Join(lines, "\n")) // Flush has the error.
	return aligned.Flush()
}

// A partition is tracked with its table.
const schemaTablesSQL = `
	SELECT ARRAY(SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
	             WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'p', 'f') AND NOT relispartition ORDER BY relname)`

// trackSchema leaves alone the tables that are tracked, which may have fewer columns on purpose.
func trackSchema(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	var tables []string
	if err := pool.QueryRow(ctx, schemaTablesSQL, schema).Scan(&tables); err != nil {
		return fmt.Errorf(`--schema: %s; a name with capitals needs double quotes, as in '"Billing"'`, pgcode.Message(err))
	}
	if len(tables) == 0 {
		fmt.Printf("The schema %s has no tables.\n", schema)
	}
	known, err := changelog.Tables(ctx, pool)
	if err != nil {
		return err
	}
	var failures error
	for _, table := range tables {
		if i := slices.IndexFunc(known, func(t changelog.Table) bool { return t.PresentName == table }); i >= 0 {
			// Its name in the log may just have gone to the table that has taken its place.
			if known[i].Name == table || !slices.Contains(tables, known[i].Name) {
				fmt.Printf("%s is tracked already, and %s.\n", table, known[i].State())
			} else {
				fmt.Printf("Skipped %s: another table has taken its place as %s.\n", table, known[i].Name)
			}
			continue
		}
		name, err := changelog.Track(ctx, pool, table, nil)
		switch {
		case err == nil:
			fmt.Printf("Tracking %s.\n", name)
		case pgcode.Is(err, pgcode.Raised, pgcode.NoPrivilege):
			fmt.Printf("Skipped %s: %s.\n", table, pgcode.Message(err))
		case ctx.Err() != nil:
			return err
		default:
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
