// Package params reads the names and values of a request, a grant or a command as people type them. It
// forgives what stands around a value, and returns a [*reader.Error] that names the field for the rest.
package params

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

// maxNumber is the largest integer that every JSON client reads exactly.
const maxNumber = 1<<53 - 1

// Values are shaped like a query string: each text may be a list with commas.
type Values map[string][]string

// Has reports whether a name is given, with or without a value.
func (v Values) Has(name string) bool {
	_, isGiven := v[name]
	return isGiven
}

// Text returns the one value of a name, or "" if it has none.
func (v Values) Text(name string) (string, error) {
	var found string
	for _, text := range v[name] {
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
func (v Values) Bool(name string) (bool, error) {
	text, err := v.Text(name)
	if err != nil || !v.Has(name) {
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
func (v Values) Number(name string) (number int64, given bool, err error) {
	text, err := v.Text(name)
	if err != nil || !v.Has(name) {
		return 0, false, err
	}
	number, err = strconv.ParseInt(text, 10, 64)
	if err != nil || number < 0 || number > maxNumber {
		return 0, false, BadRequest(name, "%q is not a whole number from 0 to %d, in digits alone", shorten(text), maxNumber)
	}
	return number, true, nil
}

// BadRequest returns an error that names the field at fault.
func BadRequest(field, format string, args ...any) *reader.Error {
	return refusal(reader.CodeBadRequest, field, field, fmt.Sprintf(format, args...))
}

// BadName is [BadRequest] for a field whose name may be any text.
func BadName(name, format string, args ...any) *reader.Error {
	return refusal(reader.CodeBadRequest, shorten(name), strconv.Quote(shorten(name)), fmt.Sprintf(format, args...))
}

// Forbidden returns the refusal of a field that asks for more than a grant allows.
func Forbidden(field, format string, args ...any) *reader.Error {
	return refusal(reader.CodeForbidden, field, field, fmt.Sprintf(format, args...))
}

func refusal(code reader.Code, field, shown, reason string) *reader.Error {
	return &reader.Error{Code: code, Field: field, Reason: reason, Message: shown + ": " + reason}
}

// shorten keeps a client's text from filling an error message.
func shorten(text string) string {
	const most = 64
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
