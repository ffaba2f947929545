package filter

import (
	"cmp"
	"strconv"
	"strings"
)

// Arguments are the values of a statement that is being written.
type Arguments []any

// Add returns the placeholder for one more value, so that users' text never becomes SQL.
func (a *Arguments) Add(value any) string {
	*a = append(*a, value)
	return "$" + strconv.Itoa(len(*a))
}

// ByLength sorts paths by their length, and turns those of each length into one
// array for each column. The result has an entry for every length from 1, which is nil where there are no such paths.
func ByLength(paths []Path, longest int) (arrays [][][]string) {
	arrays = make([][][]string, longest)
	for _, path := range paths {
		columns := &arrays[len(path)-1]
		if *columns == nil {
			*columns = make([][]string, len(path))
		}
		for i, part := range path {
			(*columns)[i] = append((*columns)[i], part)
		}
	}
	return arrays
}

// Dialect is how one statement reaches a row's values.
type Dialect struct {
	Arguments *Arguments
	// Test returns a condition that holds wherever a test on the row's data does. If it is nil, the statement cannot look there.
	Test func(*Test) string
}

// SQL returns a condition that every row which passes the filter meets. Others may meet it too.
func (f Filter) SQL(d Dialect) string {
	var conditions []string
	for _, node := range f {
		if condition := node.SQL(d); condition != "" {
			conditions = append(conditions, condition)
		}
	}
	return cmp.Or(strings.Join(conditions, " AND "), "true")
}
