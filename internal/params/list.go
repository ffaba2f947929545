package params

import (
	"iter"
	"net/url"
	"strings"
	"unicode"
)

// MaxListValues bounds the values in all the lists of one request.
const MaxListValues = 100_000

// WherePrefix begins the names of filters on an event's own data, whose values may be any text.
const WherePrefix = "where."

// IsWhere reports whether a name is that of such a filter.
func IsWhere(name string) bool { return strings.HasPrefix(name, WherePrefix) }

// Lists are values that have been split, so that each text is one value, without quotes.
type Lists map[string][]string

// Lists splits those of some names that are given. A list may turn out to be empty.
func (v Values) Lists(names ...string) (Lists, error) {
	lists, room := make(Lists, len(names)), MaxListValues
	for _, name := range names {
		if !v.Has(name) {
			continue
		}
		list := []string{}
		for _, text := range v[name] {
			for value, err := range valuesOf(name, text) {
				if err != nil {
					return nil, err
				}
				if room--; room < 0 {
					return nil, BadRequest(shorten(name), "a subscription takes at most %d filter values", MaxListValues)
				}
				list = append(list, value)
			}
		}
		lists[name] = list
	}
	return lists, nil
}

// List splits one name. It returns nil if that is missing, and else at least one value.
func (v Values) List(name string) ([]string, error) {
	lists, err := v.Lists(name)
	if err == nil && v.Has(name) && len(lists[name]) == 0 {
		err = EmptyList(name)
	}
	return lists[name], err
}

// EmptyList refuses a list without values, which is more likely a mistake than a wish for nothing.
func EmptyList(name string) error {
	return BadRequest(name, "the list is empty; leave it out to match everything")
}

// Values spells the lists so that [Values.Lists] gives them back, with one value in each text.
func (l Lists) Values() Values {
	values := make(Values, len(l))
	for name, list := range l {
		values[name] = make([]string, len(list))
		for i, value := range list {
			values[name][i] = spellValue(name, value)
		}
	}
	return values
}

// String returns the lists as a query string.
func (l Lists) String() string { return url.Values(l.Values()).Encode() }

// valuesOf yields the values in one list of a filter, without the white space around them.
func valuesOf(name, list string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for more := true; more && list != ""; {
			var value string
			list = strings.TrimLeftFunc(list, unicode.IsSpace)
			isQuoted := IsWhere(name) && strings.HasPrefix(list, `"`)
			switch {
			case isQuoted:
				var isWhole bool
				if value, list, isWhole = cutQuoted(list); !isWhole {
					yield("", BadRequest(shorten(name), `a value that begins with a double quote must end with one; write "" for each within it`))
					return
				}
			case IsWhere(name):
				value, list, _ = strings.Cut(list, ",")
				value = strings.TrimSpace(value)
			default:
				value, list = cutName(list)
			}
			more = value == "" && !isQuoted || yield(value, nil)
		}
	}
}

// cutName splits at the first comma that is outside <> and double quotes.
func cutName(list string) (value, rest string) {
	depth, quoted := 0, false
	for i := range len(list) {
		switch char := list[i]; {
		case char == '"':
			quoted = !quoted
		case quoted:
		case char == '<':
			depth++
		case char == '>':
			depth--
		case char == ',' && depth <= 0:
			return strings.TrimSpace(list[:i]), list[i+1:]
		}
	}
	return strings.TrimSpace(list), ""
}

// cutQuoted takes a list that begins with a double quote, and reads its first value as CSV does.
func cutQuoted(list string) (value, rest string, isWhole bool) {
	for i := 1; i < len(list); i++ {
		switch {
		case list[i] != '"':
		case strings.HasPrefix(list[i+1:], `"`):
			i++
		default:
			stray, rest, _ := strings.Cut(list[i+1:], ",")
			return strings.ReplaceAll(list[1:i], `""`, `"`), rest, strings.TrimSpace(stray) == ""
		}
	}
	return "", "", false
}

// spellValue returns a list that has just the given value.
func spellValue(name, value string) string {
	if !IsWhere(name) || value != "" && value == strings.TrimSpace(value) && !strings.ContainsAny(value, `",`) {
		return value
	}
	return `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
}
