package indexer

import (
	"context"
	"maps"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/jsonscan"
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
				found.FoldsHex = true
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
	if !s.filter.ReadsData() && s.byTable == nil || s.resolvedIn != nil && s.resolvedIn.hasColumnsOf(s.catalog) {
		s.resolvedIn = s.catalog
		return nil
	}
	resolve := s.source.resolver(ctx, s.catalog, s.filter.Values(s.source.tables))
	if s.byTable != nil {
		resolve = func(filter.Filter) (*columns.Filter, error) { return s.resolveEach(ctx) }
	}
	rows, err := resolve(s.filter)
	if err != nil {
		return err
	}
	s.filter, s.rows, s.resolvedIn = rows.Apply(s.filter), rows, s.catalog
	return nil
}

func (s *stream) resolveEach(ctx context.Context) (*columns.Filter, error) {
	var each []*columns.Filter
	for _, name := range s.filter.Values(s.source.tables) {
		rows, err := s.source.resolver(ctx, s.catalog, []string{name})(s.byTable[name])
		if err != nil {
			return nil, err
		}
		each = append(each, rows)
	}
	return columns.Join(each), nil
}

func (c *catalog) hasColumnsOf(other *catalog) bool {
	return c == other || slices.EqualFunc(c.tables, other.tables, func(a, b table) bool { return maps.Equal(a.Columns, b.Columns) })
}

func (s *stream) filterOf(t *table) (own filter.Filter) {
	if s.rows != nil {
		own, _ = s.rows.In(t.Name)
	}
	return own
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
	rows := s.rows
	shared.IsStale = func() bool { return s.rows != rows }
	shared.Match = func(event *driver.Event) bool {
		return rows.Passes(event.Value.(*Row).Table, event.Data) || s.lacksColumn(event)
	}
	shared.Index = driver.NewIndex(rows.Each(), lacking, func(keys []string, event *driver.Event, maker *filter.KeyMaker) []string {
		data := columns.Row(event.Data)
		found := maker.AppendKeys(keys, data)
		if row, isRow := event.Value.(*Row); isRow && (len(found) == len(keys) || maker.Kinds() > 1) && maker.LacksTerm(data) {
			return append(found, lackingKey+row.Table)
		}
		return found
	})
	return shared
}

func (s *stream) lacksColumn(event *driver.Event) bool {
	row, isRow := event.Value.(*Row)
	return isRow && s.rows.Lacks(row.Table, event.Data)
}

// shown returns a tail's events with only the stream's columns, in place. It reports false if a row lacks a column that the stream needs.
func (s *stream) shown(events []*driver.Event) (ok bool) {
	for i, event := range events {
		row, isRow := event.Value.(*Row)
		if !isRow {
			continue
		}
		if s.lacksColumn(event) {
			return false
		}
		if only := s.columnsOf(row.Table); only != nil {
			if events[i] = row.views.Of(only, func() *driver.Event { return project(event, only) }); events[i] == nil {
				return false
			}
		}
	}
	return true
}

// columnsOf returns nil if the stream has all those of a table.
func (s *stream) columnsOf(table string) *filter.Columns {
	own, _ := s.rows.In(table)
	return own.Columns()
}

// project returns nil for a row that lacks one of the columns.
func project(event *driver.Event, only *filter.Columns) *driver.Event {
	row := event.Value.(*Row)
	data, isWhole := only.Project([]byte(columns.Row(event.Data).Data))
	if !isWhole {
		return nil
	}
	data, wellFormed := jsonscan.Clean(data)
	return (&Row{Table: row.Table, BlockNum: row.BlockNum, Seq: row.Seq, Malformed: !wellFormed, whole: event.Data}).event(event.Cursor, tableField(row.Table), data)
}
