// Package wire has the forms that all protocols share: subscriptions as query
// strings and as JSON, and errors as JSON and as HTTP answers.
package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/intake"
	"github.com/pgfeed/pgfeed/internal/params"
)

// MaxMessageBytes bounds whatever a client sends in one piece.
const MaxMessageBytes = 4 << 20

// ReadMessage reads a message or a body, and refuses one that is over the limit.
func ReadMessage(source io.Reader) ([]byte, error) { return readAtMost(source, MaxMessageBytes) }

func readAtMost(source io.Reader, most int) ([]byte, error) {
	message, err := io.ReadAll(io.LimitReader(source, int64(most)+1))
	if len(message) > most {
		return nil, params.BadRequest("message", "it is over the limit of %d MiB", most>>20)
	}
	return message, err
}

// ReadBody reads a request's body, within the limits of size and time. Its token must have passed.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	return readBody(w, r, MaxMessageBytes)
}

func readBody(w http.ResponseWriter, r *http.Request, most int) ([]byte, error) {
	const bodyTimeout = 30 * time.Second
	response := http.NewResponseController(w)
	_ = response.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := readAtMost(r.Body, most)
	if err == nil {
		_ = response.SetReadDeadline(time.Time{})
		intake.Admit(r.Context())
	}
	return body, err
}

// FromQueryAndBody adds the names in a JSON body, which win over the query string's.
func FromQueryAndBody(w http.ResponseWriter, r *http.Request) (params.Values, error) {
	request, fields, err := queryAndObject(w, r, MaxMessageBytes)
	if err != nil {
		return nil, err
	}
	return WithObject(request, fields)
}

// QueryAndLargeObject returns a request's query string and its JSON body, which has room for a queue's
// largest filter. The sender must be trusted, since the body is outside the budget for unfinished requests.
func QueryAndLargeObject(w http.ResponseWriter, r *http.Request) (params.Values, map[string]any, error) {
	const most = 20 << 20
	intake.Admit(r.Context())
	return queryAndObject(w, r, most)
}

func queryAndObject(w http.ResponseWriter, r *http.Request, most int) (request params.Values, fields map[string]any, err error) {
	request, err = FromQuery(r)
	if err != nil || r.ContentLength == 0 {
		return request, nil, err
	}
	body, err := readBody(w, r, most)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return request, nil, err
	}
	fields, err = Object(body)
	return request, fields, err
}

// WithObject adds the names in the result of [Object] to a request, and replaces those that it has.
func WithObject(request params.Values, fields map[string]any) (params.Values, error) {
	fromBody, err := FromObject(fields)
	maps.Copy(request, fromBody)
	return request, err
}

// TakeLimit removes the size of a page from a request, and returns it.
func TakeLimit(request params.Values, usual, most int) (int, error) {
	asked, given, err := request.Number("limit")
	delete(request, "limit")
	switch {
	case !given && err == nil:
		return usual, nil
	case asked < 1 || asked > int64(most):
		return 0, params.BadRequest("limit", "it must be a whole number from 1 to %d", most)
	}
	return int(asked), nil
}

// FromJSON returns the subscription in a JSON object. A null counts as missing.
func FromJSON(message []byte) (params.Values, error) {
	fields, err := Object(message)
	if err != nil {
		return nil, err
	}
	return FromObject(fields)
}

// Object decodes a JSON object, and keeps its numbers as they are written.
func Object(message []byte) (map[string]any, error) {
	decoder := json.NewDecoder(bytes.NewReader(message))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, params.BadRequest("message", "it is not JSON: %v", err)
	}
	fields, isObject := value.(map[string]any)
	if _, err := decoder.Token(); !isObject || err != io.EOF {
		return nil, params.BadRequest("message", "it must be one JSON object")
	}
	return fields, nil
}

// FromObject is [FromJSON] for the result of [Object].
func FromObject(fields map[string]any) (params.Values, error) {
	request := make(params.Values, len(fields))
	for name, value := range fields {
		if value == nil {
			continue
		}
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		texts := make([]string, len(items))
		for i, item := range items {
			switch item := item.(type) {
			case string:
				texts[i] = item
			case json.Number:
				texts[i] = item.String()
			case bool:
				texts[i] = strconv.FormatBool(item)
			default:
				if item == nil && params.IsWhere(name) {
					return nil, params.NullValue(name, "null")
				}
				return nil, params.BadName(name, "it must be a string, a number, true, false or a list of those")
			}
		}
		request[name] = texts
	}
	return request, nil
}
