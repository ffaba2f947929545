package indexer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// catalog is what the database says of the configured tables, and the statements that follow from that. It never changes.
type catalog struct {
	loadedAt time.Time
	tables   []table
	// orderSQL lists the values by which the rows of one block are sorted, and markedSQL those that tell one of them from the others.
	orderSQL, markedSQL string
	sortsText           bool
	statements
}

type table struct {
	tableConfig
	description
	block term
	order []term
	// conditionSQL holds for the rows of this chain, and sortSQL are the table's values for orderSQL.
	conditionSQL, sortSQL string
}

// term is a column or an expression.
type term struct {
	// name is a column's real one, or an expression as it was typed.
	name, sql string
	column
}

type description struct {
	// Kind is that of pg_class, or empty if there is no such table. Namesake is then one whose name differs only in its capitals.
	Kind, Namesake string
	Columns        map[string]column
	// Indexes has each btree without a condition.
	Indexes []index
	// HasRawText says that the database does not know what its bytes mean.
	HasRawText bool
}

func (d description) has(name string) bool { return d.Columns[name].ID != 0 }

type column struct {
	columns.Type
	// Equal is the base type's operator.
	Equal        string
	IsCollatable bool `json:"is_collatable"`
	IsNullable   bool `json:"is_nullable"`
	// FirstCase is "upper" or "lower" if its collation sorts every mixture of cases between those two, and else empty.
	FirstCase string `json:"first_case"`
}

type index struct {
	// Columns has their names, or their expressions.
	Columns   []string
	IsUnique  bool `json:"is_unique"`
	IsPrimary bool `json:"is_primary"`
	// IsPlain says that it sorts by its first column as a query does.
	IsPlain bool `json:"is_plain"`
}

// isSameKey compares a column or an expression with one of an index's, as Postgres spells that.
func isSameKey(a, b string) bool {
	bare := strings.NewReplacer(" ", "", "(", "", ")", "", `"`, "", "::text", "", "integer", "int").Replace
	return a == b || !plainTerm.MatchString(a) && strings.EqualFold(bare(a), bare(b))
}

// columnSQL describes the row of pg_attribute, or the like, that is in scope. Some languages sort "aa" or "dd" as one letter.
const columnSQL = `(
	WITH RECURSIVE bases AS (SELECT * FROM pg_type WHERE oid = atttypid UNION ALL SELECT t.* FROM bases JOIN pg_type t ON t.oid = bases.typbasetype)
	SELECT json_build_object(
		` + columns.TypeSQL + `, 'is_collatable', typcollation <> 0, 'is_nullable', NOT attnotnull,
		'equal', format('OPERATOR(%s.=)', CASE typtype WHEN 'b' THEN typnamespace::regnamespace::text ELSE 'pg_catalog' END),
		'is_scalar', (typcategory IN ('B', 'D', 'E', 'I', 'N', 'S', 'T', 'V') OR typname IN ('uuid', 'bytea')) AND typname NOT LIKE 'reg%',
		'monetary', current_setting('lc_monetary'),
		'is_loose', EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic),
		'first_case', CASE attcollation WHEN 950 THEN 'upper' WHEN 951 THEN 'upper' WHEN 100 THEN (
			SELECT CASE WHEN bool_and(upper(mixed) < mixed AND mixed < lower(mixed)) THEN 'upper' WHEN bool_and(lower(mixed) < mixed AND mixed < upper(mixed)) THEN 'lower' END
			FROM unnest('{aA,Aa,aE,Ae,bB,Bb,cC,Cc,dD,Dd,eE,Ee,fF,Ff}'::text[]) mixed) END)
	FROM bases y WHERE typtype <> 'd')`

const describeSQL = `
	SELECT coalesce(relkind::text, ''), coalesce(CASE WHEN c.oid IS NULL THEN (
		SELECT format('%I.%I', nspname, relname) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE lower(format('"%s"."%s"', nspname, relname)) = lower(name) LIMIT 1) END, ''), (
		SELECT json_object_agg(attname, ` + columnSQL + `) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
	), (
		SELECT json_agg(json_build_object('is_unique', indisunique, 'is_primary', indisprimary, 'columns', ARRAY(
			SELECT coalesce((SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = indkey[n]), pg_get_indexdef(indexrelid, n + 1, true))
			FROM generate_series(0, indnkeyatts - 1) n),
			'is_plain', (SELECT opcdefault FROM pg_opclass WHERE oid = indclass[0])
			            AND coalesce((SELECT attcollation = indcollation[0] FROM pg_attribute WHERE attrelid = c.oid AND attnum = indkey[0]), true)))
		FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am a ON a.oid = i.relam WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL AND amname = 'btree'
	), getdatabaseencoding() = 'SQL_ASCII'
	FROM unnest($1::text[]) WITH ORDINALITY wanted (name, place) LEFT JOIN pg_class c ON c.oid = to_regclass(name) ORDER BY place`

