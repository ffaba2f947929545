package params

import (
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// MaxListValues bounds the values in all the lists of one request.
const MaxListValues = 100_000

// WherePrefix begins the names of filters on an event's own data, whose values may be any text.
const WherePrefix = "where."

// NameCondition is the name of a condition in SQL. Each of its texts is one value, and is never split.
const NameCondition = "where"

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
		if name == NameCondition {
			lists[name] = append(list, v[name]...)
			continue
		}
		for _, text := range v[name] {
			for value, err := range valuesOf(name, text, false) {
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

// NullValue refuses a null among the values of where. The advice keeps the case in which it was typed.
func NullValue(name, typed string) error {
	return BadRequest(shorten(name), "NULL matches nothing, so null cannot be a value; for the text, write %q in double quotes", typed)
}

func isNull(value string) bool { return strings.EqualFold(value, "null") }

// Values spells the lists so that [Values.Lists] gives them back, with one value in each text.
func (l Lists) Values() Values { return l.spell(false) }

// Stored is [Lists.Values] with the text null left bare. Queues and cursors hold digests of this spelling, so it must not change.
func (l Lists) Stored() Values { return l.spell(true) }

func (l Lists) spell(isStored bool) Values {
	values := make(Values, len(l))
	for name, list := range l {
		values[name] = make([]string, len(list))
		for i, value := range list {
			values[name][i] = spellValue(name, value, isStored)
		}
	}
	return values
}

// FromStored spells stored values as a request does. Those that an earlier release has stored may have several in a text.
func FromStored(stored Values) Values {
	values := maps.Clone(stored)
	for name, texts := range stored {
		if !IsWhere(name) {
			continue
		}
		values[name] = slices.Clone(texts)
		for i, text := range texts {
			if strings.Contains(strings.ToLower(text), "null") {
				values[name][i] = quoteNulls(name, text)
			}
		}
	}
	return values
}

// quoteNulls leaves a list that it cannot read to be refused by whoever parses it.
func quoteNulls(name, list string) string {
	var spelled []string
	for value, err := range valuesOf(name, list, true) {
		if err != nil {
			return list
		}
		spelled = append(spelled, spellValue(name, value, false))
	}
	return strings.Join(spelled, ",")
}

// String returns the lists as a query string.
func (l Lists) String() string { return url.Values(l.Values()).Encode() }

// valuesOf yields the values in one list of a filter, without the white space around them.
func valuesOf(name, list string, isStored bool) iter.Seq2[string, error] {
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
				if value = strings.TrimSpace(value); isNull(value) && !isStored {
					yield("", NullValue(name, value))
					return
				}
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
func spellValue(name, value string, isStored bool) string {
	if !IsWhere(name) || value != "" && value == strings.TrimSpace(value) && !strings.ContainsAny(value, `",`) && (isStored || !isNull(value)) {
		return value
	}
	return `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
}
