package graphql

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// dialect is what the two subprotocols call differently.
type dialect struct{ name, subscribe, stop, next string }

var (
	modern   = dialect{name: "graphql-transport-ws", subscribe: "subscribe", stop: "complete", next: "next"}
	legacy   = dialect{name: "graphql-ws", subscribe: "start", stop: "stop", next: "data"}
	dialects = map[string]dialect{modern.name: modern, legacy.name: legacy}
)

// An id goes back with every event.
const maxIDBytes = 128

// clientMessage keeps its id as it was written, since old clients send numbers.
type clientMessage struct {
	Type    string          `json:"type"`
	ID      json.RawMessage `json:"id"`
	Payload json.RawMessage `json:"payload"`
}

func parseMessage(text []byte) (message clientMessage, err error) {
	if !utf8.Valid(text) || json.Unmarshal(text, &message) != nil {
		return clientMessage{}, errMalformed
	}
	if len(message.ID) > len(`""`)+maxIDBytes {
		return clientMessage{}, errLongID
	}
	return message, nil
}

// decode keeps numbers as they are written.
func decode(name string, text []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(target)
	if mismatch, _ := errors.AsType[*json.UnmarshalTypeError](err); mismatch != nil && mismatch.Field != "" {
		return params.BadRequest(mismatch.Field, "it cannot be a JSON %s", mismatch.Value)
	}
	if _, rest := decoder.Token(); err != nil || rest != io.EOF {
		return params.BadRequest(name, "it must be one JSON object")
	}
	return nil
}

var afterData = []byte("}}")

// beforeData opens a result. Data is never encoded again, so stored JSON stays as it is.
func (d dialect) beforeData(id string) []byte {
	return fmt.Appendf(nil, `{"id":%s,"type":%q,"payload":{"data":`, id, d.next)
}

// serverMessage is any message but a result with data.
type serverMessage struct {
	ID      json.RawMessage `json:"id,omitempty"`
	Type    string          `json:"type"`
	Payload any             `json:"payload,omitempty"`
}

// failure ends an operation, which the stock clients then give up for good.
func (d dialect) failure(id string, err *reader.Error) serverMessage {
	if d == legacy {
		return serverMessage{json.RawMessage(id), "error", present(err)}
	}
	return serverMessage{json.RawMessage(id), "error", []graphQLError{present(err)}}
}

type graphQLError struct {
	Message    string         `json:"message"`
	Extensions map[string]any `json:"extensions"`
}

func present(err *reader.Error) graphQLError {
	extensions := map[string]any{"code": err.Code, "retry": err.Retry}
	if err.Field != "" {
		extensions["field"] = err.Field
	}
	if err.Code == reader.CodeHistoryUnavailable {
		extensions["oldest"] = err.Oldest
	}
	if err.Table != "" {
		extensions["table"] = err.Table
	}
	return graphQLError{err.Message, extensions}
}

func failedResult(err *reader.Error) any {
	return map[string][]graphQLError{"errors": {present(err)}}
}
