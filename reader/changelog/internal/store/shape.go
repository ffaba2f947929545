package store

import (
	"reflect"
	"slices"

	"github.com/pgfeed/pgfeed/internal/segment"
)

// Shape is how a table's rows look for a time. All but its times and its types come from pgfeed.describe.
type Shape struct {
	// At is the time of its notice in the log, and WrittenAt when it was described.
	At        int64 `json:"at"`
	WrittenAt int64 `json:"written_at"`
	// A column keeps its number within one Lineage. Version changes whenever a column is altered.
	Lineage string   `json:"lineage"`
	Version string   `json:"version"`
	Columns []Column `json:"columns"`
	// Key is empty if the table had none.
	Key []KeyColumn `json:"key,omitempty"`
	// KeepsAll says that no list leaves a column out. LastNumber is the highest that the table had given, or 0 if that is not known.
	KeepsAll   bool `json:"keeps_all"`
	LastNumber int  `json:"last_number"`
	// Types is nil if no column has an enum or a composite in it.
	Types *Types `json:"types,omitempty"`
	// These are what its notice said.
	IsAnnounced bool `json:"is_announced,omitempty"`
	ChangedRows bool `json:"changed_rows,omitempty"`
}

// Column is a logged column.
type Column struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Type is spelled as in SQL, and Base is the schema and the name of the type under any domains.
	Type string `json:"type"`
	Base string `json:"base"`
	// TypeID, Form, which is that of pgfeed.json_form, and IsGenerated are for reading it from the WAL.
	TypeID      uint32 `json:"type_id,omitempty"`
	Form        string `json:"form,omitempty"`
	IsGenerated bool   `json:"is_generated,omitempty"`
	// Expression is a digest, for a virtual column.
	Expression string `json:"expression,omitempty"`
	IsEnum     bool   `json:"is_enum,omitempty"`
	// IsLoose says that its collation takes different texts for equal.
	IsLoose bool `json:"is_loose,omitempty"`
	// IsFilled says that it may have given rows a value as it was added.
	IsFilled bool `json:"is_filled,omitempty"`
}

func (c *Column) isText() bool {
	return c.Base == "pg_catalog.text" || c.Base == `pg_catalog."varchar"`
}

func (c *Column) isInteger() bool {
	return slices.Contains([]string{"pg_catalog.int2", "pg_catalog.int4", "pg_catalog.int8"}, c.Base)
}

// IsComparableTo reports whether another column's value means the same when its text is read as this one's.
func (c *Column) IsComparableTo(other *Column) bool {
	return (c.IsLoose || !other.IsLoose) && (c.Base == other.Base || c.isText() && other.isText() || c.isInteger() && other.isInteger())
}

// KeyColumn is a column of the key.
type KeyColumn struct {
	Name string `json:"name"`
}

// Types are what pgfeed.describe_types returns.
type Types struct {
	Digest string              `json:"digest"`
	Labels map[string][]string `json:"labels"`
}

func (t *Types) digest() string {
	if t == nil {
		return ""
	}
	return t.Digest
}

// Named returns the column that has a name, or nil.
func (s *Shape) Named(name string) *Column {
	return s.find(func(c Column) bool { return c.Name == name })
}

// Numbered returns the column that has a number, or nil.
func (s *Shape) Numbered(number int) *Column {
	return s.find(func(c Column) bool { return c.Number == number })
}

func (s *Shape) find(test func(Column) bool) *Column {
	if i := slices.IndexFunc(s.Columns, test); i >= 0 {
		return &s.Columns[i]
	}
	return nil
}

// Predates reports whether the column of some number had yet to be added.
func (s *Shape) Predates(number int) bool {
	if s.LastNumber == 0 {
		return s.KeepsAll && !slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Number >= number })
	}
	return number > s.LastNumber
}

// announced returns the columns as clients hear of them.
func (s *Shape) announced() (columns []segment.Column) {
	for _, c := range s.Columns {
		columns = append(columns, segment.Column{Name: c.Name, Type: c.Type})
	}
	return columns
}

// looksLike reports whether clients need not hear of the step from one shape to another. A column that was replaced by its like counts.
func (s *Shape) looksLike(next *Shape) bool {
	return s.Types.digest() == next.Types.digest() && slices.EqualFunc(s.Columns, next.Columns, func(a, b Column) bool {
		return a.Name == b.Name && a.Type == b.Type && a.Expression == b.Expression && (a.Number == b.Number || s.Lineage != next.Lineage)
	})
}

// readsLike reports whether changes of both shapes are read in the same way.
func (s *Shape) readsLike(next *Shape) bool {
	return s.Lineage == next.Lineage && s.KeepsAll == next.KeepsAll && s.LastNumber == next.LastNumber && reflect.DeepEqual(s.Types, next.Types) && slices.Equal(s.Key, next.Key) &&
		slices.EqualFunc(s.Columns, next.Columns, func(a, b Column) bool {
			a.IsFilled = b.IsFilled
			return a == b
		})
}

// keepsRows reports whether a row of this shape reads the same in the next, but for new columns that are NULL.
func (s *Shape) keepsRows(next *Shape) bool {
	for _, was := range s.Columns {
		now := next.Named(was.Name)
		if now == nil || s.Lineage == next.Lineage && now.Number != was.Number || now.Expression != was.Expression {
			return false
		}
		if isSpelledAlike := now.Base == was.Base || now.isText() && was.isText() || now.IsEnum && was.IsEnum; !isSpelledAlike {
			return false
		}
	}
	for _, now := range next.Columns {
		if s.Named(now.Name) == nil && (now.IsFilled || !s.Predates(now.Number)) {
			return false
		}
	}
	return s.Types == nil || next.Types == nil || s.Types.areWithin(next.Types)
}

// areWithin reports whether labels and fields have only been added.
func (t *Types) areWithin(next *Types) bool {
	for name, labels := range t.Labels {
		later, isKept := next.Labels[name]
		if isKept && !slices.Equal(labels, slices.DeleteFunc(slices.Clone(later), func(label string) bool { return !slices.Contains(labels, label) })) {
			return false
		}
	}
	return true
}
