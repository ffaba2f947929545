package segment

import (
	"fmt"
	"unicode/utf8"
)

// Encoding is a database's, as in "UTF8". Postgres fails a whole statement
// over one value that it cannot convert, so keys and rows are read as bytes.
type Encoding string

// Stored returns SQL for a column's bytes as they are stored.
func (e Encoding) Stored(column string) string {
	if e == "UTF8" {
		return column
	}
	return "convert_to(" + column + "::text, getdatabaseencoding())"
}

// Value returns SQL for a column in UTF-8, as far as it is known what its bytes mean.
func (e Encoding) Value(column string) string { return e.inUTF8(column, false) }

// Key is [Encoding.Value] that keeps two keys distinct. Its result is for [AppendKey].
func (e Encoding) Key(column string) string { return e.inUTF8(column, true) }

func (e Encoding) inUTF8(column string, isKey bool) string {
	if e == "UTF8" || e == "SQL_ASCII" {
		return e.Stored(column)
	}
	return fmt.Sprintf("pgfeed.to_utf8(%s::text, %t)", column, isKey)
}

// AppendKey adds a key as Postgres made it, of strings, in the form of [Entry.Key].
// Each byte that is not UTF-8 becomes \xNN. With U+FFFD in their place, two keys could look alike.
func AppendKey(to, key []byte) []byte {
	for i, inString := 0, false; i < len(key); {
		char, length := rune(key[i]), 1
		if char >= utf8.RuneSelf {
			char, length = utf8.DecodeRune(key[i:])
		}
		switch char {
		case '"':
			inString = !inString
		case '\\':
			length = min(2, len(key)-i)
		}
		if char == utf8.RuneError && length == 1 {
			to = fmt.Appendf(to, `\\x%02x`, key[i])
		} else if inString || char != ' ' {
			to = append(to, key[i:i+length]...)
		}
		i += length
	}
	return to
}
