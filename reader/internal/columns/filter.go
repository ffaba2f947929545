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
	Typed []*filter.Where
	// tables are sorted by name, and there is at least one. The first stands in for a table that is gone, or comes later.
	tables []tableFilter
}

// tableFilter has a node for each of the filter's columns.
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

// Lacks reports whether a row does not have one of the filter's columns, not even with NULL.
func (f *Filter) Lacks(row []byte) bool {
	return slices.ContainsFunc(f.tables[0].filter, func(node filter.Node) bool { return !node.(*filter.Where).IsIn(Row(row)) })
}

// GroupOf returns a row's value in the filter's first column, spelled alike for equal values.
func (f *Filter) GroupOf(row []byte) string {
	value, _ := f.tables[0].filter[0].(*filter.Where).ValueOf(Row(row))
	return value
}

// InAnyTable returns a filter that passes whatever passes in one of the tables. Its nodes compare exactly or coarsely.
func (f *Filter) InAnyTable() filter.Filter {
	each := make([]filter.Filter, len(f.tables))
	for i, t := range f.tables {
		each[i] = t.filter
	}
	return Widest(each)
}

// Widest returns a filter that passes whatever one of some others does. Those must name the same columns in the same order.
func Widest(each []filter.Filter) (widest filter.Filter) {
	for i, first := range each[0].Where() {
		// Thousands of tables may share one node.
		nodes := map[*filter.Where]bool{}
		for _, other := range each {
			nodes[other[i].(*filter.Where)] = true
		}
		var values []string
		comparison := filter.Exactly
		for w := range nodes {
			if values = append(values, w.Values...); w.Comparison != filter.Exactly {
				comparison = filter.Coarsely
			}
		}
		if len(nodes) > 1 || comparison != filter.Exactly {
			first = filter.InColumn(first.Path, values, comparison)
		}
		widest = append(widest, first)
	}
	return widest
}

// CheckRenewed refuses a filter that was made anew after DDL, unless this one's index still finds its rows.
func (f *Filter) CheckRenewed(renewed *Filter) error {
	after := renewed.InAnyTable().Where()
	for i, w := range f.InAnyTable().Where() {
		indexed := filter.InColumn(w.Path, w.Values, filter.Coarsely)
		if after[i].Path != w.Path || !indexed.Covers(filter.InColumn(w.Path, after[i].Values, filter.Coarsely)) {
			return params.BadRequest(w.Name(), "the column has been altered; subscribe again from your last cursor")
		}
	}
	return nil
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
	return limit.Apply(granted).With(asked.Apply(own)...), nil
}

// Apply returns the filter that this one was resolved from, with the canonical nodes in place of the typed ones.
func (f *Filter) Apply(typed filter.Filter) filter.Filter {
	_, others := typed.Split(filter.IsOnData)
	return others.With(f.Canonical...)
}
