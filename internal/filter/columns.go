package filter

import (
	"slices"
	"strings"
	"unique"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/params"
)

// NameColumns is the name of a [Columns] in a request.
const NameColumns = "columns"

const maxColumns = 500

// Columns is the node that says which columns a stream shows. It passes every row.
type Columns struct {
	// names are sorted.
	names []string
	id    ColumnsID
}

// ColumnsID is the same for two nodes that show the same columns, and is cheap to compare.
type ColumnsID = unique.Handle[string]

// NewColumns takes the names over.
func NewColumns(names []string) *Columns {
	names = Sorted(names)
	return &Columns{names: names, id: unique.Make(strings.Join(names, "\x00"))}
}

func parseColumns(_ string, typed []string) (Node, error) {
	names := make([]string, len(typed))
	for i, name := range typed {
		switch names[i] = strings.Clone(name); {
		case i == maxColumns:
			return nil, params.BadRequest(NameColumns, "it takes at most %d names", maxColumns)
		case name == "*":
			return nil, params.BadRequest(NameColumns, "leave it out to get all the columns")
		case len(name) > longestName || !IsText(name):
			return nil, params.BadRequest(NameColumns, "%.64q is not a name of up to %d bytes of text", name, longestName)
		}
	}
	return NewColumns(names), nil
}

// ID identifies the columns.
func (c *Columns) ID() ColumnsID { return c.id }

// Has reports whether a column is shown.
func (c *Columns) Has(name string) bool {
	_, found := slices.BinarySearch(c.names, name)
	return found
}

// Project returns a row with only the columns, or nil for nil. IsWhole says that it has them all.
func (c *Columns) Project(row []byte) (shown []byte, isWhole bool) {
	if row == nil {
		return nil, false
	}
	shown, count := Project(row, c.Has)
	return shown, count == len(c.names)
}

// Project returns a JSON object with only some of its members, and their number.
func Project(object []byte, keeps func(name string) bool) (shown []byte, count int) {
	shown = append(make([]byte, 0, min(len(object), 512)), '{')
	for name, value := range gjson.Parse(Data(object)).ForEach {
		if !keeps(name.Str) {
			continue
		}
		if count++; count > 1 {
			shown = append(shown, ',')
		}
		shown = append(append(append(shown, name.Raw...), ':'), value.Raw...)
	}
	return append(shown, '}'), count
}

func (c *Columns) bind(bind Binder) (Node, error) {
	names := make([]string, len(c.names))
	for i, t := range c.appendTests(nil) {
		bound, err := bind(t)
		if err != nil {
			return nil, err
		}
		names[i] = bound.List.Path
	}
	if slices.Equal(names, c.names) {
		return c, nil
	}
	return NewColumns(names), nil
}

func (c *Columns) appendTests(tests []*Test) []*Test {
	for _, name := range c.names {
		tests = append(tests, &Test{List: &Where{Path: name, isColumn: true}, Op: Shown})
	}
	return tests
}

// Name implements [Node].
func (*Columns) Name() string { return NameColumns }

// Canonical implements [Node]. A name has quotes only where a list would split it or trim it.
func (c *Columns) Canonical() []string {
	spelled := slices.Clone(c.names)
	for i, name := range spelled {
		if list, _ := (params.Values{NameColumns: {name + ",x"}}).List(NameColumns); len(list) != 2 || list[0] != name || name == "*" {
			spelled[i] = QuoteName(name)
		}
	}
	return spelled
}

// Match implements [Node].
func (*Columns) Match(Row) bool { return true }

// Branches implements [Node].
func (*Columns) Branches() []Branch { return anyRow }

// Covers implements [Node].
func (c *Columns) Covers(other Node) bool {
	asked, ok := other.(*Columns)
	return ok && !slices.ContainsFunc(asked.names, func(name string) bool { return !c.Has(name) })
}

// SQL implements [Node].
func (c *Columns) SQL(d Dialect) string {
	var conditions []string
	for _, t := range c.appendTests(nil) {
		if d.Test != nil {
			conditions = append(conditions, d.Test(t))
		}
	}
	return strings.Join(conditions, " AND ")
}

// Columns returns the node that limits the filter's columns, or nil.
func (f Filter) Columns() *Columns {
	c, _ := f.Named(NameColumns).(*Columns)
	return c
}
