// Package conditions makes random rows and conditions of many types, for tests that take Postgres's own answer as the right one.
package conditions

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// TypesSQL makes the types that Columns needs.
const TypesSQL = `CREATE EXTENSION IF NOT EXISTS citext; CREATE TYPE size AS ENUM ('s', 'm', 'x l'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);`

type column struct {
	name, sqlType string
	// values are texts of the type. bare are more that only a condition has, without quotes.
	values, bare []string
	isOrdered    bool
	// elements are those that an array is searched for.
	elements []string
}

var (
	wholes   = []string{"0", "1", "-1", "7", "007", "10", "-10", "100", "32767", "-32768"}
	decimals = []string{"0", "-0.0", "0.50", "-0.5", "1.5", "10", "9.999", "-10.01", "1e3", "0.1", "NaN", "Infinity", "-Infinity", "123456789012345678901234567890.000000001"}
	numbers  = []string{"0", "7", "-1", "1.5", ".5", "-0.5", "10.0", "1e1", "+7", "100000", "9223372036854775808"}
	texts    = []string{"", "a", "A", "a ", " a", "it's", `say "x"`, `back\slash`, "null", "é", "É", "a,b", "1", "1.0", "x' OR 'x'='x", "line\nbreak"}
	moments  = []string{
		"2024-01-01", "2024-01-01 00:00:00.5", "2024-01-01 00:00:01", "2024-01-01 02:00+02", "2023-12-31T23:59:59.999999Z",
		"0044-03-15 BC", "0001-12-31 BC", "0001-01-01", "12000-01-01", "infinity", "-infinity", "epoch",
	}
	columns = []column{
		{name: "small", sqlType: "int2", values: wholes, bare: numbers, isOrdered: true},
		{name: "big", sqlType: "int8", values: append(wholes[:4:4], "9007199254740992", "9007199254740993", "9223372036854775807"), bare: append(numbers, "9007199254740993"), isOrdered: true},
		{name: "count", sqlType: "positive", values: []string{"1", "7", "10"}, bare: numbers, isOrdered: true},
		{name: "amount", sqlType: "numeric", values: decimals, bare: numbers, isOrdered: true},
		{name: "price", sqlType: "numeric(8,2)", values: decimals[:10], bare: append(numbers, "9.999"), isOrdered: true},
		{name: "ratio", sqlType: "float8", values: append(decimals, "1e-300", "1e300"), bare: append(numbers, "0.1"), isOrdered: true},
		{name: "rating", sqlType: "float4", values: append(decimals, "1e-30"), bare: numbers[:10], isOrdered: true},
		{name: "note", sqlType: "text", values: texts},
		{name: `"Odd ""name"", and.dot"`, sqlType: "varchar(20)", values: texts},
		{name: "code", sqlType: "char(16)", values: texts},
		{name: "email", sqlType: "citext", values: texts},
		{name: "done", sqlType: "bool", values: []string{"t", "f", "yes", "0"}, bare: []string{"true", "FALSE"}},
		{name: "fit", sqlType: "size", values: []string{"s", "m", "x l"}},
		{name: "token", sqlType: "uuid", values: []string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "00000000-0000-0000-0000-000000000000"}},
		{name: "digest", sqlType: "bytea", values: []string{`\x`, `\x61`, "a", `\xFF00`}},
		{name: "host", sqlType: "inet", values: []string{"10.0.0.1", "10.0.0.1/32", "10.0.0.1/8", "::1"}},
		{name: "due", sqlType: "date", values: moments, isOrdered: true},
		{name: "wall", sqlType: "timestamp", values: moments, isOrdered: true},
		{name: "seen", sqlType: "timestamptz", values: moments, isOrdered: true},
		{name: "opens", sqlType: "time", values: []string{"00:00", "9:30", "09:30:00.25", "23:59:59", "24:00"}, isOrdered: true},
		{name: "tags", sqlType: "text[]", values: []string{"{}", "{a}", "{a,b}", "{b,NULL}", `{"null"}`, "{{a,c},{d,e}}"}, elements: []string{"'a'", "'b'", "'e'", "'null'", "'A'"}},
		{name: "scores", sqlType: "numeric[]", values: []string{"{}", "{1.50,7}", "{NULL}", "[0:1]={0,10}"}, elements: []string{"1.5", "'07'", "10", "3"}},
		{name: "sizes", sqlType: "size[]", values: []string{"{}", "{s}", `{m,"x l"}`}, elements: []string{"'s'", "'x l'"}},
	}
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func each(spell func(column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = spell(c)
	}
	return strings.Join(parts, ", ")
}

