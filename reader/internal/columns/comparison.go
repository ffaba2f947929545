package columns

import (
	"strings"

	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// comparison says which differences between two values of a type do not count.
type comparison uint8

const (
	exactly         comparison = 0
	ignoringPadding comparison = 1 << iota
	ignoringCase
	ignoringScale
	ignoringCaseOfHex
)

func comparisonOf(as Type) (c comparison) {
	if as.FoldsHex {
		c = ignoringCaseOfHex
	}
	switch as.Name {
	case "bpchar":
		return c | ignoringPadding
	case "citext":
		return ignoringCase
	case "numeric", "float4", "float8":
		return ignoringScale
	}
	return c
}

// IsHex reports whether text is hexadecimal digits after 0x, or as many as an address has without it.
func IsHex(text string) bool {
	const addressDigits = 40
	if len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		text = text[2:]
	} else if len(text) != addressDigits {
		return false
	}
	return strings.Trim(text, "0123456789abcdefABCDEF") == ""
}

func (c comparison) normalise(value string) string {
	if c&ignoringPadding != 0 {
		value = strings.TrimRight(value, " ")
	}
	switch {
	case c == ignoringCase, c&ignoringCaseOfHex != 0 && IsHex(value):
		return LowerASCII(value)
	case c == ignoringScale && value == "-0":
		return "0"
	case c == ignoringScale && strings.Contains(value, ".") && !strings.Contains(value, "e"):
		return strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
	}
	return value
}

// coarse is the same for two values that are equal under any comparison, and for a few others.
func coarse(value string) string { return strings.Trim(LowerASCII(value), CoarseTrimmed) }

// CoarseTrimmed are the characters that a coarse value lacks at its ends. Its ASCII letters are in lower case.
const CoarseTrimmed = " 0.-"

// CoarseAll returns the coarse forms of some values, in order.
func CoarseAll(values []string) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = coarse(value)
	}
	return filter.Sorted(all)
}