// A start and the status take a catalog of at most this age. Reads keep theirs until one fails.
const (
	freshCatalog = time.Second
	anyCatalog   = 100 * 365 * 24 * time.Hour
)

func (d *database) loadCatalog(ctx context.Context, maxAge time.Duration) (*catalog, error) {
	if known := d.catalog.Load(); known != nil && time.Since(known.loadedAt) < maxAge {
		return known, nil
	}
	c := &catalog{loadedAt: time.Now()}
	var wanted []string
	for _, t := range d.file.tables {
		c.tables, wanted = append(c.tables, table{tableConfig: t}), append(wanted, t.sqlName())
	}
	var found []description
	err := pgread.Fetch(ctx, d.pool, pgtx.Query{SQL: describeSQL, Arguments: []any{wanted}, Read: func(rows pgx.Rows) (err error) {
		found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[description])
		return err
	}})
	for i := 0; err == nil && i < len(found); i++ {
		err = c.tables[i].describe(ctx, d.pool, found[i])
	}
	if err == nil {
		err = c.complete(d.file)
	}
	if err != nil {
		return nil, err
	}
	d.catalog.Store(c)
	return c, nil
}

// under returns the catalog of a file that has some of the same tables.
func (c *catalog) under(config *Config) (*catalog, error) {
	part := &catalog{loadedAt: c.loadedAt}
	for _, listed := range config.tables {
		t := c.tables[slices.IndexFunc(c.tables, func(t table) bool { return t.Name == listed.Name })]
		t.tableConfig = listed
		part.tables = append(part.tables, t)
	}
	return part, part.complete(config)
}

// complete writes the SQL for tables that have been described.
func (c *catalog) complete(config *Config) error {
	for i := range c.tables {
		t := &c.tables[i]
		// The line break ends any comment.
		t.conditionSQL = "(" + cmp.Or(t.Where, "true") + "\n)"
		for _, name := range slices.Sorted(maps.Keys(t.scope)) {
			if t.has(name) {
				t.conditionSQL += " AND " + t.scope[name]
			}
		}
	}
	err := c.planOrder()
	c.statements = c.writeStatements(config.status)
	return err
}

func (t tableConfig) sqlName() string { return quote(t.parsed.Schema) + "." + quote(t.parsed.Table) }

func misfit(format string, args ...any) error {
	return pgread.Blocked(remedies.Missing, fmt.Sprintf(format, args...))
}

func (t *table) describe(ctx context.Context, pool *pgxpool.Pool, found description) (err error) {
	switch t.description = found; {
	case found.Namesake != "":
		return misfit("there is no table %s, but %s; capitals need double quotes, which YAML keeps within single ones, as in name: '%[2]s'", t.Name, found.Namesake)
	case found.Kind == "":
		return misfit("there is no table %s", t.Name)
	}
	if t.block, err = t.findTerm(ctx, pool, t.Block); err != nil {
		return err
	}
	if !slices.Contains([]string{"int2", "int4", "int8", "numeric"}, t.block.Name) {
		return misfit("the block %s of %s is of type %s, and a block is a whole number; give an expression, such as %[1]s::bigint", t.block.name, t.Name, t.block.Name)
	}
	t.order = make([]term, len(t.Order))
	for i := 0; err == nil && i < len(t.Order); i++ {
		t.order[i], err = t.findTerm(ctx, pool, t.Order[i])
	}
	return err
}

var plainTerm = regexp.MustCompile(`^(?:[\pL\d_$]*|"[^"]*")$`)

func (t *table) findTerm(ctx context.Context, pool *pgxpool.Pool, typed string) (term, error) {
	typed = strings.TrimSpace(typed)
	for _, name := range columns.Spellings(typed) {
		if t.has(name) {
			return term{name: name, sql: "r." + quote(name), column: t.Columns[name]}, nil
		}
	}
	if plainTerm.MatchString(typed) {
		return term{}, misfit("%s has no column %q, but %.500s", t.Name, typed, strings.Join(slices.Sorted(maps.Keys(t.Columns)), ", "))
	}
	found := term{name: typed, sql: "(" + typed + "\n)"}
	err := reads.Run(ctx, pool, func(db *pgtx.Tx) error {
		return db.QueryRow(ctx, `SELECT `+columnSQL+` FROM (SELECT pg_typeof((SELECT `+found.sql+` FROM `+t.sqlName()+` r LIMIT 0)), false, 0) a (atttypid, attnotnull, attcollation)`).Scan(&found.column)
	})
	switch {
	case pgcode.Is(err, "42") && !pgcode.Is(err, pgcode.NoPrivilege):
		return term{}, misfit("%q is neither a column of %s nor an expression: %s", typed, t.Name, pgcode.Message(err))
	case err == nil && !found.IsScalar:
		return term{}, misfit("%q, of %s, is of type %s; give each value of an order by itself, in a list", typed, t.Name, found.Name)
	}
	return found, err
}
