// Package model has a Go type for each GraphQL type. They point into the events
// that subscribers share, and what is costly is made only if it is selected.
package model

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/99designs/gqlgen/graphql"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/indexer"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// Message is any message of a stream.
type Message interface{ Cursor() string }

type message struct{ event *driver.Event }

func (m message) Cursor() string { return string(m.event.CursorText()) }

func (m message) Data() json.RawMessage { return m.event.Data }

// Subscribed is the first message.
type Subscribed struct {
	message
	reader.Progress
	Generation string
}

// Progress says where a stream stands.
type Progress struct {
	message
	reader.Progress
}

// End is the last message of a stream with endAt.
type End struct{ message }

// Fork takes blocks back.
type Fork struct {
	message
	reader.Fork
}

// Trace is Memento's event.
type Trace struct {
	message
	*memento.Trace
}

// Row is an indexer's event.
type Row struct {
	message
	*indexer.Row
}

// Of returns the message that an event is.
func Of(event *driver.Event) (Message, error) {
	m := message{event}
	if event.Type == reader.TypeEnd {
		return &End{m}, nil
	}
	switch value := event.Value.(type) {
	case reader.Progress:
		if event.Type == reader.TypeSubscribed {
			return &Subscribed{m, value, gjson.GetBytes(event.JSON, "generation").Str}, nil
		}
		return &Progress{m, value}, nil
	case reader.Fork:
		return &Fork{m, value}, nil
	case *memento.Trace:
		return &Trace{m, value}, nil
	case *indexer.Row:
		return &Row{m, value}, nil
	case *iotaindexer.Transaction:
		return newTransactionBlock(m, value), nil
	case *iotaindexer.Event:
		return newTransactionBlock(m, value.Transaction).newEvent(value), nil
	case *changelog.Change:
		return newChange(m, value), nil
	case changelog.Commit:
		return &Commit{m, value}, nil
	case changelog.Loss:
		return &Reset{m, value}, nil
	case changelog.Schema:
		return newSchemaChange(m, value), nil
	}
	return nil, fmt.Errorf("a message of type %q has no GraphQL type", event.Type)
}

// MarshalRawJSON writes the scalar JSON byte for byte.
func MarshalRawJSON(value json.RawMessage) graphql.Marshaler {
	return graphql.WriterFunc(func(w io.Writer) { _, _ = w.Write(value) })
}

// UnmarshalRawJSON is the other half that the generator wants of a scalar.
func UnmarshalRawJSON(value any) (json.RawMessage, error) { return json.Marshal(value) }
