// Package wire has the forms that all protocols share: subscriptions as query
// strings and as JSON, and errors as JSON and as HTTP answers.
package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/intake"
	"github.com/pgfeed/pgfeed/reader"
)

// MaxMessageBytes bounds whatever a client sends in one piece.
const MaxMessageBytes = 4 << 20

// ReadMessage reads a message or a body, and refuses one that is over the limit.
func ReadMessage(source io.Reader) ([]byte, error) {
	message, err := io.ReadAll(io.LimitReader(source, MaxMessageBytes+1))
	if len(message) > MaxMessageBytes {
		return nil, reader.BadRequest("message", "it is over the limit of 4 MiB")
	}
	return message, err
}

// ReadBody reads a request's body, within the limits of size and time. Its token must have passed.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	const bodyTimeout = 30 * time.Second
	response := http.NewResponseController(w)
	_ = response.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := ReadMessage(r.Body)
	if err == nil {
		_ = response.SetReadDeadline(time.Time{})
		intake.Admit(r.Context())
	}
	return body, err
}

// FromQueryAndBody adds the names in a JSON body, which win over the query string's.
func FromQueryAndBody(w http.ResponseWriter, r *http.Request) (reader.Request, error) {
	request, _, err := fromQueryAndBody(w, r)
	return request, err
}

// FromQueryAndPatch is [FromQueryAndBody], but keeps a name whose value is null, with nil.
func FromQueryAndPatch(w http.ResponseWriter, r *http.Request) (reader.Request, error) {
	request, fields, err := fromQueryAndBody(w, r)
	for name, value := range fields {
		if value == nil {
			request[name] = nil
		}
	}
	return request, err
}

func fromQueryAndBody(w http.ResponseWriter, r *http.Request) (request reader.Request, fields map[string]any, err error) {
	request, err = FromQuery(r)
	if err != nil || r.ContentLength == 0 {
		return request, nil, err
	}
	body, err := ReadBody(w, r)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return request, nil, err
	}
	if fields, err = Object(body); err != nil {
		return nil, nil, err
	}
	fromBody, err := FromObject(fields)
	maps.Copy(request, fromBody)
	return request, fields, err
}

// TakeLimit removes the size of a page from a request, and returns it.
func TakeLimit(request reader.Request, usual, most int) (int, error) {
	asked, given, err := request.Number("limit")
	delete(request, "limit")
	switch {
	case !given && err == nil:
		return usual, nil
	case asked < 1 || asked > int64(most):
		return 0, reader.BadRequest("limit", "it must be a whole number from 1 to %d", most)
	}
	return int(asked), nil
}

// FromJSON returns the subscription in a JSON object. A null counts as missing.
func FromJSON(message []byte) (reader.Request, error) {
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
		return nil, reader.BadRequest("message", "it is not JSON: %v", err)
	}
	fields, isObject := value.(map[string]any)
	if _, err := decoder.Token(); !isObject || err != io.EOF {
		return nil, reader.BadRequest("message", "it must be one JSON object")
	}
	return fields, nil
}

// FromObject is [FromJSON] for the result of [Object].
func FromObject(fields map[string]any) (reader.Request, error) {
	request := make(reader.Request, len(fields))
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
				return nil, reader.BadRequest(fmt.Sprintf("%.64q", name), "it must be a string, a number, true, false or a list of those")
			}
		}
		request[name] = texts
	}
	return request, nil
}
