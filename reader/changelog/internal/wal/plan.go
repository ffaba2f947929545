package wal

import (
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// plan says how a relation's tuples become rows of one shape. A partition may have its columns in another order, so they are found by name.
type plan struct {
	// columns and key are those of the shape that it is for.
	shapeColumns []store.Column
	shapeKey     []store.KeyColumn
	keepsAll     bool

	columns, key []field
	// misfit, unless it is empty, is why such tuples are a loss.
	misfit string
	// needsDatabase says that only Postgres can spell a row. Columns then has all of the relation's, as strings.
	needsDatabase bool
}

// field is a member of a JSON object.
type field struct {
	// opening is all that comes before its value.
	opening []byte
	index   int
	form    string
}

func (p *plan) isFor(shape *store.Shape) bool {
	return p != nil && p.keepsAll == shape.KeepsAll && slices.Equal(p.shapeColumns, shape.Columns) && slices.Equal(p.shapeKey, shape.Key)
}

const unannounced = "its columns were altered while its trigger _pgfeed_mark did not fire"

// newPlan takes whether the slot prints money as the table's rows have it.
func newPlan(from *relation, shape *store.Shape, printsMoney bool) *plan {
	p := &plan{shapeColumns: shape.Columns, shapeKey: shape.Key, keepsAll: shape.KeepsAll}
	add := func(fields []field, index int, form string) []field {
		opening := []byte{','}
		if len(fields) == 0 {
			opening[0] = '{'
		}
		return append(fields, field{append(appendString(opening, []byte(from.Columns[index].Name)), ':'), index, form})
	}
	for _, c := range shape.Columns {
		index := slices.Index(from.names, c.Name)
		switch {
		// The WAL lacks a generated column.
		case index < 0 && c.IsGenerated, c.Form == "":
			p.needsDatabase = true
		case index < 0 || from.Columns[index].DataType != c.TypeID:
			p.misfit = unannounced
		case strings.HasSuffix(c.Form, "money") && !printsMoney:
			p.misfit = "it was given a column of money, and was tracked under another lc_monetary than the slot's"
		default:
			p.columns = add(p.columns, index, c.Form)
		}
	}
	if shape.KeepsAll && slices.ContainsFunc(from.names, func(name string) bool { return shape.Named(name) == nil }) {
		p.misfit = unannounced
	}
	for _, c := range shape.Key {
		if index := slices.Index(from.names, c.Name); index >= 0 {
			p.key = add(p.key, index, "string")
		}
	}
	if len(p.key) == 0 || len(p.key) < len(shape.Key) {
		p.misfit = "it was written while it had no primary key, or other key"
	}
	if p.needsDatabase {
		p.columns = nil
		for index := range from.Columns {
			p.columns = add(p.columns, index, "string")
		}
	}
	return p
}

func appendObject(to []byte, fields []field, values []value) []byte {
	for i := range fields {
		f := &fields[i]
		to = appendValue(append(to, f.opening...), f.form, values[f.index].text)
	}
	return append(to, '}')
}
