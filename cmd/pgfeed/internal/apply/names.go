package apply

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const part = `\s*("(?:[^"]|"")+"|[^\s.",;]+)\s*`

var qualifiedName = regexp.MustCompile(`^(?:` + part + `\.)?` + part + `$`)

// splitName reads a name as SQL would. The schema is empty if it has none.
func splitName(typed string) (schema, table string, err error) {
	parts := qualifiedName.FindStringSubmatch(typed)
	if parts == nil {
		return "", "", errors.New("give each table an entry of its own, named as in SQL; " + quotingHint)
	}
	return identifier(parts[1]), identifier(parts[2]), nil
}

const quotingHint = `a name with capitals or spaces needs double quotes, which YAML keeps within single ones, as in '"Order Lines"'`

// identifier folds only ASCII, as Postgres does.
func identifier(typed string) string {
	if len(typed) > 1 && typed[0] == '"' {
		return strings.ReplaceAll(typed[1:len(typed)-1], `""`, `"`)
	}
	return strings.Map(func(char rune) rune {
		if 'A' <= char && char <= 'Z' {
			return char + 'a' - 'A'
		}
		return char
	}, typed)
}

// matcher takes * for any text.
func matcher(pattern string) func(string) bool {
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`).MatchString
}

// relation is a table, or something else that an entry may name by mistake.
type relation struct {
	// Name is spelled as the log would.
	Name, Schema, Table string
	Columns, PrimaryKey []string
	// IsPlain says that it is a table of the user's own and no partition, as a pattern wants.
	IsPlain, HasKey bool
}

type catalog struct {
	relations  []*relation
	searchPath []string
}

const relationsSQL = `
	SELECT format('%s.%I', relnamespace::regnamespace, relname), nspname::text, relname::text,
	       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
	       ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1]) WHERE indrelid = c.oid AND indisprimary),
	       relkind IN ('r', 'p') AND NOT relispartition
	           AND NOT EXISTS (SELECT FROM pg_depend WHERE deptype = 'e' AND (classid, objid) IN (('pg_class'::regclass, c.oid), ('pg_namespace'::regclass, n.oid))),
	       EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
	               AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey[:indnkeyatts - 1]) AND NOT attnotnull))
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|pgfeed$|information_schema$)' ORDER BY 1`

func readCatalog(ctx context.Context, pool *pgxpool.Pool) (c catalog, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	rows, _ := pool.Query(ctx, relationsSQL) // The rows have the error too.
	if c.relations, err = pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[relation]); err != nil {
		return c, err
	}
	// A role that is named pgfeed has that schema first.
	err = pool.QueryRow(ctx, "SELECT array_remove(current_schemas(false), 'pgfeed')::text[]").Scan(&c.searchPath)
	return c, err
}

// find returns what a name or a pattern stands for. Without a schema, it takes the first on the search path that has any.
func (c catalog) find(typed string, among []*relation) (found []*relation) {
	schema, table, _ := splitName(typed) // Table.Check has passed it.
	schemas, isTable := []string{schema}, matcher(table)
	if schema == "" {
		schemas = c.searchPath
	}
	for i := 0; i < len(schemas) && found == nil; i++ {
		isSchema := matcher(schemas[i])
		for _, r := range among {
			if isTable(r.Table) && isSchema(r.Schema) {
				found = append(found, r)
			}
		}
	}
	return found
}

// columns reads names exactly, or else as SQL would. It returns them sorted, and the first that the table lacks.
func (r *relation) columns(typed []string) (names []string, unknown string) {
	for _, name := range typed {
		if !slices.Contains(r.Columns, name) {
			name = identifier(name)
		}
		if !slices.Contains(r.Columns, name) {
			return nil, name
		}
		names = append(names, name)
	}
	return sorted(names), ""
}

func sorted(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
