package filter

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// Order is how the values of a column are sorted, as Postgres spells them in JSON.
type Order uint8

const (
	// Unordered is the order of a test that is not bound. It holds for no value.
	Unordered Order = iota
	// Decimals are integers and numerics, which have no exponent.
	Decimals
	// Floats have 64 bits.
	Floats
	// Reals are floats of 32 bits. The test's own value has 64.
	Reals
	// Dates may have a time of day, and then are all in one zone.
	Dates
	// TimesOfDay have no date and no zone.
	TimesOfDay
)

func (o Order) compare(value, limit string) (order int, isOrdered bool) {
	switch o {
	case Decimals:
		return compareDecimals(value, limit), true
	case Floats, Reals:
		return compareFloats(value, limit, o == Reals)
	case Dates:
		aYear, aRest := splitDate(value)
		bYear, bRest := splitDate(limit)
		return cmp.Or(cmp.Compare(aYear, bYear), strings.Compare(aRest, bRest)), true
	case TimesOfDay:
		return strings.Compare(value, limit), true
	}
	return 0, false
}

// rankOf sorts the kinds of a numeric as Postgres does.
func rankOf(decimal string) int {
	switch {
	case decimal == "-Infinity":
		return -2
	case decimal == "Infinity":
		return 2
	case decimal == "NaN":
		return 3
	case strings.HasPrefix(decimal, "-"):
		return -1
	}
	return 1
}

// compareDecimals takes numbers without zeros at the end of their fractions.
func compareDecimals(a, b string) int {
	rank := rankOf(a)
	if other := rankOf(b); rank != other {
		return cmp.Compare(rank, other)
	}
	aWhole, _, _ := strings.Cut(a, ".")
	bWhole, _, _ := strings.Cut(b, ".")
	return cmp.Compare(rank, 0) * cmp.Or(cmp.Compare(len(aWhole), len(bWhole)), strings.Compare(a, b))
}

func compareFloats(value, limit string, isReal bool) (order int, isOrdered bool) {
	bits := 64
	if isReal {
		bits = 32
	}
	a, badValue := strconv.ParseFloat(value, bits)
	b, badLimit := strconv.ParseFloat(limit, 64)
	// NaN comes last in Postgres, and first in Go.
	return cmp.Compare(-b, -a), badValue == nil && badLimit == nil
}

// splitDate returns the year, and the rest as text that sorts in time.
func splitDate(date string) (year int, rest string) {
	switch date {
	case "infinity":
		return math.MaxInt, ""
	case "-infinity":
		return math.MinInt, ""
	}
	date, isBC := strings.CutSuffix(date, " BC")
	digits, rest, _ := strings.Cut(strings.TrimSuffix(date, "+00:00"), "-")
	if year, _ = strconv.Atoi(digits); isBC {
		year = -year
	}
	return year, rest
}
