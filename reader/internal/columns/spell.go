package columns

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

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

// Speller has Postgres read a filter's values as a type, and spell them as rows do.
// It remembers short lists, so it must not outlast a change to a type. It is safe for concurrent use.
type Speller struct {
	Pool *pgxpool.Pool

	spelled *lru.Cache[spelling, *filter.Where]
}

type spelling struct {
	as             Type
	column, values string
}

// NewSpeller returns one that remembers nothing yet.
func NewSpeller(pool *pgxpool.Pool) *Speller {
	spelled, _ := lru.New[spelling, *filter.Where](4096) // The size is positive.
	return &Speller{Pool: pool, spelled: spelled}
}

// Read returns the node for a column of a type. A value that is not of that type is an error.
func (s *Speller) Read(ctx context.Context, w *filter.Where, as Type) (*filter.Where, error) {
	switch {
	case !as.IsScalar:
		return nil, params.BadRequest(w.Name(), "a column of type %s cannot be filtered; add a generated column with the value that you need", as.Name)
	case as.IsLoose && len(w.Values) > 0:
		return nil, params.BadRequest(w.Name(), "the column's collation is not deterministic, so only Postgres can compare its values; "+
			`add a generated column such as lower(%s) with COLLATE "C", or use citext`, w.Path)
	case !slices.ContainsFunc(w.Values, func(value string) bool { return !as.spellsAsTyped(value) }) && as.Name != "citext":
		return w.As(as.comparison()), nil
	}
	if node, isKnown := s.spelled.Get(spelling{as, w.Path, strings.Join(w.Values, "\x00")}); isKnown {
		return node, nil
	}
	read := s.spell
	if as.Name == "citext" {
		read = s.fold
	}
	node, err := read(ctx, w, as)
	if err == nil {
		// A grant's filter is read again once it has been made canonical.
		s.remember(node, as, w.Values, node.Values)
	}
	return node, err
}

func (s *Speller) remember(node *filter.Where, as Type, lists ...[]string) {
	const longest = 1024
	for _, values := range lists {
		if text := strings.Join(values, "\x00"); len(text) <= longest && len(node.Values) <= longest {
			s.spelled.Add(spelling{as, node.Path, text}, node)
		}
	}
}

var integerBits = map[string]int{"int2": 16, "int4": 32, "int8": 64}

// spellsAsTyped spares the usual values a query.
func (t Type) spellsAsTyped(value string) bool {
	if bits := integerBits[t.Name]; bits != 0 {
		number, err := strconv.ParseInt(value, 10, bits)
		return err == nil && strconv.FormatInt(number, 10) == value
	}
	if pattern := usualValues[t.Name]; pattern != nil && t.isBuiltIn(t.Name) {
		return pattern.MatchString(value)
	}
	return t.IsVerbatim && filter.IsText(value)
}

var usualValues = map[string]*regexp.Regexp{
	"bool":    regexp.MustCompile(`^(?:true|false)$`),
	"uuid":    regexp.MustCompile(`^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$`),
	"numeric": regexp.MustCompile(`^(?:0|-?[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?$`),
}

// ReadSome is [Speller.Read] that leaves out the values which are not of the type, unless they are too many to find.
func (s *Speller) ReadSome(ctx context.Context, w *filter.Where, as Type) (*filter.Where, error) {
	const mostQueries = 256
	var values []string
	comparison := as.comparison()
	for parts, queries := [][]string{w.Values}, 0; len(parts) > 0; queries++ {
		part := parts[0]
		node, err := s.Read(ctx, filter.InColumn(w.Path, part, filter.Exactly), as)
		switch parts = parts[1:]; {
		case err == nil:
			values, comparison = append(values, node.Values...), node.Comparison
		case !errors.Is(err, errNotOfType) || queries >= mostQueries:
			return nil, err
		case len(part) > 1:
			parts = append(parts, part[:len(part)/2], part[len(part)/2:])
		}
	}
	return filter.InColumn(w.Path, values, comparison), nil
}

var errNotOfType = errors.New("a value is not of the type")

// notOfType is a bad request that [Speller.ReadSome] can tell from others.
type notOfType struct{ error }

func (e notOfType) Unwrap() []error { return []error{e.error, errNotOfType} }

// Whether citext folds more than ASCII depends on the database's locale, which the last probe shows.
const lowerSQL = `
	SELECT ARRAY(SELECT lower(probe) FROM unnest($1::text[]) probe),
	       CASE getdatabaseencoding() WHEN 'UTF8' THEN lower(convert_from(decode('c389', 'hex'), getdatabaseencoding()) COLLATE "default") ELSE '' END`

// fold finds the way of folding case that agrees with the database's on the values and their capitals.
func (s *Speller) fold(ctx context.Context, w *filter.Where, _ Type) (*filter.Where, error) {
	probes := append([]string{"I"}, w.Values...)
	for _, value := range w.Values {
		probes = append(probes, strings.ToUpper(value))
	}
	var (
		lowered []string
		accent  string
	)
	err := spellings.Fetch(ctx, s.Pool, pgtx.Query{SQL: lowerSQL, Arguments: []any{probes}, Read: func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&lowered, &accent}, func() error { return nil })
		return err
	}})
	if isRefusedValue(err) {
		return nil, notOfType{params.BadRequest(w.Name(), "a value is not of the column's type: %.300s", pgcode.Message(err))}
	} else if err != nil {
		return nil, err
	}
	if accent != "" {
		probes, lowered = append(probes, "É"), append(lowered, accent)
	}
	for _, c := range []filter.Comparison{filter.IgnoringCase, filter.IgnoringCaseOfASCII, filter.IgnoringTurkishCase} {
		if slices.EqualFunc(probes, lowered, func(probe, lower string) bool { return c.Normalise(probe) == lower }) {
			return filter.InColumn(w.Path, w.Values, c), nil
		}
	}
	return nil, params.BadRequest(w.Name(), "the database folds the case of a value in a way that only Postgres can follow; add a generated column with lower(%s)", w.Path)
}

func (s *Speller) spell(ctx context.Context, w *filter.Where, as Type) (*filter.Where, error) {
	// Postgres would take 0xff for four characters.
	typed := append([]string{}, w.Values...)
	for i, value := range typed {
		if as.Name == "bytea" && strings.HasPrefix(filter.LowerASCII(value), "0x") {
			typed[i] = `\x` + value[len("0x"):]
		}
	}
	var spelled *string
	err := spellings.Fetch(ctx, s.Pool, pgtx.Query{
		SQL: spellSQL, Arguments: []any{typed, int64(as.ID), as.Monetary, maxGrowth},
		Read: func(rows pgx.Rows) (err error) {
			spelled, err = pgx.CollectOneRow(rows, pgx.RowTo[*string])
			return err
		},
	})
	switch {
	case isRefusedValue(err):
		return nil, notOfType{params.BadRequest(w.Name(), "a value is not of the column's type: %.300s", pgcode.Message(err))}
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
