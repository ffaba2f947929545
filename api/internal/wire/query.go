package wire

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/pgfeed/pgfeed/internal/params"
)

// Package url refuses a query string of over 10,000 parameters, and only the main
// package of a program can change that. So query strings are split here.
//
// maxParameters leaves room for the start, the token and the like.
const maxParameters = params.MaxListValues + 100

// FromQuery returns the subscription in a request's query string.
func FromQuery(r *http.Request) (params.Values, error) {
	request, count := params.Values{}, 0
	for parameter := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if parameter == "" {
			continue
		}
		count++
		if count > maxParameters {
			return nil, params.BadRequest("query string", "a subscription takes at most %d filter values", params.MaxListValues)
		}
		name, value, err := parseParameter(parameter)
		if err != nil {
			return nil, params.BadRequest("query string", "%v", err)
		}
		request[name] = append(request[name], value)
	}
	delete(request, "access_token")
	return request, nil
}

// QueryValue returns the first well-formed value of a name in a request's query
// string, or "". It keeps no other, so it is safe before a token has been checked.
func QueryValue(r *http.Request, wanted string) string {
	for parameter := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if name, value, err := parseParameter(parameter); err == nil && name == wanted {
			return value
		}
	}
	return ""
}

// A proxy may take a semicolon for a separator, and would then see other parameters.
var errSemicolon = errors.New("invalid semicolon separator in query")

func parseParameter(parameter string) (name, value string, err error) {
	if strings.Contains(parameter, ";") {
		return "", "", errSemicolon
	}
	name, value, _ = strings.Cut(parameter, "=")
	name, badName := url.QueryUnescape(name)
	value, badValue := url.QueryUnescape(value)
	return name, value, cmp.Or(badName, badValue)
}
