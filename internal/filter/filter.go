// Package filter has the predicate tree that says which rows a stream gets. The match in memory,
// the SQL for history, the keys that the hub indexes, the stored text and the check against a
// grant all come from it, so they cannot disagree. A new kind of filter is a new [Node].
package filter

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/pgfeed/pgfeed/internal/params"
)

// Node is one condition on a row. It never changes. The kinds are [In], [Where], [Condition] and [Columns].
type Node interface {
	// Name is the one in a request that gives it, and Canonical has its values there, each spelled in one way and in order.
	Name() string
	Canonical() []string
	// Match alone decides whether a row passes.
	Match(Row) bool
	// SQL returns a condition that every row which passes meets, or "" if it has none.
	SQL(Dialect) string
	// Branches returns what an index can find such rows by.
	Branches() []Branch
	// Covers reports whether a node of the same name stays within a grant that has this one.
	Covers(Node) bool
}

// Row is what a node looks at: a table's row, an action of a trace, or an event.
type Row struct {
	// Keys and MoreKeys are those of the row's fields, each sorted. With two lists, rows can share one.
	Keys, MoreKeys []string
	// Table is empty unless it is a table's row. Data is a JSON object, or "" if the row has none.
	Table, Data string
}

// Data returns JSON that never changes as a [Row.Data], without copying it.
func Data(json []byte) string { return unsafe.String(unsafe.SliceData(json), len(json)) }

// Filter is the root of a tree. It passes a row that all its nodes pass, so the zero value
// passes everything. Its nodes are sorted by name, and no two have the same. It never changes.
type Filter []Node

// Match reports whether a row passes.
func (f Filter) Match(row Row) bool {
	for _, node := range f {
		if !node.Match(row) {
			return false
		}
	}
	return true
}

// PassesAll reports whether the filter has no condition.
func (f Filter) PassesAll() bool { return len(f) == 0 }

// Lists returns the filter in the form for storing it. [Fields.Parse] makes the same filter of that again.
func (f Filter) Lists() params.Lists {
	lists := make(params.Lists, len(f))
	for _, node := range f {
		lists[node.Name()] = node.Canonical()
	}
	return lists
}

// String returns a query string, which is the same for two filters that were only typed differently.
func (f Filter) String() string { return f.Lists().String() }

// With returns the filter with some more nodes, each in place of any that has its name.
func (f Filter) With(nodes ...Node) Filter {
	// Of the nodes with one name, the sort keeps the order and Compact the first.
	merged := slices.Concat(nodes, []Node(f))
	slices.SortStableFunc(merged, func(a, b Node) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(merged, func(a, b Node) bool { return a.Name() == b.Name() })
}

// Named returns the node that has a name, or nil.
func (f Filter) Named(name string) Node {
	if i := slices.IndexFunc(f, func(node Node) bool { return node.Name() == name }); i >= 0 {
		return f[i]
	}
	return nil
}

// Split returns the nodes that meet a test, and the others.
func (f Filter) Split(test func(Node) bool) (met, others Filter) {
	for _, node := range f {
		if test(node) {
			met = append(met, node)
		} else {
			others = append(others, node)
		}
	}
	return met, others
}

// Without returns the filter without its list of one field.
func (f Filter) Without(field *Field) Filter {
	_, others := f.Split(func(node Node) bool { return node.Name() == field.Name })
	return others
}

// OnData returns the nodes that look at a row's data.
func (f Filter) OnData() Filter {
	onData, _ := f.Split(IsOnData)
	return onData
}

// ReadsData reports whether any node looks at a row's data.
func (f Filter) ReadsData() bool { return slices.ContainsFunc(f, IsOnData) }

// IsOnData tells a node that looks at a row's data from one that looks at its keys.
func IsOnData(node Node) bool {
	_, isOnKeys := node.(*In)
	return !isOnKeys
}

// IsDerived is true of the list of a field that has [Field.IsDerived].
func IsDerived(node Node) bool {
	list, isOnKeys := node.(*In)
	return isOnKeys && list.field.IsDerived
}

// In returns the filter's list of one field, or nil. It goes by the name, since a replica's source makes fields of its own.
func (f Filter) In(field *Field) *In {
	for _, node := range f {
		if list, ok := node.(*In); ok && list.field.Name == field.Name {
			return list
		}
	}
	return nil
}

// Has reports whether the filter has a list of one field.
func (f Filter) Has(field *Field) bool { return f.In(field) != nil }

// Values returns a field's canonical values, or nil if the filter has no list of it.
func (f Filter) Values(field *Field) []string {
	if list := f.In(field); list != nil {
		return list.values
	}
	return nil
}

// Passes reports whether some keys, which are sorted, pass the lists of some fields. The other nodes do not count.
func (f Filter) Passes(keys []string, fields ...*Field) bool {
	return !slices.ContainsFunc(fields, func(field *Field) bool {
		list := f.In(field)
		return list != nil && !list.keys.hasAny(keys)
	})
}

// Where returns the filter's lists of values in a row's data.
func (f Filter) Where() (lists []*Where) {
	for _, node := range f {
		if list, ok := node.(*Where); ok {
			lists = append(lists, list)
		}
	}
	return lists
}
