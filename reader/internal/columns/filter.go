// Package columns binds a filter to the columns of some tables, for the sources whose events are rows as JSON.
package columns

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

// Filter is the part of a stream's filter that looks at columns, with its values spelled as each table's rows spell them.
//
// [Filter.Passes] alone decides what a stream gets, from history and from a
// tail. SQL and the hub's index only keep most other rows away from it.
type Filter struct {
	// Canonical has the columns' real names, and their values as all the tables spell them, or else as they were typed.
	Canonical filter.Filter
	// Typed has the real names, and the values as they were typed.
	Typed filter.Filter
	// tables are sorted by name, and there is at least one. The first stands in for a table that is gone, or comes later.
	tables []tableFilter
}

type tableFilter struct {
	table  string
	filter filter.Filter
}

// Row takes a row as JSON, or nil.
func Row(data []byte) filter.Row {
	object := filter.Data(data)
	if strings.HasPrefix(object, `"`) {
		// A row that nests too deep is sent as a string.
		object = gjson.Parse(object).Str
	}
	return filter.Row{Data: object}
}

// In returns the filter for one table, and whether that table was there as it was made.
func (f *Filter) In(table string) (_ filter.Filter, isKnown bool) {
	i, isKnown := slices.BinarySearchFunc(f.tables, table, func(t tableFilter, name string) int { return strings.Compare(t.table, name) })
	if !isKnown {
		i = 0
	}
	return f.tables[i].filter, isKnown
}

// Passes takes a row as JSON, or nil.
func (f *Filter) Passes(table string, row []byte) bool {
	own, _ := f.In(table)
	return own.Match(Row(row))
}

// Lacks reports whether a table's row does not have one of the columns that are tested, not even with NULL.
func (f *Filter) Lacks(table string, row []byte) bool {
	own, _ := f.In(table)
	return own.LacksColumn(Row(row))
}

// GroupOf returns a row's value in the filter's first column, spelled alike for equal values.
func (f *Filter) GroupOf(row []byte) string {
	value, _ := f.tables[0].filter[0].(*filter.Where).ValueOf(Row(row))
	return value
}

// Each returns the filters of all the tables.
func (f *Filter) Each() (each []filter.Filter) {
	for _, t := range f.tables {
		each = append(each, t.filter)
	}
	return each
}

// Join returns the filter for the tables of some others, which are in order and have none in common.
func Join(each []*Filter) *Filter {
	joined := &Filter{}
	for _, f := range each {
		joined.tables = append(joined.tables, f.tables...)
	}
	return joined
}

// Resolver is [Resolve] for the tables of one stream.
type Resolver func(typed filter.Filter) (*Filter, error)

// Narrow is [filter.Filter.Narrow] with the values in columns read as their types. The lists of fields must have been checked.
func Narrow(own, granted filter.Filter, resolve Resolver) (filter.Filter, error) {
	if !granted.ReadsData() {
		return granted.With(own...), nil
	}
	limit, err := resolve(granted)
	if err != nil || !own.ReadsData() {
		return granted.With(own...), filter.Unusable(err)
	}
	if own, err = withinColumns(own, limit.Typed.Columns()); err != nil {
		return nil, err
	}
	asked, err := resolve(own)
	if err != nil {
		return nil, err
	}
	// 007 is within 7 where the column is a number, and not where it is text.
	for _, t := range asked.tables {
		allowed, _ := limit.In(t.table)
		if err := t.filter.CheckWithin(allowed); err != nil {
			return nil, err
		}
	}
	return asked.Apply(own).Within(limit.Apply(granted)), nil
}

// withinColumns returns a filter with the real names of some granted columns, unless those are nil. It tells nothing of any other, not even whether it exists.
func withinColumns(own filter.Filter, granted *filter.Columns) (filter.Filter, error) {
	if granted == nil {
		return own, nil
	}
	named, err := renamed(own, func(t *filter.Test) (string, error) {
		names := NamesOf(t)
		if i := slices.IndexFunc(names, granted.Has); i >= 0 {
			return names[i], nil
		}
		return "", params.Forbidden(t.List.Name(), "it is not among the columns that the token grants")
	})
	_, others := own.Split(filter.IsOnData)
	return others.With(named...), err
}

// ForGroups returns the filter that finds the column by which a stream's events are grouped.
func ForGroups(stream filter.Filter, typed string, resolve Resolver) (*Filter, error) {
	// A filter without values has just the checks that a column needs.
	column, err := resolve(filter.Filter{filter.AtPath(typed, nil)})
	if err != nil || stream.Columns() == nil {
		return column, err
	}
	shown, err := resolve(filter.Filter{stream.Columns()})
	if w := column.Typed.Where()[0]; err == nil && !shown.Typed.Columns().Has(w.Path) {
		err = params.BadRequest(w.Name(), "it must be among the queue's columns")
	}
	return column, err
}

// Apply returns the filter that this one was resolved from, with the canonical nodes in place of the typed ones.
func (f *Filter) Apply(typed filter.Filter) filter.Filter {
	_, others := typed.Split(filter.IsOnData)
	return others.With(f.Canonical...)
}
