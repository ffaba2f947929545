package indexer

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

func (s *stream) has(table string) bool { return s.filter.Passes([]string{table}, s.source.tables) }

// resolver reads filters on the columns of some tables, or of all for nil.
func (s *source) resolver(ctx context.Context, c *catalog, names []string) columns.Resolver {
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
	return func(typed filter.Filter) (*columns.Filter, error) {
		return columns.Resolve(ctx, columns.NewSpeller(s.pool), tables, typed, "has no such column")
	}
}

// resolveWhere does so again after DDL, or a stream whose column was renamed would just fall silent.
func (s *stream) resolveWhere(ctx context.Context) error {
	if !s.filter.ReadsData() || s.resolvedIn != nil && s.resolvedIn.hasColumnsOf(s.catalog) {
		s.resolvedIn = s.catalog
		return nil
	}
	rows, err := s.source.resolver(ctx, s.catalog, s.filter.Values(s.source.tables))(s.filter)
	if err == nil && s.rows != nil {
		err = s.rows.CheckRenewed(rows)
	}
	if err != nil {
		return err
	}
	s.filter, s.rows, s.resolvedIn = rows.Apply(s.filter), rows, s.catalog
	return nil
}

func (c *catalog) hasColumnsOf(other *catalog) bool {
	return c == other || slices.EqualFunc(c.tables, other.tables, func(a, b table) bool { return maps.Equal(a.Columns, b.Columns) })
}

// whereSQL is a condition that all the stream's rows of a table meet. It leaves out the columns that some other conditions are about.
func (s *stream) whereSQL(t *table, arguments *filter.Arguments, others map[string]string) string {
	return s.filterOf(t).SQL(filter.Dialect{Arguments: arguments, Where: func(w *filter.Where) string {
		c := t.Columns[w.Path]
		hex, rest := c.splitHex(w.Values)
		var alternatives []string
		switch {
		case others[w.Path] != "":
			alternatives, rest = []string{others[w.Path]}, nil
		case hex != nil:
			alternatives = []string{t.lowerSQL(w.Path) + " = ANY (" + arguments.Add(hex) + "::text[])"}
		}
		if rest != nil {
			alternatives = append(alternatives, c.equalsSQL(w.Path, "ANY ("+arguments.Add(rest)+"::text[]::"+c.SQL+"[])"))
		}
		return "(" + strings.Join(alternatives, " OR ") + ")"
	}})
}

// lowerSQL is several times faster without a locale, but an index serves only the expression that it has. Those of a view are not known.
func (t *table) lowerSQL(name string) string {
	if t.Kind == "v" || t.hasIndexOn("lower("+name+")") {
		return "lower(r." + quote(name) + ")"
	}
	return "lower(r." + quote(name) + ` COLLATE "C")`
}

func (s *stream) filterOf(t *table) (own filter.Filter) {
	if s.rows != nil {
		own, _ = s.rows.In(t.Name)
	}
	return own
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
		if filter.IsHex(value) {
			hex = append(hex, value)
		} else {
			rest = append(rest, value)
		}
	}
	return hex, rest
}

// lackingKey begins the key of a table's row that does not have an index's columns.
const lackingKey = "!lacking "

func (s *stream) Filter() filter.Filter { return s.filter }

func (s *stream) Matcher() driver.Matcher {
	shared := driver.MatchByKeys(s.filter, s.source.fields)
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
	shared.Match = func(event *driver.Event) bool {
		return s.rows.Passes(event.Value.(*Row).Table, event.Data) || s.lacksColumn(event)
	}
	shared.Index = driver.NewIndex(s.rows.InAnyTable(), lacking, func(keys []string, event *driver.Event, maker filter.KeyMaker) []string {
		data := columns.Row(event.Data)
		found := maker.AppendKey(keys, data)
		if row, isRow := event.Value.(*Row); isRow && len(found) == len(keys) && maker.LacksTerm(data) {
			return append(keys, lackingKey+row.Table)
		}
		return found
	})
	return shared
}

func (s *stream) lacksColumn(event *driver.Event) bool {
	return event.Type != reader.TypeFork && s.rows.Lacks(event.Data)
}
