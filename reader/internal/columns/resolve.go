package columns

import (
	"context"
	"fmt"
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

// Type is a column's base type. A domain's checks would only refuse values that match nothing.
type Type struct {
	ID   uint32 `json:"id"`
	Name string `json:"name"`
	// IsScalar says that it has an equality, and that JSON has each value as one string, number or boolean.
	IsScalar bool `json:"is_scalar"`
	// Monetary is the lc_monetary under which its rows are spelled.
	Monetary string `json:"monetary"`
	// IsVerbatim says that it is text which takes any UTF-8 as it is.
	IsVerbatim bool `json:"is_verbatim"`
	// IsLoose says that its column's collation takes different texts for equal.
	IsLoose bool `json:"is_loose"`
	// FoldsHex says that a value for which [filter.IsHex] holds matches whatever its case.
	FoldsHex bool `json:"-"`
}

func (t Type) comparison() (c filter.Comparison) {
	if t.FoldsHex {
		c = filter.IgnoringCaseOfHex
	}
	switch t.Name {
	case "bpchar":
		return c | filter.IgnoringPadding
	case "numeric", "float4", "float8":
		return filter.IgnoringScale
	}
	return c
}

// Resolve finds the columns of a filter in some tables, and reads the values as their types.
// Lacks follows the name of a table that does not have one, as in "has no such column".
func Resolve(ctx context.Context, speller *Speller, tables []Table, typed filter.Filter, lacks string) (*Filter, error) {
	// A node that is left out here would pass every row.
	if len(typed.Where()) != len(typed.OnData()) {
		return nil, fmt.Errorf("%s has a condition that cannot be bound to a table's columns", typed)
	}
	found := slices.SortedFunc(slices.Values(tables), func(a, b Table) int { return strings.Compare(a.Name, b.Name) })
	named, err := nameColumns(found, typed.Where(), lacks)
	if err != nil {
		return nil, err
	}
	f := &Filter{Typed: named, tables: make([]tableFilter, max(1, len(found)))}
	for _, w := range named {
		// Many tables may have the column, and few types.
		byType := map[Type]*filter.Where{}
		for i, table := range found {
			as := table.Columns[w.Path]
			if byType[as] == nil {
				if byType[as], err = speller.Read(ctx, w, as); err != nil {
					return nil, err
				}
			}
			f.tables[i] = tableFilter{table.Name, append(f.tables[i].filter, byType[as])}
		}
		if len(found) == 0 {
			f.tables[0].filter = append(f.tables[0].filter, w)
		}
		canonical := f.tables[0].filter[len(f.Canonical)]
		for _, other := range byType {
			if !slices.Equal(other.Values, canonical.Canonical()) {
				canonical = w
				break
			}
		}
		f.Canonical = append(f.Canonical, canonical)
	}
	return f, nil
}

// Spellings takes a column's name as messages have it, and then as SQL would.
func Spellings(typed string) []string {
	return []string{typed, ParseName(typed, filter.LowerASCII).Table}
}

// nameColumns returns the filters under their columns' real names, in order.
func nameColumns(tables []Table, typed []*filter.Where, lacks string) (named []*filter.Where, err error) {
	for _, w := range typed {
		var lacking string
		spellings := slices.DeleteFunc(Spellings(w.Path), func(name string) bool {
			i := slices.IndexFunc(tables, func(table Table) bool { return table.Columns[name].ID == 0 })
			if i >= 0 && lacking == "" {
				lacking = tables[i].Name
			}
			return i >= 0
		})
		switch {
		case len(spellings) == 0:
			return nil, params.BadRequest(w.Name(), "%s %s; every table of the subscription needs it", lacking, lacks)
		case slices.ContainsFunc(named, func(earlier *filter.Where) bool { return earlier.Path == spellings[0] }):
			return nil, params.BadRequest(w.Name(), "the column is given under two spellings; put all its values in one list")
		}
		named = append(named, filter.InColumn(spellings[0], w.Values, filter.Exactly))
	}
	slices.SortFunc(named, func(a, b *filter.Where) int { return strings.Compare(a.Path, b.Path) })
	return named, nil
}
