package reader

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync"
)

// The message types that do not depend on the source.
const (
	TypeSubscribed = "subscribed"
	TypeProgress   = "progress"
	TypeFork       = "fork"
	TypeEnd        = "end"
)

// Event is one message of a stream. Subscribers share it, so nobody changes it.
type Event struct {
	Type string
	// Cursor resumes right after the event.
	Cursor Cursor
	// JSON is the whole message, on one line.
	JSON []byte
	// Data is the part of JSON that is the value of "data", if it has one.
	Data []byte
	// Value holds the message's other fields: a [Progress] for "subscribed"
	// and "progress", a [Fork], a type of the source's package, or nil for "end".
	Value any
	// ValueBytes is what Value holds beside JSON, where that is much.
	ValueBytes int
	// Keys are what a [Filter] finds the event by.
	Keys []string

	cursorAt int
	packing  sync.Once
	packed   []byte
}

// Fork tells a client to drop everything at or above a block.
type Fork struct {
	BlockNum int64
	// Exact says that the block is known to have been undone. If it
	// is false, the block is a precaution, and its events may come again as they were.
	Exact bool
}

// Progress tells a client where its stream stands.
type Progress struct {
	Head int64
	// Final is the block up to which no fork will reach this client.
	Final int64
	// Live says that the client has all there is.
	Live bool
	// Stall, unless it is nil, says what keeps the stream from going on. It
	// will go on by itself once that has passed.
	Stall *Error
	// EndAt is the last position of a stream that has one. Only "subscribed" has it.
	EndAt *int64
}

const (
	cursorOpening = `,"cursor":"`
	cursorClosing = `"}`
)

// NewEvent encodes a message. Each of the fields is a comma and a JSON member.
// The data is copied, and must be valid JSON on one line, or nil.
func NewEvent(eventType string, cursor Cursor, value any, fields, data []byte) *Event {
	head := append(append(append(make([]byte, 0, 256), `{"type":"`...), eventType...), '"')
	head = append(head, fields...)
	if data != nil {
		head = append(head, `,"data":`...)
	}
	event := &Event{Type: eventType, Value: value}
	event.assemble(head, data, cursor)
	return event
}

// assemble makes the message of its head, its data, if any, and its cursor.
func (e *Event) assemble(head, data []byte, cursor Cursor) {
	end := append(cursor.appendText(append(make([]byte, 0, 192), cursorOpening...)), cursorClosing...)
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

// SplitAtSeal returns JSON in two parts, between which a [Cursor.Seal] belongs.
func (e *Event) SplitAtSeal() (before, after []byte) {
	end := len(e.JSON) - len(cursorClosing)
	return e.JSON[:end], e.JSON[end:]
}

// WithCursor returns a copy of the event that carries another cursor.
func (e *Event) WithCursor(cursor Cursor) *Event {
	copied := &Event{Type: e.Type, Value: e.Value, ValueBytes: e.ValueBytes, Keys: e.Keys}
	copied.assemble(e.JSON[:e.cursorAt-len(cursorOpening)-len(e.Data)], e.Data, cursor)
	return copied
}

// Packed returns what pack makes of JSON. Only the first caller's pack runs, so
// that a message is compressed once however many subscribers share it.
func (e *Event) Packed(pack func([]byte) []byte) []byte {
	e.packing.Do(func() { e.packed = pack(e.JSON) })
	return e.packed
}

// NewFork encodes a fork that is not known to be exact. Its cursor stands at the end of the block below.
func NewFork(cursor Cursor) *Event { return NewForkOf(cursor, false) }

// NewForkOf is like [NewFork], and says whether the fork is [Fork.Exact].
func NewForkOf(cursor Cursor, exact bool) *Event {
	fork := Fork{BlockNum: cursor.Block + 1, Exact: exact}
	fields := strconv.AppendInt([]byte(`,"block_num":`), fork.BlockNum, 10)
	fields = strconv.AppendBool(append(fields, `,"exact":`...), exact)
	return NewEvent(TypeFork, cursor, fork, fields, []byte("null"))
}

// NewSubscribed encodes the first message of a stream.
func NewSubscribed(cursor Cursor, progress Progress, generation string) *Event {
	quoted, _ := json.Marshal(generation) // A string always marshals.
	fields := append(append(progress.appendPositions(nil), `,"generation":`...), quoted...)
	if progress.EndAt != nil {
		fields = strconv.AppendInt(append(fields, `,"end_at":`...), *progress.EndAt, 10)
	}
	return NewEvent(TypeSubscribed, cursor, progress, fields, nil)
}

// NewProgress encodes a progress message.
func NewProgress(cursor Cursor, progress Progress) *Event {
	fields := progress.appendPositions(make([]byte, 0, 64))
	fields = strconv.AppendBool(append(fields, `,"live":`...), progress.Live)
	if progress.Stall != nil {
		reason, _ := json.Marshal(progress.Stall.Message) // A string always marshals.
		fields = append(append(fields, `,"stalled":true,"reason":`...), reason...)
	}
	return NewEvent(TypeProgress, cursor, progress, fields, nil)
}

func (p Progress) appendPositions(fields []byte) []byte {
	fields = strconv.AppendInt(append(fields, `,"head":`...), p.Head, 10)
	return strconv.AppendInt(append(fields, `,"final":`...), p.Final, 10)
}
