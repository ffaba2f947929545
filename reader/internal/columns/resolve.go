package columns

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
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
	// FoldsHex says that a value for which [filter.IsHex] holds matches whatever its case.
	FoldsHex bool `json:"-"`
}

func (t Type) comparison() (c filter.Comparison) {
	if t.FoldsHex {
		c = filter.IgnoringCaseOfHex
	}
	switch t.Name {
	case "bpchar":
		return c | filter.IgnoringPadding
	case "citext":
		return filter.IgnoringCase
	case "numeric", "float4", "float8":
		return filter.IgnoringScale
	}
	return c
}

// Resolve finds the columns of a filter in some tables, and reads the values as their types.
// Lacks follows the name of a table that does not have one, as in "has no such column".
func Resolve(ctx context.Context, pool *pgxpool.Pool, tables []Table, typed filter.Filter, lacks string) (*Filter, error) {
	found := slices.SortedFunc(slices.Values(tables), func(a, b Table) int { return strings.Compare(a.Name, b.Name) })
	named, err := nameColumns(found, typed.Where(), lacks)
	if err != nil {
		return nil, err
	}
	f := &Filter{tables: make([]tableFilter, max(1, len(found)))}
	for _, w := range named {
		// Many tables may have the column, and few types.
		byType := map[Type]*filter.Where{}
		for i, table := range found {
			as := table.Columns[w.Path]
			if byType[as] == nil {
				if byType[as], err = readValues(ctx, pool, w, as); err != nil {
					return nil, err
				}
			}
			f.tables[i] = tableFilter{table.Name, append(f.tables[i].filter, byType[as])}
		}
		if len(found) == 0 {
			f.tables[0].filter = append(f.tables[0].filter, w)
		}
		canonical := f.tables[0].filter[len(f.Canonical)]
		for _, other := range byType {
			if !slices.Equal(other.Values, canonical.Canonical()) {
				canonical = w
				break
			}
		}
		f.Canonical = append(f.Canonical, canonical)
	}
	return f, nil
}

// Spellings takes a column's name as messages have it, and then as SQL would.
func Spellings(typed string) []string {
	return []string{typed, ParseName(typed, filter.LowerASCII).Table}
}

// nameColumns returns the filters under their columns' real names, in order.
func nameColumns(tables []Table, typed []*filter.Where, lacks string) (named []*filter.Where, err error) {
	for _, w := range typed {
		var lacking string
		spellings := slices.DeleteFunc(Spellings(w.Path), func(name string) bool {
			i := slices.IndexFunc(tables, func(table Table) bool { return table.Columns[name].ID == 0 })
			if i >= 0 && lacking == "" {
				lacking = tables[i].Name
			}
			return i >= 0
		})
		switch {
		case len(spellings) == 0:
			return nil, params.BadRequest(w.Name(), "%s %s; every table of the subscription needs it", lacking, lacks)
		case slices.ContainsFunc(named, func(earlier *filter.Where) bool { return earlier.Path == spellings[0] }):
			return nil, params.BadRequest(w.Name(), "the column is given under two spellings; put all its values in one list")
		}
		named = append(named, filter.InColumn(spellings[0], w.Values, filter.Exactly))
	}
	slices.SortFunc(named, func(a, b *filter.Where) int { return strings.Compare(a.Path, b.Path) })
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
func readValues(ctx context.Context, pool *pgxpool.Pool, w *filter.Where, as Type) (*filter.Where, error) {
	if !as.IsScalar {
		return nil, params.BadRequest(w.Name(), "a column of type %s cannot be filtered; add a generated column with the value that you need", as.Name)
	}
	if as.IsVerbatim && !slices.ContainsFunc(w.Values, func(value string) bool { return !filter.IsText(value) }) {
		return filter.InColumn(w.Path, w.Values, as.comparison()), nil
	}
	// Postgres would take 0xff for four characters.
	typed := append([]string{}, w.Values...)
	for i, value := range typed {
		if as.Name == "bytea" && strings.HasPrefix(filter.LowerASCII(value), "0x") {
			typed[i] = `\x` + value[len("0x"):]
		}
	}
	var spelled *string
	err := spellings.Fetch(ctx, pool, pgtx.Query{
		SQL: spellSQL, Arguments: []any{typed, int64(as.ID), as.Monetary, maxGrowth},
		Read: func(rows pgx.Rows) (err error) {
			spelled, err = pgx.CollectOneRow(rows, pgx.RowTo[*string])
			return err
		},
	})
	switch {
	case isRefusedValue(err):
		return nil, params.BadRequest(w.Name(), "a value is not of the column's type: %.300s", pgcode.Message(err))
	case err != nil:
		return nil, err
	case spelled == nil:
		return nil, params.BadRequest(w.Name(), "a value is far longer once it is written out, as a number with an exponent above %d is; give all its digits", maxGrowth)
	}
	var values []string
	for _, element := range gjson.Parse(*spelled).ForEach {
		value, _ := filter.Text(element)
		values = append(values, value)
	}
	return filter.InColumn(w.Path, values, as.comparison()), nil
}

// isRefusedValue also knows the codes with which some types' input functions refuse a value.
func isRefusedValue(err error) bool {
	const syntaxError, notSupported, overLimit = "42601", "0A000", "54"
	return pgcode.Is(err, pgcode.DataException, syntaxError, notSupported, overLimit)
}
