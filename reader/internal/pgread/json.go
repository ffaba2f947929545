package pgread

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxDepth is within what most clients' parsers take. One that refused a message
// would meet it again after every reconnect.
const maxDepth = 512

// CleanJSON makes stored JSON fit to embed in a message: valid UTF-8, on one
// line. What is not JSON, or nests too deep, becomes a JSON string, and ok is false.
func CleanJSON(stored []byte) (clean []byte, ok bool) {
	if !utf8.Valid(stored) {
		stored = bytes.ToValidUTF8(stored, []byte(string(utf8.RuneError)))
	}
	if nestsTooDeep(stored) || !gjson.ValidBytes(stored) {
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

func nestsTooDeep(text []byte) bool {
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch char := text[i]; {
		case char == '"':
			quoted = !quoted
		case quoted && char == '\\':
			i++
		case quoted:
		case char == '{' || char == '[':
			depth++
		case char == '}' || char == ']':
			depth--
		}
	}
	return depth > maxDepth
}
