package indexer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// catalog is what the database says of the configured tables, and the statements that follow from that. It never changes.
type catalog struct {
	loadedAt time.Time
	tables   []table
	// orderSQL lists the columns by which the rows of one block are sorted, and markedSQL those that tell one of them from the others.
	orderSQL, markedSQL string
	statements
}

type table struct {
	tableConfig
	description
	// block and order are the real names of those columns.
	block string
	order []string
	// sortSQL are the table's values for orderSQL.
	sortSQL string
}

type description struct {
	// Kind is that of pg_class, or empty if there is no such table.
	Kind    string
	Columns map[string]column
	// Indexes has the columns of each btree without a condition.
	Indexes []index
	// HasRawText says that the database does not know what its bytes mean.
	HasRawText bool
}

type column struct {
	columns.Type
	// SQL is the base type's name, and Equal its operator.
	SQL, Equal   string
	Category     string
	IsCollatable bool `json:"is_collatable"`
	IsNullable   bool `json:"is_nullable"`
}

type index struct {
	Columns   []string
	IsUnique  bool `json:"is_unique"`
	IsPrimary bool `json:"is_primary"`
}

const describeSQL = `
	SELECT coalesce(relkind::text, ''), (
		SELECT json_object_agg(attname, json_build_object(
			'id', y.oid::bigint, 'name', typname, 'sql', format_type(y.oid, -1), 'category', typcategory, 'is_collatable', typcollation <> 0, 'is_nullable', NOT attnotnull,
			'equal', format('OPERATOR(%s.=)', CASE typtype WHEN 'b' THEN typnamespace::regnamespace::text ELSE 'pg_catalog' END),
			'is_scalar', (typcategory IN ('B', 'D', 'E', 'I', 'N', 'S', 'T', 'V') OR typname IN ('uuid', 'bytea')) AND typname NOT LIKE 'reg%',
			'monetary', current_setting('lc_monetary')))
		FROM pg_attribute, LATERAL (
			WITH RECURSIVE bases AS (SELECT * FROM pg_type WHERE oid = atttypid UNION ALL SELECT t.* FROM bases JOIN pg_type t ON t.oid = bases.typbasetype)
			SELECT * FROM bases WHERE typtype <> 'd') y
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
	), (
		SELECT json_agg(json_build_object('is_unique', indisunique, 'is_primary', indisprimary, 'columns', ARRAY(
			SELECT coalesce((SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = indkey[n]), '') FROM generate_series(0, indnkeyatts - 1) n)))
		FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am a ON a.oid = i.relam WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL AND amname = 'btree'
	), getdatabaseencoding() = 'SQL_ASCII'
	FROM unnest($1::text[]) WITH ORDINALITY wanted (name, place) LEFT JOIN pg_class c ON c.oid = to_regclass(name) ORDER BY place`

// A start and the status take a catalog of at most this age. Reads keep theirs until one fails.
const (
	freshCatalog = time.Second
	anyCatalog   = 100 * 365 * 24 * time.Hour
)

func (s *source) loadCatalog(ctx context.Context, maxAge time.Duration) (*catalog, error) {
	if known := s.catalog.Load(); known != nil && time.Since(known.loadedAt) < maxAge {
		return known, nil
	}
	c := &catalog{loadedAt: time.Now()}
	var wanted []string
	for _, t := range s.config.tables {
		c.tables, wanted = append(c.tables, table{tableConfig: t}), append(wanted, t.sqlName())
	}
	var found []description
	err := pgread.Fetch(ctx, s.pool, pgtx.Query{SQL: describeSQL, Arguments: []any{wanted}, Read: func(rows pgx.Rows) (err error) {
		found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[description])
		return err
	}})
	for i := 0; err == nil && i < len(found); i++ {
		err = c.tables[i].describe(found[i])
	}
	if err == nil {
		err = c.planOrder()
	}
	if err != nil {
		return nil, err
	}
	c.statements = c.writeStatements(s.config.status)
	s.catalog.Store(c)
	return c, nil
}

func (t tableConfig) sqlName() string { return quote(t.parsed.Schema) + "." + quote(t.parsed.Table) }

func misfit(format string, args ...any) error {
	return pgread.Blocked(remedies.Missing, fmt.Sprintf(format, args...))
}

