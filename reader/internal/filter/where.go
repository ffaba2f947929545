package filter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	wherePrefix = "where."

	maxWhereNames      = 16
	maxWhereNameLength = 256
)

// AnyWhere stands among a source's fields for every name that begins with "where.".
var AnyWhere = &Field{Name: wherePrefix + "NAME"}

// Where is a filter on an event's own data. What its name means is for the source to say.
type Where struct {
	// Name is what follows "where.".
	Name string
	// Values are sorted.
	Values []string
}

// RequestName returns the filter's name in a request.
func (w Where) RequestName() string { return wherePrefix + w.Name }

// Has reports whether a value is one of the filter's.
func (w Where) Has(value string) bool {
	_, found := slices.BinarySearch(w.Values, value)
	return found
}

// Where returns the filters on an event's data, by name.
func (f Filter) Where() []Where { return f.where }

// With returns the request for a filter that has other values for one field, or other filters on the data.
func (f Filter) With(field *Field, values []string, where []Where) reader.Request {
	lists := map[string][]string{}
	for _, c := range f.conditions {
		lists[c.field.Name] = f.Values(c.field)
	}
	lists[field.Name] = values
	for _, w := range where {
		lists[w.RequestName()] = w.Values
	}
	return reader.NewSelection(lists).Request()
}

// namesIn returns the fields' names, with those of a request in place of [AnyWhere].
func (fields Fields) namesIn(request reader.Request) ([]string, error) {
	names := slices.DeleteFunc(fields.Names(), func(name string) bool { return name == AnyWhere.Name })
	if len(names) == len(fields) {
		return names, nil
	}
	room := maxWhereNames
	for _, name := range slices.Sorted(maps.Keys(request)) {
		path, isWhere := strings.CutPrefix(name, wherePrefix)
		if !isWhere {
			continue
		}
		if path == "" || len(path) > maxWhereNameLength || !isText(path) {
			return nil, reader.BadRequest(fmt.Sprintf("%.64q", name), "a name of up to %d bytes of text must follow the dot", maxWhereNameLength)
		}
		room--
		if room < 0 {
			return nil, reader.BadRequest(name, "a subscription takes at most %d names that begin with where", maxWhereNames)
		}
		names = append(names, name)
	}
	return names, nil
}

// detachWhere checks the values of the filters on data, and copies them so that a subscription does not hold on to its whole request.
func detachWhere(lists map[string][]string) error {
	for name, values := range lists {
		if !strings.HasPrefix(name, wherePrefix) {
			continue
		}
		for i, value := range values {
			if !isText(value) {
				return reader.BadRequest(name, "%.64q is not text in UTF-8", value)
			}
			values[i] = strings.Clone(value)
		}
	}
	return nil
}

func isText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// JoinKey returns the key in a [reader.Index] for one value of each of its names.
func JoinKey(values []string) string {
	// A key only has to find its events among fewer others, and a long value would be repeated in every combination.
	const longestValue = 80
	key := make([]byte, 0, 128)
	for _, value := range values {
		if len(value) > longestValue {
			key = binary.BigEndian.AppendUint64(key, maphash.String(keySeed, value))
		} else {
			key = append(key, value...)
		}
		key = append(key, 0)
	}
	return string(key)
}

var keySeed = maphash.MakeSeed()

// Combine returns a key for every combination of some of the lists' values, and the names of
// those lists. Nothing says which list tells subscribers apart, so it takes as many as is cheap.
func Combine(lists []Where) (names []string, keys map[string]struct{}) {
	const cheap = 1024
	most := cheap
	for _, list := range lists {
		most = max(most, len(list.Values))
	}
	combined := []string{""}
	for _, list := range lists {
		if len(combined)*len(list.Values) > most {
			continue
		}
		longer := make([]string, 0, len(combined)*len(list.Values))
		for _, value := range list.Values {
			part := JoinKey([]string{value})
			for _, before := range combined {
				longer = append(longer, before+part)
			}
		}
		combined, names = longer, append(names, list.Name)
	}
	keys = make(keySet, len(combined))
	for _, key := range combined {
		keys[key] = struct{}{}
	}
	return names, keys
}

// Text returns what a filter's values are compared with. Null, an object and an array match nothing.
func Text(value gjson.Result) (text string, isScalar bool) {
	switch value.Type {
	case gjson.String:
		return value.Str, true
	case gjson.Number, gjson.True, gjson.False:
		return value.Raw, true
	}
	return "", false
}

// Renamed makes a complaint about a filter on data one about another name that takes the same paths.
func Renamed(err error, name string) error {
	if coded, ok := errors.AsType[*reader.Error](err); ok && coded.Code == reader.CodeBadRequest && strings.HasPrefix(coded.Message, wherePrefix) {
		return reader.BadRequest(name, "%s", strings.TrimPrefix(coded.Message, wherePrefix))
	}
	return err
}

// IsPath reports whether a name is a path into JSON, with dots between its parts.
func IsPath(name string) bool {
	return !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return part == "" || strings.ContainsAny(part, " [],") })
}

// JSONPath leaves gjson none of its own syntax but the dots.
func JSONPath(name string) string {
	parts := strings.Split(name, ".")
	for i, part := range parts {
		parts[i] = gjson.Escape(part)
	}
	return strings.Join(parts, ".")
}
