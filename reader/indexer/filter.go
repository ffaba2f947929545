package indexer

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

func (s *stream) has(table string) bool { return s.filter.Passes([]string{table}, s.source.tables) }

// resolver reads filters on the columns of some tables, or of all for nil.
func (s *source) resolver(ctx context.Context, c *catalog, names []string) func([]filter.Where) (*columns.Filter, error) {
	var tables []columns.Table
	for _, t := range c.tables {
		if names == nil || slices.Contains(names, t.Name) {
			types := make(map[string]columns.Type, len(t.Columns))
			for name, found := range t.Columns {
				// Wallets show an address with a checksum in its capitals, and indexers store it with or without.
				found.FoldsHex = found.isText()
				types[name] = found.Type
			}
			tables = append(tables, columns.Table{Name: t.Name, Columns: types})
		}
	}
	return func(typed []filter.Where) (*columns.Filter, error) {
		return columns.Resolve(ctx, s.pool, tables, typed, "has no such column")
	}
}

// resolveWhere does so again after DDL, or a stream whose column was renamed would just fall silent.
func (s *stream) resolveWhere(ctx context.Context) error {
	if s.filter.Where() == nil || s.resolvedIn != nil && s.resolvedIn.hasColumnsOf(s.catalog) {
		s.resolvedIn = s.catalog
		return nil
	}
	names := s.filter.Values(s.source.tables)
	rows, err := s.source.resolver(ctx, s.catalog, names)(s.filter.Where())
	if err == nil && s.rows != nil {
		err = s.rows.CheckRenewed(rows)
	}
	if err != nil {
		return err
	}
	s.rows, s.resolvedIn = rows, s.catalog
	s.filter, err = s.source.fields.Parse(s.filter.With(s.source.tables, names, rows.Canonical))
	return err
}

func (c *catalog) hasColumnsOf(other *catalog) bool {
	return c == other || slices.EqualFunc(c.tables, other.tables, func(a, b table) bool { return maps.Equal(a.Columns, b.Columns) })
}

// whereSQL is a condition that all the stream's rows of a table meet. It leaves out the columns that some other conditions are about.
func (s *stream) whereSQL(t *table, arguments *filter.Arguments, others map[string]string) string {
	terms := []string{"true"}
	for _, w := range s.whereIn(t) {
		c := t.Columns[w.Name]
		hex, rest := c.splitHex(w.Values)
		var alternatives []string
		switch {
		case others[w.Name] != "":
			alternatives, rest = []string{others[w.Name]}, nil
		case hex != nil:
			alternatives = []string{t.lowerSQL(w.Name) + " = ANY (" + arguments.Add(hex) + "::text[])"}
		}
		if rest != nil {
			alternatives = append(alternatives, c.equalsSQL(w.Name, "ANY ("+arguments.Add(rest)+"::text[]::"+c.SQL+"[])"))
		}
		terms = append(terms, "("+strings.Join(alternatives, " OR ")+")")
	}
	return strings.Join(terms, " AND ")
}

// lowerSQL is several times faster without a locale, but an index serves only the expression that it has. Those of a view are not known.
func (t *table) lowerSQL(name string) string {
	if t.Kind == "v" || t.hasIndexOn("lower("+name+")") {
		return "lower(r." + quote(name) + ")"
	}
	return "lower(r." + quote(name) + ` COLLATE "C")`
}

func (s *stream) whereIn(t *table) (where []filter.Where) {
	if s.rows != nil {
		where, _ = s.rows.In(t.Name)
	}
	return where
}

func (c column) equalsSQL(name, value string) string {
	return "r." + quote(name) + "::" + c.SQL + " " + c.Equal + " " + value
}

// splitHex returns the values that match whatever their case, and the others.
func (c column) splitHex(values []string) (hex, rest []string) {
	if !c.isText() {
		return nil, values
	}
	for _, value := range values {
		if columns.IsHex(value) {
			hex = append(hex, value)
		} else {
			rest = append(rest, value)
		}
	}
	return hex, rest
}

// lackingKey begins the key of a table's row that does not have an index's columns.
const lackingKey = "!lacking "

func (s *stream) Filter() reader.Filter {
	shared := s.Apply(s.filter.InMemory())
	shared.Present = s.present
	if s.rows == nil {
		return shared
	}
	var lacking []string
	for _, t := range s.catalog.tables {
		if s.has(t.Name) {
			lacking = append(lacking, lackingKey+t.Name)
		}
	}
	shared.Match = func(event *reader.Event) bool {
		return s.rows.Passes(event.Value.(*Row).Table, event.Data) || s.lacksColumn(event)
	}
	shared.Index = s.rows.Index(lacking, func(keys []string, event *reader.Event, indexed []string) []string {
		found := columns.AppendKey(keys, event.Data, indexed)
		if row, isRow := event.Value.(*Row); isRow && len(found) == len(keys) && columns.Lacks(event.Data, indexed...) {
			return append(keys, lackingKey+row.Table)
		}
		return found
	})
	return shared
}

func (s *stream) lacksColumn(event *reader.Event) bool {
	return event.Type != reader.TypeFork && slices.ContainsFunc(s.rows.Canonical, func(w filter.Where) bool { return columns.Lacks(event.Data, w.Name) })
}
