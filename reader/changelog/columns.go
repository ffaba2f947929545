package changelog

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// filteredTablesSQL finds some tables, or all for NULL, with those of their logged columns that have one of some
// names. A column that is gone counts if the table had it at a time in the log. A cast to its type would need a grant.
const filteredTablesSQL = `
	SELECT name, EXISTS (SELECT FROM pg_class WHERE oid = relation), old_after, (
		WITH present AS (
			SELECT attname::text, atttypid FROM pg_attribute
			WHERE attrelid = relation AND attname::text = ANY ($2) AND attnum > 0 AND NOT attisdropped AND (attnum = ANY (column_numbers)) IS NOT FALSE
		), gone AS (
			SELECT c.name, (SELECT min(oid) FROM pg_type WHERE regexp_replace(c.type, '\([0-9,]+\)', '') IN (format_type(oid, NULL), format('%s.%I', typnamespace::regnamespace, typname)))
			FROM jsonb_to_recordset((
				SELECT prior_columns FROM pgfeed.notices WHERE received_at > $3 AND table_name = t.name AND reason IS NULL ORDER BY received_at LIMIT 1)) c (name text, type text)
			WHERE c.name = ANY ($2) AND c.name NOT IN (SELECT attname FROM present)
		)
		SELECT json_object_agg(attname, json_build_object('id', y.oid::bigint, 'name', typname, 'monetary', lc_monetary,
		       'is_scalar', pgfeed.equality_schema(y.oid) IS NOT NULL))
		FROM (TABLE present UNION ALL TABLE gone) named, LATERAL (SELECT * FROM pg_type WHERE oid = (SELECT pgfeed.base_type(atttypid))) y)
	FROM pgfeed.tracked t WHERE (name = ANY ($1)) IS NOT FALSE`

// resolveWhere finds the columns that were typed in some tables, or in all for nil, and reads the values as their types.
func (s *subscriber) resolveWhere(ctx context.Context, names []string, typed filter.Filter) (*rowFilter, error) {
	var (
		f         rowFilter
		spellings []string
		present   []columns.Table
		table     columns.Table
		exists    bool
		oldAfter  int64
	)
	for _, w := range typed.Where() {
		spellings = append(spellings, columns.Spellings(w.Path)...)
	}
	arguments := []any{names, spellings, time.UnixMicro(cmp.Or(s.columnsAt, latestTime))}
	err := pgread.Fetch(ctx, s.Pool, pgtx.Query{SQL: filteredTablesSQL, Arguments: arguments, Read: func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&table.Name, &exists, &oldAfter, &table.Columns}, func() error {
			if exists {
				present = append(present, table)
			}
			f.oldAfter, table = max(f.oldAfter, oldAfter), columns.Table{}
			return nil
		})
		return err
	}})
	if pgcode.Is(err, pgcode.DataException) {
		return nil, params.BadRequest("where", "a name has a character that the database's encoding lacks")
	}
	if err == nil {
		f.Filter, err = columns.Resolve(ctx, s.Pool, present, typed, "has no such column, or `pgfeed track --columns` has left it out")
	}
	if err != nil {
		return nil, err
	}
	return &f, nil
}

// renewRowFilter follows a change of schema. Without it, a stream whose column was renamed would just fall silent.
func (s *subscriber) renewRowFilter(ctx context.Context) error {
	renewed, err := s.resolveWhere(ctx, s.filter.Values(tables), s.rows.Canonical)
	if err == nil {
		err = s.rows.CheckRenewed(renewed.Filter)
	}
	if err == nil {
		s.rows = renewed
	}
	return err
}
