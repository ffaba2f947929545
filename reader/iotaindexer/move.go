package iotaindexer

import (
	"encoding/hex"
	"regexp"
	"strings"
)

// These functions spell what people type as the indexer stores it.

const addressDigits = 64

var (
	addressPattern    = regexp.MustCompile(`^0[xX][0-9a-fA-F]{1,64}$`)
	identifierPattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	primitivePattern  = regexp.MustCompile(`^(bool|address|signer|u8|u16|u32|u64|u128|u256)$`)
)

func formatAddress(raw []byte) string { return string(hex.AppendEncode([]byte("0x"), raw)) }

// rawAddresses takes results of parseAddress.
func rawAddresses(parsed []string) [][]byte {
	raw := make([][]byte, len(parsed))
	for i, address := range parsed {
		raw[i], _ = hex.DecodeString(address[2:])
	}
	return raw
}

func parseAddress(typed string) (address string, ok bool) {
	typed = strings.TrimSpace(typed)
	if !addressPattern.MatchString(typed) {
		return "", false
	}
	digits := strings.ToLower(typed[2:])
	return "0x" + strings.Repeat("0", addressDigits-len(digits)) + digits, true
}

// parsePath reads a package and up to mostNames names, with "::" between them.
func parsePath(typed string, mostNames int) (path string, ok bool) {
	parts := strings.SplitN(typed, "::", mostNames+1)
	parts[0], ok = parseAddress(parts[0])
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.TrimSpace(parts[i])
		ok = ok && identifierPattern.MatchString(parts[i])
	}
	return strings.Join(parts, "::"), ok
}

func parseFunction(typed string) (string, bool) { return parsePath(typed, 2) }

func parseModule(typed string) (string, bool) { return parsePath(typed, 1) }

// parseEventType reads a package, a module, a struct, or a struct with its type arguments.
func parseEventType(typed string) (string, bool) {
	if !strings.Contains(typed, "<") {
		return parsePath(typed, 2)
	}
	var spelled strings.Builder
	rest, ok := parseType(&spelled, typed, 0)
	return spelled.String(), ok && rest == "" && strings.HasPrefix(spelled.String(), "0x")
}

// Move allows far less nesting than this.
const maxTypeDepth = 64

// parseType spells the type that text begins with, and returns what follows it.
func parseType(spelled *strings.Builder, text string, depth int) (rest string, ok bool) {
	end := strings.IndexAny(text, "<,>")
	if end < 0 || depth > maxTypeDepth {
		return "", false
	}
	name, rest := strings.TrimSpace(text[:end]), text[end:]
	if primitivePattern.MatchString(name) {
		spelled.WriteString(name)
		return rest, true
	}
	if name != "vector" {
		name, ok = parsePath(name, 2)
		if !ok || strings.Count(name, "::") != 2 {
			return "", false
		}
	}
	spelled.WriteString(name)
	if rest[0] != '<' {
		return rest, name != "vector"
	}
	for separator := "<"; strings.HasPrefix(rest, separator); separator = "," {
		spelled.WriteString(separator)
		rest, ok = parseType(spelled, rest[1:], depth+1)
		if !ok {
			return "", false
		}
	}
	spelled.WriteByte('>')
	rest, ok = strings.CutPrefix(rest, ">")
	return strings.TrimSpace(rest), ok
}
