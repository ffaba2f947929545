package reader

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxFilterValues bounds the values in all the lists of one request.
const maxFilterValues = 100_000

// Request is a subscription under the protocol's names, shaped like a query
// string: {"accounts": {"alice,bob"}, "start_block": {"1004"}}.
//
// Its methods serve sources. They forgive what people type around a value, and
// return an [*Error] that names the field for the rest.
type Request map[string][]string

// Check refuses any name but the given ones, "cursor" and "from". "where.NAME" stands for all that begin with "where.".
func (r Request) Check(names ...string) error {
	names = append(slices.Clone(names), "cursor", "from")
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !slices.Contains(names, name) && (!isWhere(name) || !slices.Contains(names, wherePrefix+"NAME")) {
			// Package queue knows this error by its first words.
			return BadRequest(strconv.Quote(shorten(name)), "unknown name; this source takes %s", strings.Join(names, ", "))
		}
	}
	return nil
}

// Lists returns the values of each named filter: nil for one that is missing,
// and else at least one. Those of a name that begins with "where." have lost their quotes.
func (r Request) Lists(names ...string) (map[string][]string, error) {
	lists := make(map[string][]string, len(names))
	room := maxFilterValues
	for _, name := range names {
		texts, given := r[name]
		if !given {
			continue
		}
		var values []string
		for _, text := range texts {
			for value, err := range valuesOf(name, text) {
				if err != nil {
					return nil, err
				}
				room--
				if room < 0 {
					return nil, BadRequest(name, "a subscription takes at most %d filter values", maxFilterValues)
				}
				values = append(values, value)
			}
		}
		if len(values) == 0 {
			return nil, BadRequest(name, "the list is empty; leave it out to match everything")
		}
		lists[name] = values
	}
	return lists, nil
}

// Text returns the one value of a name, or "" if it has none.
func (r Request) Text(name string) (string, error) {
	var found string
	for _, text := range r[name] {
		text = strings.TrimSpace(text)
		if found != "" && text != "" && text != found {
			return "", BadRequest(name, "given twice, as %q and %q", shorten(found), shorten(text))
		}
		if text != "" {
			found = text
		}
	}
	return found, nil
}

// Bool returns a switch, which is off if it is missing.
func (r Request) Bool(name string) (bool, error) {
	text, err := r.Text(name)
	if _, given := r[name]; err != nil || !given {
		return false, err
	}
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, BadRequest(name, "%q is neither true nor false", shorten(text))
}

// Number returns a whole number that is not negative, and whether it was given.
func (r Request) Number(name string) (number int64, given bool, err error) {
	text, err := r.Text(name)
	if _, given := r[name]; err != nil || !given {
		return 0, false, err
	}
	number, err = strconv.ParseInt(text, 10, 64)
	if err != nil || number < 0 || number > maxPosition {
		return 0, false, BadRequest(name, "%q is not a whole number from 0 to %d, in digits alone", shorten(text), maxPosition)
	}
	return number, true, nil
}

// Start returns which of "from" and the other names of a start is given, or "".
func (r Request) Start(names ...string) (start string, err error) {
	for _, name := range append([]string{"from"}, names...) {
		// An empty "from" counts as none, as an empty cursor does.
		if texts, given := r[name]; !given || name == "from" && strings.TrimSpace(strings.Join(texts, "")) == "" {
			continue
		}
		if start != "" {
			return "", BadRequest(name, "it contradicts %s; give one of the two", start)
		}
		start = name
	}
	return start, nil
}

// From returns the value of "from", which must be one of choices, or "".
func (r Request) From(choices ...string) (string, error) {
	text, err := r.Text("from")
	from := strings.ToLower(text)
	if err == nil && from != "" && !slices.Contains(choices, from) {
		return "", BadRequest("from", "%q is not one of %s", shorten(text), strings.Join(choices, ", "))
	}
	return from, err
}

// Cursor returns the request's cursor, which must be of the given kind of
// source, without its seal, or nil. An empty one counts as none, for a client's first run.
func (r Request) Cursor(source byte) (*Cursor, error) {
	text, err := r.Text("cursor")
	if err != nil || text == "" {
		return nil, err
	}
	cursor, err := ParseCursor(text)
	if err != nil {
		return nil, err
	}
	if cursor.Source != source {
		return nil, BadRequest("cursor", "it comes from another kind of source")
	}
	cursor.Seal = ""
	return &cursor, nil
}

// shorten keeps a client's text from filling an error message.
func shorten(text string) string {
	const most = 64
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
