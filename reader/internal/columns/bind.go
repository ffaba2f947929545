package columns

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

// Bind returns a test for a column of a type, or refuses one whose answer might not be Postgres's.
// Unless isStrict, a value that is not of the type only matches nothing, as suits a type that the column had earlier.
func (s *Speller) Bind(ctx context.Context, t *filter.Test, as Type, isStrict bool) (*filter.Test, error) {
	if t.Op == filter.Shown {
		return t, nil
	}
	if t.InCondition {
		if reason := refusalOf(t, as); reason != "" {
			return nil, params.BadRequest(t.List.Name(), "%s", reason)
		}
	}
	switch t.Op {
	case filter.IsNull:
		return t, nil
	case filter.HasElement:
		as = as.as(as.Element)
	}
	read := s.ReadSome
	switch {
	case isStrict || t.Op.Orders():
		read = s.Read
	// An earlier shape's labels may be gone.
	case as.Category == enums:
		return t, nil
	}
	if t.Bare == filter.Number {
		return bindNumbers(ctx, read, t, as)
	}
	list, err := read(ctx, t.List, as)
	if err != nil {
		return nil, err
	}
	if t.Op.Orders() && as.order() == filter.Reals && len(list.Values) == 1 {
		rounded, _ := strconv.ParseFloat(list.Values[0], 32) // Postgres has spelled it.
		list = filter.InColumn(list.Path, []string{strconv.FormatFloat(rounded, 'g', -1, 64)}, list.Comparison)
	}
	return t.With(list).Ordered(as.order()), nil
}

var relativeTime = regexp.MustCompile(`(?i)now|today|tomorrow|yesterday`)

// refusalOf returns "" for a test of a condition that suits a type.
func refusalOf(t *filter.Test, as Type) string {
	base := as.Base
	switch {
	case t.Op == filter.IsNull && (base.isBuiltIn("json", "jsonb") || base.Category == composites):
		return "NULL cannot be told from a null within a value of type " + base.SQL + "; add a generated column that says which it is"
	case t.Op == filter.IsNull:
		return ""
	case t.Op == filter.HasElement && base.Category != arrays:
		return "ANY needs an array, and its type is " + base.SQL
	case t.Op == filter.HasElement:
		base = as.Element
	case base.Category == arrays:
		return "it is an array; test one element, as in 'x' = ANY(" + filter.QuoteName(t.List.Path) + ")"
	}
	switch order := base.order(); {
	case !base.hasKnownEquality():
		return "only Postgres can compare values of type " + base.SQL + "; add a generated column with the value that you need"
	case t.Op.Orders() && order == filter.Unordered:
		return "only numbers and times can be ordered, and its type is " + base.SQL
	case t.Bare == filter.Boolean && !base.isBuiltIn("bool"):
		return "it is no boolean but " + base.SQL + "; compare it with a value, in single quotes"
	case t.Bare == filter.Number && (order == filter.Unordered || order >= filter.Dates):
		return "its type is " + base.SQL + ", so put the value in single quotes"
	case (order >= filter.Dates || base.Name == "timetz") && slices.ContainsFunc(t.List.Values, relativeTime.MatchString):
		return "a stream does not follow the clock, so give the time itself"
	}
	return ""
}

type valueReader func(context.Context, *filter.Where, Type) (*filter.Where, error)

// bindNumbers reads numbers without quotes as SQL does, which widens the column and does not round them.
// The result is still [filter.Number] only if its value may not be of the column's type.
func bindNumbers(ctx context.Context, read valueReader, t *filter.Test, as Type) (*filter.Test, error) {
	wide := as.as(numeric)
	switch {
	case as.order() == filter.Floats, as.order() == filter.Reals && t.Op.Orders():
		wide = as.as(float8)
	case as.order() == filter.Reals:
		// Postgres widens the column for one value, and rounds the values of a longer list.
		if wide = as; slices.ContainsFunc(t.List.Values, isRoundedAsReal) {
			return nil, params.BadRequest(t.List.Name(), "a real cannot hold the number exactly; put every value in single quotes to have it rounded")
		}
	}
	list, err := read(ctx, t.List, wide)
	if err != nil {
		return nil, err
	}
	bound := *t
	bound.List, bound.Order, bound.Bare = list, as.order(), filter.Quoted
	switch isForeign := func(value string) bool { return integerBits[as.Name] != 0 && !as.spellsAsTyped(value) }; {
	case !t.Op.Orders():
		bound.List = filter.InColumn(list.Path, slices.DeleteFunc(slices.Clone(list.Values), isForeign), as.comparison())
	case as.order() == filter.Reals || slices.ContainsFunc(list.Values, isForeign):
		bound.Bare = filter.Number
	}
	return &bound, nil
}

func isRoundedAsReal(number string) bool {
	exact, _ := strconv.ParseFloat(number, 64)
	return float64(float32(exact)) != exact
}
