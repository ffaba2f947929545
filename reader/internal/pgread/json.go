package pgread

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// gjson is several times faster than encoding/json but recurses without a
// limit, so it sees only what is too short to nest dangerously deep.
const shallowLength = 64 << 10

// CleanJSON makes stored JSON fit to embed in a message: valid UTF-8, on one
// line. What is not JSON becomes a JSON string, and ok is false.
func CleanJSON(stored []byte) (clean []byte, ok bool) {
	if !utf8.Valid(stored) {
		stored = bytes.ToValidUTF8(stored, []byte(string(utf8.RuneError)))
	}
	valid := gjson.ValidBytes
	if len(stored) > shallowLength {
		valid = json.Valid
	}
	if !valid(stored) {
		quoted, _ := json.Marshal(string(stored)) // A string always marshals.
		return quoted, false
	}
	// In valid JSON a line break can only be white space.
	for _, lineBreak := range []string{"\n", "\r"} {
		if bytes.IndexByte(stored, lineBreak[0]) >= 0 {
			stored = bytes.ReplaceAll(stored, []byte(lineBreak), []byte(" "))
		}
	}
	return stored, true
}
