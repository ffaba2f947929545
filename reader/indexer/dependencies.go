package indexer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

const dependenciesSQL = `
	SELECT DISTINCT format('%s.%I', relnamespace::regnamespace, relname)
	FROM pg_rewrite r JOIN pg_depend d ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass JOIN pg_class c ON c.oid = refobjid
	WHERE ev_class = 'pg_temp.pgfeed_reads'::regclass AND c.oid <> ev_class`

// MoreTables has Postgres find the tables in the file's SQL, by way of a view that is never committed.
// A plan would name the tables behind a view, on which no grant is needed.
func (s *source) MoreTables(ctx context.Context) ([]string, error) {
	queries := []string{"SELECT FROM (" + s.file.status + "\n) s"}
	for _, t := range s.file.tables {
		queries = append(queries, "SELECT FROM "+t.sqlName()+" r WHERE ("+cmp.Or(t.Where, "true")+"\n)")
	}
	tx, err := s.pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	// Unlike Exec, this takes only one statement.
	view := "CREATE TEMPORARY VIEW pgfeed_reads AS " + strings.Join(queries, " UNION ALL ")
	if _, err := tx.Conn().PgConn().ExecParams(ctx, view, nil, nil, nil, nil).Close(); err != nil {
		return nil, err
	}
	rows, err := tx.Query(ctx, dependenciesSQL)
	if err != nil {
		return nil, err
	}
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return slices.Concat(tables, s.file.vetted), err
}
