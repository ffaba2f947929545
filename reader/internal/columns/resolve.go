package columns

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Table has at least those of its columns that a filter may mean.
type Table struct {
	Name    string
	Columns map[string]Type
}

// Type is a column's base type. A domain's checks would only refuse values that match nothing.
type Type struct {
	ID   uint32 `json:"id"`
	Name string `json:"name"`
	// IsScalar says that it has an equality, and that JSON has each value as one string, number or boolean.
	IsScalar bool `json:"is_scalar"`
	// Monetary is the lc_monetary under which its rows are spelled.
	Monetary string `json:"monetary"`
	// IsVerbatim says that it is text which takes any UTF-8 as it is.
	IsVerbatim bool `json:"is_verbatim"`
	// FoldsHex says that a value for which [IsHex] holds matches whatever its case.
	FoldsHex bool `json:"-"`
}

// Resolve finds the columns that were typed in some tables, and reads the values as their types.
// Lacks follows the name of a table that does not have one, as in "has no such column".
func Resolve(ctx context.Context, pool *pgxpool.Pool, tables []Table, typed []filter.Where, lacks string) (f *Filter, err error) {
	f, found := &Filter{}, slices.SortedFunc(slices.Values(tables), func(a, b Table) int { return strings.Compare(a.Name, b.Name) })
	f.Canonical, err = nameColumns(found, typed, lacks)
	if err != nil {
		return nil, err
	}

	f.tables = make([]tableConditions, max(1, len(found)))
	for i, w := range f.Canonical {
		// Many tables may have the column, and few types.
		byType := map[Type]condition{}
		for j, table := range found {
			as := table.Columns[w.Name]
			if _, isRead := byType[as]; !isRead {
				if byType[as], err = readValues(ctx, pool, w, as); err != nil {
					return nil, err
				}
			}
			f.tables[j] = tableConditions{table.Name, append(f.tables[j].conditions, byType[as])}
		}
		if len(found) == 0 {
			f.tables[0].conditions = append(f.tables[0].conditions, condition{Where: w})
		}
		if first := f.tables[0].conditions[i]; !slices.ContainsFunc(slices.Collect(maps.Values(byType)), first.differsFrom) {
			f.Canonical[i] = first.Where
		}
	}
	return f, nil
}

func (c condition) differsFrom(other condition) bool { return !slices.Equal(c.Values, other.Values) }

// Spellings takes a column's name as messages have it, and then as SQL would.
func Spellings(typed string) []string {
	return []string{typed, ParseName(typed, LowerASCII).Table}
}

// nameColumns returns the filters under their columns' real names, in order.
func nameColumns(tables []Table, typed []filter.Where, lacks string) (named []filter.Where, err error) {
	for _, w := range typed {
		var lacking string
		spellings := slices.DeleteFunc(Spellings(w.Name), func(name string) bool {
			i := slices.IndexFunc(tables, func(table Table) bool { return table.Columns[name].ID == 0 })
			if i >= 0 && lacking == "" {
				lacking = tables[i].Name
			}
			return i >= 0
		})
		switch {
		case len(spellings) == 0:
			return nil, reader.BadRequest(w.RequestName(), "%s %s; every table of the subscription needs it", lacking, lacks)
		case slices.ContainsFunc(named, func(earlier filter.Where) bool { return earlier.Name == spellings[0] }):
			return nil, reader.BadRequest(w.RequestName(), "the column is given under two spellings; put all its values in one list")
		}
		named = append(named, filter.Where{Name: spellings[0], Values: w.Values})
	}
	slices.SortFunc(named, func(a, b filter.Where) int { return strings.Compare(a.Name, b.Name) })
	return named, nil
}

// Settings are those under which a row is spelled, whatever the database's or the writer's are.
var Settings = []string{
	pgtx.Set("TimeZone", "UTC"), pgtx.Set("DateStyle", "ISO, MDY"), pgtx.Set("IntervalStyle", "postgres"),
	pgtx.Set("bytea_output", "hex"), pgtx.Set("extra_float_digits", "1"),
}

var spellings = pgtx.NewKind("BEGIN READ ONLY", pgread.LockTimeout, Settings...)

// maxGrowth keeps a short request from becoming huge, as 1e131000 would. It has room for any number of 256 bits.
const maxGrowth = 100

// spellSQL gives NULL as soon as one value grows by too much, beyond what escapes and bytes in hexadecimal need.
// A cast would have to name the type, and so need a grant on its schema.
const spellSQL = `
	SELECT CASE WHEN NOT EXISTS (
	           SELECT FROM unnest($1::text[]) typed
	           WHERE octet_length(array_to_json(array_in(ARRAY[typed]::text::cstring, $2::bigint::oid, -1))::text) > 6 * octet_length(typed) + $4::int)
	       THEN array_to_json(array_in($1::text[]::text::cstring, $2::bigint::oid, -1))::text END
	FROM set_config('lc_monetary', $3, true)`

// readValues has Postgres read a filter's values as a type, and spell them as rows do.
func readValues(ctx context.Context, pool *pgxpool.Pool, w filter.Where, as Type) (condition, error) {
	if !as.IsScalar {
		return condition{}, reader.BadRequest(w.RequestName(), "a column of type %s cannot be filtered; add a generated column with the value that you need", as.Name)
	}
	c := condition{Where: filter.Where{Name: w.Name}, comparison: comparisonOf(as)}
	if as.IsVerbatim && !slices.ContainsFunc(w.Values, func(value string) bool { return !utf8.ValidString(value) || strings.Contains(value, "\x00") }) {
		return c.with(w.Values), nil
	}
	// Postgres would take 0xff for four characters.
	w.Values = append([]string{}, w.Values...)
	for i, value := range w.Values {
		if as.Name == "bytea" && strings.HasPrefix(LowerASCII(value), "0x") {
			w.Values[i] = `\x` + value[len("0x"):]
		}
	}
	var spelled *string
	err := spellings.Fetch(ctx, pool, pgtx.Query{
		SQL: spellSQL, Arguments: []any{w.Values, int64(as.ID), as.Monetary, maxGrowth},
		Read: func(rows pgx.Rows) (err error) {
			spelled, err = pgx.CollectOneRow(rows, pgx.RowTo[*string])
			return err
		},
	})
	switch {
	case isRefusedValue(err):
		return condition{}, reader.BadRequest(w.RequestName(), "a value is not of the column's type: %.300s", pgcode.Message(err))
	case err != nil:
		return condition{}, err
	case spelled == nil:
		return condition{}, reader.BadRequest(w.RequestName(), "a value is far longer once it is written out, as a number with an exponent above %d is; give all its digits", maxGrowth)
	}
	var values []string
	for _, element := range gjson.Parse(*spelled).ForEach {
		value, _ := filter.Text(element)
		values = append(values, value)
	}
	return c.with(values), nil
}

// with takes values as rows spell them.
func (c condition) with(values []string) condition {
	for _, value := range values {
		c.Values = append(c.Values, c.comparison.normalise(value))
	}
	c.Values = filter.Sorted(c.Values)
	return c
}

// isRefusedValue also knows the codes with which some types' input functions refuse a value.
func isRefusedValue(err error) bool {
	const syntaxError, notSupported, overLimit = "42601", "0A000", "54"
	return pgcode.Is(err, pgcode.DataException, syntaxError, notSupported, overLimit)
}
