package wal

import (
	"bytes"
	"strings"
)

// This file spells a value as to_json does, given the text that its type prints. The forms are those of pgfeed.json_form.

// appendValue takes nil for NULL.
func appendValue(to []byte, form string, text []byte) []byte {
	switch {
	case text == nil:
		return append(to, "null"...)
	case form == "number" && isFinite(text), form == "json":
		return append(to, text...)
	case form == "bool" && string(text) == "t":
		return append(to, "true"...)
	case form == "bool":
		return append(to, "false"...)
	case form == "timestamp", form == "timestamptz":
		return appendTimestamp(to, text, form == "timestamptz")
	case strings.HasPrefix(form, "["):
		return appendArray(to, form[1], form[2:], text)
	}
	return appendString(to, text)
}

// isFinite tells digits from NaN and Infinity.
func isFinite(number []byte) bool { return len(number) > 0 && number[len(number)-1] <= '9' }

// appendTimestamp turns "0044-03-15 12:00:00+00 BC" into "0044-03-15T12:00:00+00:00 BC". The session's zone is UTC.
func appendTimestamp(to, text []byte, hasZone bool) []byte {
	date, rest, hasTime := bytes.Cut(text, []byte(" "))
	if !hasTime {
		return appendString(to, text)
	}
	clock, isBC := bytes.CutSuffix(rest, []byte(" BC"))
	to = append(append(append(append(to, '"'), date...), 'T'), clock...)
	if hasZone {
		to = append(to, ":00"...)
	}
	if isBC {
		to = append(to, " BC"...)
	}
	return append(to, '"')
}

// appendArray takes any number of dimensions, and drops bounds such as [0:1]=.
func appendArray(to []byte, delimiter byte, form string, text []byte) []byte {
	element := []byte{}
	for i := max(bytes.IndexByte(text, '{'), 0); i < len(text); i++ {
		switch text[i] {
		case '{':
			to = append(to, '[')
		case '}':
			to = append(to, ']')
		case delimiter:
			to = append(to, ',')
		case '"':
			for element, i = element[:0], i+1; i < len(text)-1 && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
				element = append(element, text[i])
			}
			to = appendValue(to, form, element)
		default:
			start := i
			for i+1 < len(text) && text[i+1] != delimiter && text[i+1] != '}' {
				i++
			}
			if bare := text[start : i+1]; string(bare) == "NULL" {
				to = append(to, "null"...)
			} else {
				to = appendValue(to, form, bare)
			}
		}
	}
	return to
}

// appendString escapes only what Postgres does, and leaves other bytes as they are, in whatever encoding.
func appendString(to, text []byte) []byte {
	const hex = "0123456789abcdef"
	to = append(to, '"')
	plain := 0
	for i, char := range text {
		if char >= ' ' && char != '"' && char != '\\' {
			continue
		}
		to, plain = append(append(to, text[plain:i]...), '\\'), i+1
		if short := strings.IndexByte("\"\\\b\f\n\r\t", char); short >= 0 {
			to = append(to, `"\bfnrt`[short])
		} else {
			to = append(to, 'u', '0', '0', hex[char>>4], hex[char&15])
		}
	}
	return append(append(to, text[plain:]...), '"')
}
