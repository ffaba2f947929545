package filter

import (
	"slices"
	"strings"
)

// In passes a row that has one of some values in a [Field].
type In struct {
	field  *Field
	values []string
	keys   Keys
}

// Name implements [Node].
func (n *In) Name() string { return n.field.Name }

// Canonical implements [Node].
func (n *In) Canonical() []string { return n.values }

// Keys returns those of the node's values. They must not be changed.
func (n *In) Keys() Keys { return n.keys }

// Paths returns the values as paths.
func (n *In) Paths() []Path {
	paths := make([]Path, len(n.values))
	for i, value := range n.values {
		paths[i], _ = n.field.Parse(value) // It has been parsed before.
	}
	return paths
}

// Match implements [Node].
func (n *In) Match(row Row) bool { return n.keys.hasAny(row.Keys) || n.keys.hasAny(row.MoreKeys) }

// Covers implements [Node]. A shorter path covers those that begin with it.
func (n *In) Covers(other Node) bool {
	list, ok := other.(*In)
	return ok && !slices.ContainsFunc(list.Paths(), func(path Path) bool { return !n.keys.hasAny(Sorted(n.field.AppendKeys(nil, path...))) })
}

// Branches implements [Node].
func (n *In) Branches() []Branch {
	if n.field.KeyOf == nil {
		return anyRow
	}
	return []Branch{{{Name: n.field.Name, Values: n.keys, field: n.field}}}
}

// SQL implements [Node].
func (n *In) SQL(d Dialect) string {
	field, arguments := n.field, d.Arguments
	if field.Columns == nil {
		return ""
	}
	anyOf := func(values []string) string {
		return field.Columns[0] + " = ANY (" + arguments.Add(values) + "::text[])"
	}
	// There may be 100,000 values, and parsing them again would keep a transaction waiting.
	if len(field.Columns) == 1 && field.Spell == nil {
		return anyOf(n.values)
	}

	// The first column stands by itself, so that an index can serve it.
	paths := n.Paths()
	firsts := make([]string, len(paths))
	for i, path := range paths {
		firsts[i] = path[0]
	}
	indexable := anyOf(slices.Compact(firsts))
	if len(field.Columns) == 1 {
		return indexable
	}

	var alternatives []string
	for _, columns := range ByLength(paths, len(field.Columns)) {
		var arrays []string
		for _, values := range columns {
			arrays = append(arrays, arguments.Add(values)+"::text[]")
		}
		if arrays != nil {
			alternatives = append(alternatives,
				"("+strings.Join(field.Columns[:len(arrays)], ", ")+") IN (SELECT * FROM unnest("+strings.Join(arrays, ", ")+"))")
		}
	}
	return indexable + " AND (" + strings.Join(alternatives, " OR ") + ")"
}
