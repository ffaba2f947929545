package filter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pgfeed/pgfeed/internal/params"
)

// Path is a value split into the columns that it is compared with. One that is
// shorter than a row's matches the row if it is a prefix, as a contract matches all its actions.
type Path []string

// Field is one filter that a source offers.
type Field struct {
	// Name is the filter's name in a request.
	Name string
	// Columns are what a path's parts are compared with in SQL, as text.
	Columns []string
	// Parse reads a value as people type it. It must also take what Spell returns.
	Parse func(typed string) (path Path, ok bool)
	// Complaint follows a value that Parse refuses, as in "is not an address".
	Complaint string
	// Spell returns a path's canonical text. By default its parts are joined by "::".
	Spell func(Path) string
	// Tag begins the field's keys, where they could be mistaken for another field's.
	Tag string
	// KeyOf, unless it is nil, returns a row's only key of the field, and so lets an index have it.
	KeyOf func(Row) string
	// IsDerived says that the nodes on a row's data decide its value, as an update that leaves them arrives as a delete.
	IsDerived bool

	// parseNode is nil, but for a field that is no [In].
	parseNode func(name string, typed []string) (Node, error)
}

func (f *Field) spell(path Path) string {
	if f.Spell != nil {
		// With a copy, the caller's path can stay on its stack.
		return f.Spell(slices.Clone(path))
	}
	return strings.Join(path, "::")
}

// Key returns the key of one path.
func (f *Field) Key(path ...string) string { return f.Tag + f.spell(path) }

// AppendKeys adds the keys by which a row is found: that of its path, and of each prefix.
func (f *Field) AppendKeys(keys []string, path ...string) []string {
	for length := range len(path) {
		keys = append(keys, f.Key(path[:length+1]...))
	}
	return keys
}

// In returns the node for some values, which are canonical. It takes them over.
func (f *Field) In(values []string) *In {
	values = slices.Clip(Sorted(values))
	list := &In{field: f, values: values, keys: make(Keys, len(values))}
	for i, value := range values {
		list.keys[i] = f.Tag + value
	}
	return list
}

func (f *Field) parse(typed []string) (*In, error) {
	values := make([]string, len(typed))
	for i, text := range typed {
		path, ok := f.Parse(text)
		if !ok {
			return nil, f.Refusal(text)
		}
		// The copy keeps a subscription from holding on to its whole request.
		values[i] = strings.Clone(f.spell(path))
	}
	return f.In(values), nil
}

type typedList struct {
	field  *Field
	values string
}

// commonNodes lets thousands of streams that ask for the same table, columns or condition share one node.
var commonNodes, _ = lru.New[typedList, Node](1024)

func (f *Field) node(name string, typed []string) (node Node, err error) {
	const longest = 1024
	var key typedList
	if len(typed) <= longest && (f.Name == NameTables || f != AnyWhere && f.parseNode != nil) {
		key = typedList{f, fmt.Sprintf("%q", typed)}
	}
	if known, isKnown := commonNodes.Get(key); isKnown {
		return known, nil
	}
	if f.parseNode == nil {
		node, err = f.parse(typed)
	} else {
		node, err = f.parseNode(name, typed)
	}
	if err == nil && key.field != nil && len(key.values) <= longest {
		commonNodes.Add(key, node)
	}
	return node, err
}

// Refusal returns the error for a value that the field does not take.
func (f *Field) Refusal(typed string) error {
	return params.BadRequest(f.Name, "%.160q %s", typed, f.Complaint)
}

// AnyWhere stands among a source's fields for every name that begins with "where.".
var AnyWhere = &Field{Name: params.WherePrefix + "NAME", parseNode: parseWhere}

// NameTables is the name of the filter by which a source of rows has some of its tables.
const NameTables = "tables"

// OfRows returns some fields with those of every source whose events are rows of tables.
func OfRows(own ...*Field) Fields {
	return append(own, AnyWhere, &Field{Name: params.NameCondition, parseNode: parseConditions}, &Field{Name: NameColumns, parseNode: parseColumns})
}

// Fields are all the filters of a source, from the one that usually matches least to the one that matches most.
type Fields []*Field

// Names returns the fields' names.
func (fields Fields) Names() (names []string) {
	for _, field := range fields {
		names = append(names, field.Name)
	}
	return names
}

// Takes reports whether a name in a request is that of a filter.
func (fields Fields) Takes(name string) bool { return fields.named(name) != nil }

func (fields Fields) named(name string) *Field {
	for _, field := range fields {
		if field.Name == name || field == AnyWhere && params.IsWhere(name) {
			return field
		}
	}
	return nil
}

// Parse takes lists whose names are all those of filters. Its errors are a [*reader.Error].
func (fields Fields) Parse(lists params.Lists) (f Filter, err error) {
	const maxWhereNames = 16
	whereNames := 0
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		node, err := fields.named(name).node(name, lists[name])
		if params.IsWhere(name) {
			whereNames++
		}
		switch {
		case err != nil:
			return nil, err
		case len(lists[name]) == 0:
			return nil, params.EmptyList(name)
		case whereNames > maxWhereNames:
			return nil, params.BadRequest(name, "a subscription takes at most %d names that begin with where", maxWhereNames)
		}
		f = append(f, node)
	}
	return f, nil
}
