package driver

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync"

	"github.com/pgfeed/pgfeed/reader"
)

// Event is a message with what the hub and the protocols need beside it. Subscribers share it, so nobody changes it.
type Event struct {
	reader.Event
	// ValueBytes is what Value holds beside JSON, where that is much.
	ValueBytes int
	// Keys are what a [Matcher] finds the event by.
	Keys []string

	cursorAt int
	deriving sync.Once
	derived  []byte
}

const (
	cursorOpening = `,"cursor":"`
	cursorClosing = `"}`
)

// NewEvent encodes a message. Each of the fields is a comma and a JSON member.
// The data is copied, and must be valid JSON on one line, or nil.
func NewEvent(eventType string, cursor reader.Cursor, value any, fields, data []byte) *Event {
	head := append(append(append(make([]byte, 0, 256), `{"type":"`...), eventType...), '"')
	head = append(head, fields...)
	if data != nil {
		head = append(head, `,"data":`...)
	}
	event := &Event{Event: reader.Event{Type: eventType, Value: value}}
	event.assemble(head, data, cursor)
	return event
}

// assemble makes the message of its head, its data, if any, and its cursor.
func (e *Event) assemble(head, data []byte, cursor reader.Cursor) {
	end := append(cursor.Append(append(make([]byte, 0, 192), cursorOpening...)), cursorClosing...)
	// Unlike make, Join does not first clear the memory that it fills.
	e.JSON = bytes.Join([][]byte{head, data, end}, nil)
	dataEnd := len(head) + len(data)
	e.Cursor, e.cursorAt = cursor, dataEnd+len(cursorOpening)
	if len(data) > 0 {
		e.Data = e.JSON[len(head):dataEnd:dataEnd]
	}
}

// CursorText returns the cursor as the message spells it.
func (e *Event) CursorText() []byte {
	return e.JSON[e.cursorAt : len(e.JSON)-len(cursorClosing)]
}

// SplitAtSeal returns JSON in two parts, between which a [reader.Cursor.Seal] belongs.
func (e *Event) SplitAtSeal() (before, after []byte) {
	end := len(e.JSON) - len(cursorClosing)
	return e.JSON[:end], e.JSON[end:]
}

// WithCursor returns a copy of the event that carries another cursor.
func (e *Event) WithCursor(cursor reader.Cursor) *Event {
	copied := &Event{Event: reader.Event{Type: e.Type, Value: e.Value}, ValueBytes: e.ValueBytes, Keys: e.Keys}
	copied.assemble(e.JSON[:e.cursorAt-len(cursorOpening)-len(e.Data)], e.Data, cursor)
	return copied
}

// WithSeal returns the event with a [reader.Cursor.Seal]. That takes a copy, unless the seal is empty.
func (e *Event) WithSeal(seal string) *Event {
	if seal == "" {
		return e
	}
	cursor := e.Cursor
	cursor.Seal = seal
	return e.WithCursor(cursor)
}

// Derived returns a protocol's own form of the event. Only the first caller's derive
// runs, so that the form is made once however many subscribers share the event.
func (e *Event) Derived(derive func(*Event) []byte) []byte {
	e.deriving.Do(func() { e.derived = derive(e) })
	return e.derived
}

// IsProgress is true of "subscribed" and "progress", which tell of the stream and not of the source's history.
func (e *Event) IsProgress() bool {
	return e.Type == reader.TypeSubscribed || e.Type == reader.TypeProgress
}

// NewFork encodes a fork. Its cursor stands at the end of the block below.
func NewFork(cursor reader.Cursor, exact bool) *Event {
	fork := reader.Fork{BlockNum: cursor.Block + 1, Exact: exact}
	fields := strconv.AppendInt([]byte(`,"block_num":`), fork.BlockNum, 10)
	fields = strconv.AppendBool(append(fields, `,"exact":`...), exact)
	return NewEvent(reader.TypeFork, cursor, fork, fields, []byte("null"))
}

// NewSubscribed encodes the first message of a stream.
func NewSubscribed(cursor reader.Cursor, progress reader.Progress, generation string) *Event {
	quoted, _ := json.Marshal(generation) // A string always marshals.
	fields := append(append(appendPositions(nil, progress), `,"generation":`...), quoted...)
	if progress.EndAt != nil {
		fields = strconv.AppendInt(append(fields, `,"end_at":`...), *progress.EndAt, 10)
	}
	return NewEvent(reader.TypeSubscribed, cursor, progress, fields, nil)
}

// NewProgress encodes a progress message.
func NewProgress(cursor reader.Cursor, progress reader.Progress) *Event {
	fields := appendPositions(make([]byte, 0, 64), progress)
	fields = strconv.AppendBool(append(fields, `,"live":`...), progress.Live)
	if progress.Stall != nil {
		reason, _ := json.Marshal(progress.Stall.Message) // A string always marshals.
		fields = append(append(fields, `,"stalled":true,"reason":`...), reason...)
	}
	return NewEvent(reader.TypeProgress, cursor, progress, fields, nil)
}

func appendPositions(fields []byte, p reader.Progress) []byte {
	fields = strconv.AppendInt(append(fields, `,"head":`...), p.Head, 10)
	return strconv.AppendInt(append(fields, `,"final":`...), p.Final, 10)
}