// Columns are for CREATE TABLE.
func Columns() string { return each(func(c column) string { return c.name + " " + c.sqlType }) }

// Indexes makes one on each column of a table, which goes on with some more.
func Indexes(table, more string) string {
	var sql strings.Builder
	for _, c := range columns {
		if c.elements != nil {
			fmt.Fprintf(&sql, "CREATE INDEX ON %s USING gin (%s);", table, c.name)
		} else {
			fmt.Fprintf(&sql, "CREATE INDEX ON %s (%s%s);", table, c.name, more)
		}
	}
	return sql.String()
}

func (c column) value(random *rand.Rand) string {
	if random.IntN(5) == 0 {
		return "NULL"
	}
	return quote(pick(random, c.values...))
}

// Values are those of one row, for INSERT.
func Values(random *rand.Rand) string {
	return each(func(c column) string { return c.value(random) })
}

// Assignment is one for UPDATE.
func Assignment(random *rand.Rand) string {
	c := pick(random, columns...)
	return c.name + " = " + c.value(random)
}

// Shown returns some columns, as SQL names them.
func Shown(random *rand.Rand) (names []string) {
	for _, i := range random.Perm(len(columns))[:1+random.IntN(4)] {
		names = append(names, columns[i].name)
	}
	return names
}

// Condition returns one that both Postgres and pgfeed take.
func Condition(random *rand.Rand, depth int) string {
	switch choice := random.IntN(6); {
	case depth == 0 || choice == 0:
		return pick(random, columns...).test(random)
	case choice == 1:
		return "NOT " + Condition(random, depth-1)
	case choice == 2:
		return pick(random, "(", "not (") + Condition(random, depth-1) + ")"
	}
	return Condition(random, depth-1) + pick(random, " AND ", " OR ", " or\n") + Condition(random, depth-1)
}

func (c column) test(random *rand.Rand) string {
	// A real refuses a list that has both a bare number and one that it must round.
	isBare := random.IntN(2) == 0
	literal := func() string {
		if c.sqlType != "float4" {
			isBare = random.IntN(2) == 0
		}
		if c.bare != nil && isBare {
			return pick(random, c.bare...)
		}
		return quote(pick(random, c.values...))
	}
	not := pick(random, "", "", "NOT ")
	switch choice := random.IntN(10); {
	case choice == 0:
		return c.name + " IS " + not + "NULL"
	case c.elements != nil:
		return pick(random, c.elements...) + pick(random, " = ANY(", " = any (", " <> ALL(") + c.name + ")"
	case c.sqlType == "bool" && choice < 6:
		return c.name + pick(random, "", " IS "+not+"TRUE", " IS "+not+"FALSE")
	case c.sqlType == "float4" && choice == 1:
		return c.ordering(random, pick(random, "0.1", "9.999", "-10.01"))
	case c.isOrdered && choice < 4:
		return c.ordering(random, literal())
	case c.isOrdered && choice == 4:
		return c.name + " " + not + "BETWEEN " + literal() + " AND " + literal()
	case choice < 8:
		return c.name + pick(random, " = ", "=", " <> ", " != ") + " " + literal()
	}
	return c.name + " " + not + "IN (" + literal() + ", " + literal() + pick(random, "", "", ", NULL") + ")"
}

func (c column) ordering(random *rand.Rand, literal string) string {
	op := pick(random, " < ", " <= ", " > ", " >= ")
	return pick(random, c.name+op+literal, literal+op+c.name)
}
