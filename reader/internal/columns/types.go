package columns

import (
	"slices"

	"github.com/pgfeed/pgfeed/internal/filter"
)

// Base is a type that is no domain. A domain's checks would only refuse values that match nothing.
type Base struct {
	ID uint32 `json:"id"`
	// Name and Category are those of pg_type, and SQL names it in a cast.
	Name, Category, SQL string
	// IsScalar says that it has an equality, and that JSON has each value as one string, number or boolean.
	IsScalar bool `json:"is_scalar"`
	// IsVerbatim says that it is text which takes any UTF-8 as it is.
	IsVerbatim bool `json:"is_verbatim"`
}

// Type is a column's.
type Type struct {
	Base
	// Element is zero unless it is an array.
	Element Base
	// Monetary is the lc_monetary under which its rows are spelled.
	Monetary string `json:"monetary"`
	// IsLoose says that its column's collation takes different texts for equal.
	IsLoose bool `json:"is_loose"`
	// FoldsHex says that a text for which [filter.IsHex] holds matches whatever its case.
	FoldsHex bool `json:"-"`
}

const baseSQL = `'id', y.oid::bigint, 'name', y.typname, 'category', y.typcategory, 'sql', format_type(y.oid, -1),
	'is_verbatim', y.oid IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype) AND getdatabaseencoding() = 'UTF8'`

// TypeSQL has arguments for json_build_object that describe the row y of pg_type as a [Type], but for is_scalar and what belongs to its column.
const TypeSQL = baseSQL + `, 'element', (
	WITH RECURSIVE elements AS (
		SELECT * FROM pg_type WHERE oid = y.typelem AND y.typcategory = 'A' UNION ALL SELECT t.* FROM elements JOIN pg_type t ON t.oid = elements.typbasetype)
	SELECT json_build_object(` + baseSQL + `, 'is_scalar', true) FROM elements y WHERE typtype <> 'd')`

// These are categories of pg_type.
const (
	arrays, composites, enums = "A", "C", "E"
)

// IsText reports whether it is one of the three types of text.
func (b Base) IsText() bool { return b.isBuiltIn("text", "varchar", "bpchar") }

func (b Base) isBuiltIn(names ...string) bool {
	const firstUserID = 16384
	return b.ID < firstUserID && slices.Contains(names, b.Name)
}

// as returns the type with another base.
func (t Type) as(base Base) Type {
	t.Base, t.Element = base, Base{}
	return t
}

var (
	numeric = Base{ID: 1700, Name: "numeric", IsScalar: true}
	float8  = Base{ID: 701, Name: "float8", IsScalar: true}
)

func (t Type) comparison() (c filter.Comparison) {
	if t.FoldsHex && t.IsText() {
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

// order is [filter.Unordered] for a type whose order only Postgres knows.
func (b Base) order() filter.Order {
	switch {
	case b.isBuiltIn("int2", "int4", "int8", "numeric"):
		return filter.Decimals
	case b.isBuiltIn("float4"):
		return filter.Reals
	case b.isBuiltIn("float8"):
		return filter.Floats
	case b.isBuiltIn("date", "timestamp", "timestamptz"):
		return filter.Dates
	case b.isBuiltIn("time"):
		return filter.TimesOfDay
	}
	return filter.Unordered
}

// hasKnownEquality reports whether two values are equal just if their [filter.Comparison] finds them to be. One day and 24 hours are not.
func (b Base) hasKnownEquality() bool {
	return b.order() != filter.Unordered || b.IsText() || b.Category == enums || b.Name == "citext" ||
		b.isBuiltIn("bool", "name", "char", "uuid", "bytea", "timetz", "money", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit", "oid", "pg_lsn")
}
