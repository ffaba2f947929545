package filter

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Comparison says which differences between two values of a column do not count.
type Comparison uint8

// Only IgnoringPadding and IgnoringCaseOfHex go together.
const (
	Exactly         Comparison = 0
	IgnoringPadding Comparison = 1 << iota
	// These three fold case as lower() does in most locales, in the locale C, and in Turkish.
	IgnoringCase
	IgnoringCaseOfASCII
	IgnoringTurkishCase
	IgnoringScale
	IgnoringCaseOfHex
	// Coarsely holds for two values that are equal under any other comparison, and for a few more.
	Coarsely
)

// Normalise spells alike the values that are equal.
func (c Comparison) Normalise(value string) string {
	if c&IgnoringPadding != 0 {
		value = strings.TrimRight(value, " ")
	}
	switch {
	case c == Coarsely:
		return strings.Trim(strings.ReplaceAll(strings.ToLower(value), "ı", "i"), " 0.-")
	case c == IgnoringCase:
		return strings.ToLower(value)
	case c == IgnoringTurkishCase:
		return strings.ToLowerSpecial(unicode.TurkishCase, value)
	case c == IgnoringCaseOfASCII, c&IgnoringCaseOfHex != 0 && IsHex(value):
		return LowerASCII(value)
	case c == IgnoringScale && value == "-0":
		return "0"
	case c == IgnoringScale && strings.Contains(value, ".") && !strings.Contains(value, "e"):
		return strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
	}
	return value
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

// LowerASCII folds a name as Postgres does in UTF-8.
func LowerASCII(identifier string) string {
	return strings.Map(func(char rune) rune {
		if char < utf8.RuneSelf {
			return unicode.ToLower(char)
		}
		return char
	}, identifier)
}