func (t *table) describe(found description) (err error) {
	t.description = found
	if found.Kind == "" {
		return misfit("there is no table %s", t.Name)
	}
	if t.block, err = t.findColumn(t.Block); err != nil {
		return err
	}
	if typeName := t.Columns[t.block].Name; !slices.Contains([]string{"int2", "int4", "int8", "numeric"}, typeName) {
		return misfit("the column %s of %s is of type %s, and a block is a whole number", t.block, t.Name, typeName)
	}
	t.order = make([]string, len(t.Order))
	for i := 0; err == nil && i < len(t.Order); i++ {
		t.order[i], err = t.findColumn(t.Order[i])
	}
	return err
}

func (t *table) findColumn(typed string) (string, error) {
	for _, name := range columns.Spellings(strings.TrimSpace(typed)) {
		if _, found := t.Columns[name]; found {
			return name, nil
		}
	}
	return "", misfit("%s has no column %q, but %.500s", t.Name, typed, strings.Join(slices.Sorted(maps.Keys(t.Columns)), ", "))
}

// isOrderUnique reports whether an index shows that no two rows have the same place, unless they have a NULL in it.
func (t *table) isOrderUnique() bool {
	return slices.ContainsFunc(t.Indexes, func(i index) bool {
		return i.IsUnique && !slices.ContainsFunc(i.Columns, func(name string) bool { return name != t.block && !slices.Contains(t.order, name) })
	})
}

// mayTieSQL holds for a row that may share its place. It is empty if none can.
func (t *table) mayTieSQL() string {
	if !t.isOrderUnique() {
		return "true"
	}
	var nulls []string
	for _, name := range t.order {
		if t.Columns[name].IsNullable {
			nulls = append(nulls, "r."+quote(name)+" IS NULL")
		}
	}
	return strings.Join(nulls, " OR ")
}

// tieSQL orders the rows that share their place, so that each still has the same one in every read.
func (t *table) tieSQL() string {
	var key []string
	if i := slices.IndexFunc(t.Indexes, func(i index) bool { return i.IsPrimary }); i >= 0 {
		for _, name := range t.Indexes[i].Columns {
			key = append(key, "r."+quote(name))
		}
	}
	return "CASE WHEN " + cmp.Or(t.mayTieSQL(), "false") + " THEN concat(" + cmp.Or(strings.Join(key, ", ' ', "), "ROW(r.*)") + `) END COLLATE "C"`
}

// planOrder lines up the tables' order columns. One that has fewer comes first, as a transaction does before its logs.
func (c *catalog) planOrder() error {
	longest := slices.MaxFunc(c.tables, func(a, b table) int { return len(a.order) - len(b.order) })
	for position, name := range longest.order {
		model, nulls := longest.Columns[name], ""
		for i := range c.tables {
			t, value := &c.tables[i], "NULL::"+model.SQL
			if position >= len(t.order) {
				nulls = " NULLS FIRST"
			} else if own := t.Columns[t.order[position]]; own.ID != model.ID && (own.Category != model.Category || own.Category != "N" && own.Category != "S") {
				return misfit("the order of %s has a %s where that of %s has a %s, so their rows cannot be sorted together", t.Name, own.Name, longest.Name, model.Name)
			} else {
				value = "r." + quote(t.order[position])
			}
			// The order must not depend on the locale, which may differ from one copy of the database to the next.
			if model.IsCollatable {
				value += ` COLLATE "C"`
			}
			t.sortSQL += fmt.Sprintf("%s AS order_%d, ", value, position)
		}
		c.orderSQL += fmt.Sprintf("order_%d%s, ", position, nulls)
	}
	for i := range c.tables {
		c.tables[i].sortSQL += fmt.Sprintf("%d AS source, %s AS tie", i, c.tables[i].tieSQL())
	}
	c.markedSQL = strings.ReplaceAll(c.orderSQL, " NULLS FIRST", "") + "source, tie"
	// Postgres sorts again even by a constant.
	if len(c.tables) == 1 && len(longest.order) > 0 && longest.mayTieSQL() == "" {
		c.orderSQL = strings.TrimSuffix(c.orderSQL, ", ")
	} else {
		c.orderSQL += "source, tie"
	}
	return nil
}
