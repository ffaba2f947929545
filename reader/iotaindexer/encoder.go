package iotaindexer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
)

const (
	typeTransaction = "transaction"
	typeEvent       = "event"

	timeLayout = "2006-01-02T15:04:05.000Z"
)

// encoder turns transactions into the messages that follow a position and pass a filter.
type encoder struct {
	view     view
	matcher  matcher
	withKeys bool

	// at moves past each message, whether it passes or not.
	at     position
	room   int
	events []*driver.Event

	scratch bytes.Buffer
}

// add stops within the transaction if the room runs out.
func (e *encoder) add(t *Transaction) {
	if e.at.tx < t.Seq {
		e.moveTo(t, 0)
		if e.matcher.matches(t) {
			e.addTransaction(t)
		}
	} else if count := int64(len(t.Events)); e.at.events >= count {
		// A forged cursor can lie past the last event, and its stream would read this transaction for ever.
		e.moveTo(t, count)
	}
	for i := e.at.events; i < int64(len(t.Events)) && e.room > 0; i++ {
		e.moveTo(t, i+1)
		if e.matcher.matches(t.Events[i]) {
			e.addEvent(t.Events[i])
		}
	}
}

func (e *encoder) batch() driver.Batch {
	batch := e.view.batch(e.at)
	batch.Events = e.events
	return batch
}

func (e *encoder) moveTo(t *Transaction, events int64) {
	if events == int64(len(t.Events)) {
		events = allEvents
	}
	e.at = position{checkpoint: t.Checkpoint, tx: t.Seq, events: events, mark: t.mark}
}

type transactionData struct {
	Sender      string `json:"sender"`
	Kind        string `json:"kind"`
	Status      string `json:"status"`
	Time        string `json:"time"`
	Transaction []byte `json:"transaction"`
	Effects     []byte `json:"effects"`
}

func (e *encoder) addTransaction(t *Transaction) {
	status := "failure"
	if t.Succeeded {
		status = "success"
	}
	message := e.emit(typeTransaction, t,
		fmt.Appendf(nil, `,"checkpoint":%d,"tx_seq":%d,"digest":"%s"`, t.Checkpoint, t.Seq, t.Digest),
		transactionData{t.Sender, t.Kind, status, t.Time.Format(timeLayout), t.BCS, t.EffectsBCS}, nil)
	message.ValueBytes = len(t.BCS) + len(t.EffectsBCS)
	for _, change := range t.BalanceChangesBCS {
		message.ValueBytes += len(change)
	}
	if e.withKeys {
		keys := slices.Concat(t.keys, t.unknown, transactionKeys)
		for _, event := range t.Events {
			keys = append(keys, event.keys...)
		}
		message.Keys = filter.Sorted(keys)
	}
}

type eventData struct {
	Package     string `json:"package"`
	Module      string `json:"module"`
	Type        string `json:"type"`
	Sender      string `json:"sender"`
	Time        string `json:"time"`
	Contents    []byte `json:"contents"`
	DecodeError string `json:"decode_error,omitempty"`
}

func (e *encoder) addEvent(event *Event) {
	t := event.Transaction
	message := e.emit(typeEvent, event,
		fmt.Appendf(nil, `,"checkpoint":%d,"tx_seq":%d,"event_seq":%d,"digest":"%s"`, t.Checkpoint, t.Seq, event.Seq, t.Digest),
		eventData{event.Package, event.Module, event.Type, event.Sender, t.Time.Format(timeLayout), event.BCS, event.DecodeError}, event.JSON)
	message.ValueBytes = len(event.BCS) + len(event.JSON) + 2*len(event.Type)
	if e.withKeys {
		inherited := t.keys
		if len(inherited) > crowdedKeys {
			inherited = []string{crowdedKey}
		}
		message.Keys = filter.Sorted(slices.Concat(event.keys, inherited, t.unknown, eventKeys))
	}
}

// emit adds any decoded value to the data as it is, which the library would scan again.
func (e *encoder) emit(messageType string, value any, fields []byte, data any, decoded []byte) *driver.Event {
	e.scratch.Reset()
	text := json.NewEncoder(&e.scratch)
	text.SetEscapeHTML(false)
	_ = text.Encode(data) // Strings and bytes always marshal.
	if decoded != nil {
		e.scratch.Truncate(e.scratch.Len() - len("}\n"))
		e.scratch.WriteString(`,"json":`)
		e.scratch.Write(decoded)
		e.scratch.WriteByte('}')
	}
	message := driver.NewEvent(messageType, e.view.cursor(e.at), value, fields, bytes.TrimSpace(e.scratch.Bytes()))
	e.events = append(e.events, message)
	e.room -= len(message.JSON)
	return message
}
