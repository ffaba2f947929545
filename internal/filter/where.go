package filter

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/params"
)

// Where passes a row whose data has one of some values at one path, or in one column.
type Where struct {
	// Path is what follows "where." in its name.
	Path string
	// Values are sorted, and as Comparison leaves them.
	Values     []string
	Comparison Comparison

	// selector is the path as gjson takes it.
	selector string
	isColumn bool
}

// AtPath returns the node for a path with dots between its parts. It takes the values over.
func AtPath(path string, values []string) *Where {
	parts := strings.Split(path, ".")
	for i, part := range parts {
		parts[i] = gjson.Escape(part)
	}
	return &Where{Path: path, Values: Sorted(values), selector: strings.Join(parts, ".")}
}

// InColumn returns the node for a column, and for values as rows spell them.
func InColumn(column string, values []string, comparison Comparison) *Where {
	normal := make([]string, len(values))
	for i, value := range values {
		normal[i] = comparison.Normalise(value)
	}
	return &Where{Path: column, Values: Sorted(normal), Comparison: comparison, selector: gjson.Escape(column), isColumn: true}
}

// As returns the node with its values compared in another way. It is the same node if that changes nothing, so that streams share it.
func (w *Where) As(comparison Comparison) *Where {
	compared := InColumn(w.Path, w.Values, comparison)
	if !slices.Equal(compared.Values, w.Values) {
		return compared
	}
	if compared.Values = w.Values; w.isColumn && w.Comparison == comparison {
		return w
	}
	return compared
}

func parseWhere(name string, typed []string) (Node, error) {
	path := strings.TrimPrefix(name, params.WherePrefix)
	if path == "" || len(path) > longestName || !IsText(path) {
		return nil, params.BadName(name, "a name of up to %d bytes of text must follow the dot", longestName)
	}
	values := make([]string, len(typed))
	for i, value := range typed {
		if !IsText(value) {
			return nil, params.BadRequest(name, "%.64q is not text in UTF-8", value)
		}
		// The copy keeps a subscription from holding on to its whole request.
		values[i] = strings.Clone(value)
	}
	return AtPath(strings.Clone(path), values), nil
}

// IsText reports whether Postgres can take a value as text.
func IsText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// Name implements [Node].
func (w *Where) Name() string { return params.WherePrefix + w.Path }

// Canonical implements [Node].
func (w *Where) Canonical() []string { return w.Values }

// HasPlainPath reports whether the path has only names and numbers, with dots between them.
func (w *Where) HasPlainPath() bool {
	return !slices.ContainsFunc(strings.Split(w.Path, "."), func(part string) bool { return part == "" || strings.ContainsAny(part, " [],") })
}

// IsIn reports whether a row has the path at all, be it with null.
func (w *Where) IsIn(row Row) bool { return gjson.Get(row.Data, w.selector).Exists() }

// ValueOf returns a row's value, spelled alike for values that are equal.
func (w *Where) ValueOf(row Row) (value string, found bool) {
	value, found = Text(gjson.Get(row.Data, w.selector))
	return w.Comparison.Normalise(value), found
}

// Match implements [Node].
func (w *Where) Match(row Row) bool {
	value, found := w.ValueOf(row)
	return found && w.has(value)
}

func (w *Where) has(value string) bool {
	_, found := slices.BinarySearch(w.Values, value)
	return found
}

// Covers implements [Node].
func (w *Where) Covers(other Node) bool {
	return !slices.ContainsFunc(other.Canonical(), func(value string) bool { return !w.has(value) })
}

// SQL implements [Node].
func (w *Where) SQL(d Dialect) string {
	if d.Test == nil {
		return ""
	}
	return d.Test(&Test{List: w})
}

// Branches implements [Node].
func (w *Where) Branches() []Branch { return []Branch{{w.term()}} }

func (w *Where) term() Term {
	term := Term{Name: w.Name(), Values: w.Values, List: w}
	// Streams share an index, whatever the column's type is in each of their tables.
	if w.isColumn {
		term.Values = InColumn(w.Path, w.Values, Coarsely).Values
	}
	return term
}

func (w *Where) bind(bind Binder) (Node, error) {
	bound, err := bind(&Test{List: w})
	if err != nil {
		return nil, err
	}
	return bound.List, nil
}

func (w *Where) appendTests(tests []*Test) []*Test { return append(tests, &Test{List: w}) }

// Text returns what a filter's values are compared with. Null, an object and an array match nothing.
func Text(value gjson.Result) (text string, isScalar bool) {
	switch value.Type {
	case gjson.String:
		return value.Str, true
	case gjson.Number, gjson.True, gjson.False:
		return value.Raw, true
	}
	return "", false
}
