// Package columns filters rows by the values of their columns, for the sources whose events are rows as JSON.
package columns

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// Filter is a stream's where, with its values spelled as each table's rows spell them.
//
// [Filter.Passes] alone decides what a stream gets, from history and from a
// tail. SQL and the hub's index only keep most other rows away from it.
type Filter struct {
	// Canonical has the columns' real names, and their values as all the tables spell them, or else as they were typed.
	Canonical []filter.Where
	// tables are sorted by name, and there is at least one. The first stands in for a table that is gone, or comes later.
	tables []tableConditions
}

// tableConditions has a condition for each of the filter's columns, in their order.
type tableConditions struct {
	table      string
	conditions []condition
}

type condition struct {
	filter.Where
	comparison comparison
}

func (f *Filter) conditionsOf(table string) (conditions []condition, isKnown bool) {
	i, isKnown := slices.BinarySearchFunc(f.tables, table, func(t tableConditions, name string) int { return strings.Compare(t.table, name) })
	if !isKnown {
		i = 0
	}
	return f.tables[i].conditions, isKnown
}

// In returns the filter with its values as one table's columns take them, and whether that table was there as it was made.
func (f *Filter) In(table string) (where []filter.Where, isKnown bool) {
	conditions, isKnown := f.conditionsOf(table)
	for _, c := range conditions {
		where = append(where, c.Where)
	}
	return where, isKnown
}

// Passes takes a row as JSON, or nil.
func (f *Filter) Passes(table string, row []byte) bool {
	conditions, _ := f.conditionsOf(table)
	for _, c := range conditions {
		if value, found := filter.Text(fieldOf(row, c.Name)); !found || !c.Has(c.comparison.normalise(value)) {
			return false
		}
	}
	return true
}

// Lacks reports whether a row has no such column as one of some, not even with NULL.
func Lacks(row []byte, columns ...string) bool {
	return slices.ContainsFunc(columns, func(column string) bool { return !fieldOf(row, column).Exists() })
}

// GroupOf returns a row's value in the filter's first column, spelled alike for equal values.
func (f *Filter) GroupOf(row []byte) string {
	first := f.tables[0].conditions[0]
	value, _ := filter.Text(fieldOf(row, first.Name))
	return first.comparison.normalise(value)
}

func fieldOf(row []byte, column string) gjson.Result {
	// A row never changes, and with a string gjson copies nothing.
	object := unsafe.String(unsafe.SliceData(row), len(row))
	if strings.HasPrefix(object, `"`) {
		// A row that nests too deep is sent as a string.
		object = gjson.Parse(object).Str
	}
	return gjson.Get(object, gjson.Escape(column))
}

// ValuesOf returns one column's values in all the tables, and whether all compare them exactly.
func (f *Filter) ValuesOf(column int) (values []string, isExact bool) {
	first := f.tables[0].conditions[column].Values
	values, isExact = first, true
	for _, t := range f.tables {
		c := t.conditions[column]
		isExact = isExact && c.comparison == exactly
		// Thousands of tables may share one long list.
		isShared := len(first) > 0 && len(c.Values) > 0 && &c.Values[0] == &first[0]
		if !isShared && !slices.Equal(c.Values, values) {
			values = filter.Sorted(slices.Concat(values, c.Values))
		}
	}
	return values, isExact
}

// Index finds events by the filter's columns, and by some other keys. AppendKeys gives an event its keys, with [AppendKey] for each of its rows.
func (f *Filter) Index(otherKeys []string, appendKeys func(keys []string, event *reader.Event, columns []string) []string) *reader.Index {
	lists := make([]filter.Where, len(f.Canonical))
	for i, w := range f.Canonical {
		values, _ := f.ValuesOf(i)
		lists[i] = filter.Where{Name: w.Name, Values: CoarseAll(values)}
	}
	columns, keys := filter.Combine(lists)
	for _, key := range otherKeys {
		keys[key] = struct{}{}
	}
	return &reader.Index{
		Name: filter.JoinKey(columns), Keys: keys,
		AppendKeys: func(keys []string, event *reader.Event) []string { return appendKeys(keys, event, columns) },
	}
}

// AppendKey adds a row's key in an index of some columns, unless it lacks a value in one.
func AppendKey(keys []string, row []byte, columns []string) []string {
	values := make([]string, 0, 4)
	for _, column := range columns {
		value, found := filter.Text(fieldOf(row, column))
		if !found {
			return keys
		}
		values = append(values, coarse(value))
	}
	return append(keys, filter.JoinKey(values))
}

// CheckRenewed refuses a filter that was made anew after DDL, unless this one's index still finds its rows.
func (f *Filter) CheckRenewed(renewed *Filter) error {
	for i, w := range f.Canonical {
		before, _ := f.ValuesOf(i)
		after, _ := renewed.ValuesOf(i)
		known := filter.Where{Values: CoarseAll(before)}
		if renewed.Canonical[i].Name != w.Name || slices.ContainsFunc(after, func(value string) bool { return !known.Has(coarse(value)) }) {
			return reader.BadRequest(w.RequestName(), "the column has been altered; subscribe again from your last cursor")
		}
	}
	return nil
}

// Within returns a stream's own filters on columns, and the granted ones on the columns that it leaves out.
func Within(own, granted []filter.Where, resolve func([]filter.Where) (*Filter, error)) ([]filter.Where, error) {
	if granted == nil {
		return own, nil
	}
	limit, err := resolve(granted)
	if err != nil || own == nil {
		return granted, filter.Unusable(err)
	}
	asked, err := resolve(own)
	if err != nil {
		return nil, err
	}
	// 007 is within 7 where the column is a number, and not where it is text.
	for _, t := range asked.tables {
		wanted, _ := asked.In(t.table)
		allowed, _ := limit.In(t.table)
		if err := filter.CheckWhereWithin(wanted, allowed); err != nil {
			return nil, err
		}
	}
	where := asked.Canonical
	for _, w := range limit.Canonical {
		if !slices.ContainsFunc(asked.Canonical, func(given filter.Where) bool { return given.Name == w.Name }) {
			where = append(where, w)
		}
	}
	return where, nil
}
