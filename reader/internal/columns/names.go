package columns

import (
	"regexp"
	"strings"
)

// Name is that of a table or a column, without quotes. Schema is empty unless it was given.
type Name struct{ Schema, Table string }

const identifier = `("(?:[^"]|"")+"|[^\s."]+)`

var namePattern = regexp.MustCompile(`^(?:` + identifier + `\s*\.\s*)?` + identifier + `$`)

// ParseName reads a name as SQL does. What is not a name gives the zero value.
func ParseName(typed string, fold func(string) string) Name {
	parts := namePattern.FindStringSubmatch(typed)
	if parts == nil {
		return Name{}
	}
	unquote := func(identifier string) string {
		if strings.HasPrefix(identifier, `"`) {
			return strings.ReplaceAll(identifier[1:len(identifier)-1], `""`, `"`)
		}
		return fold(identifier)
	}
	return Name{Schema: unquote(parts[1]), Table: unquote(parts[2])}
}
