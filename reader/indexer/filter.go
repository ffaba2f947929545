package indexer

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

func (s *stream) has(table string) bool { return s.filter.Passes([]string{table}, s.source.tables) }

// Wallets show an address with a checksum in its case, and indexers mostly store it without.
var hexAddress = regexp.MustCompile(`^0x[0-9a-fA-F]{40}$`)

// resolver reads filters on the columns of some tables, or of all for nil.
func (s *source) resolver(ctx context.Context, c *catalog, names []string) func([]filter.Where) (*columns.Filter, error) {
	var tables []columns.Table
	for _, t := range c.tables {
		if names == nil || slices.Contains(names, t.Name) {
			types := make(map[string]columns.Type, len(t.Columns))
			for name, found := range t.Columns {
				types[name] = found.Type
			}
			tables = append(tables, columns.Table{Name: t.Name, Columns: types})
		}
	}
	return func(typed []filter.Where) (*columns.Filter, error) {
		typed = slices.Clone(typed)
		for i, w := range typed {
			typed[i].Values = append([]string{}, w.Values...)
			for _, value := range w.Values {
				if hexAddress.MatchString(value) {
					typed[i].Values = append(typed[i].Values, strings.ToLower(value))
				}
			}
		}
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

// whereSQL is a condition that all the stream's rows of a table meet.
func (s *stream) whereSQL(t *table, arguments *filter.Arguments) string {
	if s.rows == nil {
		return "true"
	}
	var terms []string
	where, _ := s.rows.In(t.Name)
	for _, w := range where {
		c := t.Columns[w.Name]
		terms = append(terms, "r."+quote(w.Name)+"::"+c.SQL+" "+c.Equal+" ANY ("+arguments.Add(w.Values)+"::text[]::"+c.SQL+"[])")
	}
	return strings.Join(terms, " AND ")
}

// lackingKey begins the key of a table's row that does not have an index's columns.
const lackingKey = "!lacking "

func (s *stream) Filter() reader.Filter {
	shared := s.filter.InMemory()
	shared.Reversible, shared.Present = s.reversible, s.present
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
