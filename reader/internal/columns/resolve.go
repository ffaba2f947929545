package columns

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

// Table has at least those of its columns that a filter may mean.
type Table struct {
	Name    string
	Columns map[string]Type
}

// Resolve finds the columns of a filter in some tables, and reads the values as their types.
// Lacks follows the name of a table that does not have one, as in "has no such column".
func Resolve(ctx context.Context, speller *Speller, tables []Table, typed filter.Filter, lacks string) (*Filter, error) {
	found := slices.SortedFunc(slices.Values(tables), func(a, b Table) int { return strings.Compare(a.Name, b.Name) })
	named, err := nameColumns(found, typed, lacks)
	if err != nil {
		return nil, err
	}
	f := &Filter{Typed: named, Canonical: slices.Clone(named)}
	// Many tables may have the columns, and few have other types.
	var distinct []Table
	bound := map[string]filter.Filter{}
	for _, table := range found {
		i := slices.IndexFunc(distinct, func(other Table) bool { return hasTypesOf(table, other, named) })
		if i < 0 {
			i, distinct = len(distinct), append(distinct, table)
			bound[table.Name], err = named.Bind(func(t *filter.Test) (*filter.Test, error) {
				return speller.Bind(ctx, t, table.Columns[t.List.Path], true)
			})
			if err != nil {
				return nil, err
			}
		}
		f.tables = append(f.tables, tableFilter{table.Name, bound[distinct[i].Name]})
	}
	if found == nil {
		f.tables = []tableFilter{{filter: named}}
	}
	for i, node := range f.tables[0].filter {
		w, isList := node.(*filter.Where)
		if isList && !slices.ContainsFunc(distinct, func(t Table) bool { return !slices.Equal(bound[t.Name][i].Canonical(), w.Values) }) {
			f.Canonical[i] = w
		}
	}
	return f, nil
}

func hasTypesOf(a, b Table, f filter.Filter) bool {
	return maps.Equal(a.Columns, b.Columns) ||
		!slices.ContainsFunc(f.Tests(), func(t *filter.Test) bool { return a.Columns[t.List.Path] != b.Columns[t.List.Path] })
}

// Spellings takes a column's name as messages have it, and then as SQL would.
func Spellings(typed string) []string {
	return []string{typed, ParseName(typed, filter.LowerASCII).Table}
}

// NamesOf returns those that a test's column may have, from the one that is meant first.
func NamesOf(t *filter.Test) []string {
	if t.InCondition {
		return []string{t.List.Path}
	}
	return Spellings(t.List.Path)
}

// nameColumns returns the nodes on a row's data under their columns' real names.
func nameColumns(tables []Table, typed filter.Filter, lacks string) (filter.Filter, error) {
	return renamed(typed, func(t *filter.Test) (string, error) {
		var lacking string
		for _, name := range NamesOf(t) {
			i := slices.IndexFunc(tables, func(table Table) bool { return table.Columns[name].ID == 0 })
			if i < 0 {
				return name, nil
			}
			lacking = cmp.Or(lacking, tables[i].Name)
		}
		advice := "every table of the subscription needs it"
		if t.InCondition && len(tables) == 1 {
			advice = "a name with capitals needs double quotes"
		}
		return "", params.BadRequest(t.List.Name(), "%s %s; %s", lacking, lacks, advice)
	})
}

// renamed returns the nodes on a row's data with other names for their columns, in order.
func renamed(typed filter.Filter, nameOf func(*filter.Test) (string, error)) (filter.Filter, error) {
	var listed []string
	named, err := typed.Bind(func(t *filter.Test) (*filter.Test, error) {
		name, err := nameOf(t)
		if err == nil && !t.InCondition && t.Op != filter.Shown {
			if slices.Contains(listed, name) {
				err = params.BadRequest(t.List.Name(), "the column is given under two spellings; put all its values in one list")
			}
			listed = append(listed, name)
		}
		return t.Named(name), err
	})
	return filter.Filter{}.With(named...), err
}
