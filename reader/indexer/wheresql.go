package indexer

import (
	"cmp"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// whereSQL is a condition that all the stream's rows of a table meet. It takes one list, or nil, to be met already.
// It names every column of the filter, so that it fails once one of them is gone.
func (s *stream) whereSQL(t *table, arguments *filter.Arguments, met *filter.Where) string {
	return s.filterOf(t).SQL(filter.Dialect{Arguments: arguments, Test: func(test *filter.Test) string {
		if test.List == met {
			return "true"
		}
		return "(" + t.testSQL(test, arguments) + ")"
	}})
}

func (t *table) testSQL(test *filter.Test, arguments *filter.Arguments) string {
	w := test.List
	c, value := t.Columns[w.Path], "r."+quote(w.Path)
	switch {
	case test.Op == filter.Shown:
		return value + " IS NULL OR true"
	case test.IsNegated && test.Op != filter.Among:
		return value + " IS NOT NULL"
	case test.IsNegated:
		return "NOT (" + t.amongSQL(w, arguments) + ")"
	case test.Op == filter.Among:
		return t.amongSQL(w, arguments)
	case test.Op == filter.IsNull:
		return value + " IS NULL"
	case test.Op == filter.HasElement:
		array := "::" + c.Element.SQL + "[]"
		if hex, _ := splitHex(c.Element, w.Values); hex != nil {
			value = "lower(" + value + "::text)"
		}
		return value + array + " && " + arguments.Add(w.Values) + "::text[]" + array
	case test.Bare == filter.Number:
		c.SQL = "numeric"
	}
	return value + " " + test.Op.Symbol() + " " + arguments.Add(w.Values[0]) + "::text::" + c.SQL
}

func (t *table) amongSQL(w *filter.Where, arguments *filter.Arguments) string {
	c := t.Columns[w.Path]
	hex, rest := splitHex(c.Base, w.Values)
	var alternatives []string
	if hex != nil {
		alternatives = []string{t.lowerSQL(w.Path) + " = ANY (" + arguments.Add(hex) + "::text[])"}
	}
	if len(rest) > 0 {
		alternatives = append(alternatives, c.equalsSQL(w.Path, "ANY ("+arguments.Add(rest)+"::text[]::"+c.SQL+"[])"))
	}
	return cmp.Or(strings.Join(alternatives, " OR "), "r."+quote(w.Path)+" IS NULL AND false")
}

// lowerSQL is several times faster without a locale, but an index serves only the expression that it has. Those of a view are not known.
func (t *table) lowerSQL(name string) string {
	if t.Kind == "v" || t.hasIndexOn("lower("+name+")") {
		return "lower(r." + quote(name) + ")"
	}
	return "lower(r." + quote(name) + ` COLLATE "C")`
}

func (c column) equalsSQL(name, value string) string {
	return "r." + quote(name) + "::" + c.SQL + " " + c.Equal + " " + value
}

// splitHex returns the values that match whatever their case, and the others.
func splitHex(as columns.Base, values []string) (hex, rest []string) {
	if !as.IsText() {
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
