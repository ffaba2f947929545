package changelog

import (
	"encoding/json"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// entry is a change as it was read. Streams that include different things share
// it, and it is encoded once for each form that one of them wants.
type entry struct {
	// change has Old and Context whether or not a form shows them.
	change    Change
	data      []byte
	malformed bool
	// at is the position after it, and head the log's as it was read.
	at   position
	head int64

	forms  [forms + 1]atomic.Pointer[driver.Event]
	commit atomic.Pointer[driver.Event]
	// entering and leaving are an update as streams see it whose filter only one of its sides passes.
	entering, leaving atomic.Pointer[entry]
}

// asInsert returns an update without its old side.
func (e *entry) asInsert() *entry {
	if e.entering.Load() == nil {
		insert := &entry{change: e.change, data: e.data, malformed: e.malformed, at: e.at, head: e.head}
		insert.change.Op, insert.change.Old = opInsert, nil
		e.entering.CompareAndSwap(nil, insert)
	}
	return e.entering.Load()
}

// asDelete returns a change without its new side.
func (e *entry) asDelete() *entry {
	if e.leaving.Load() == nil {
		deletion := &entry{change: e.change, at: e.at, head: e.head}
		deletion.change.Op = opDelete
		e.leaving.CompareAndSwap(nil, deletion)
	}
	return e.leaving.Load()
}

// event returns the change as a stream with the given words of include gets it.
func (e *entry) event(included driver.Include) *driver.Event {
	form := &e.forms[included&forms]
	if form.Load() == nil {
		form.CompareAndSwap(nil, e.encode(included))
	}
	return form.Load()
}

// commitEvent is for a stream whose last change of the transaction is this one.
func (e *entry) commitEvent() *driver.Event {
	if e.commit.Load() == nil {
		e.commit.CompareAndSwap(nil, newMessage(typeCommit, e.at.cursor(e.head), Commit{Tx: e.change.Tx}))
	}
	return e.commit.Load()
}

func (e *entry) encode(included driver.Include) *driver.Event {
	change, at := e.change, e.at
	change.entry, change.Old, change.Context = e, nil, nil

	table, _ := json.Marshal(change.Table) // A string always marshals.
	fields := append(append(make([]byte, 0, 384), `,"table":`...), table...)
	fields = append(append(fields, `,"op":"`...), change.Op...)
	fields = append(append(fields, `","key":`...), change.Key...)
	fields = strconv.AppendQuote(append(fields, `,"generation":`...), change.Generation)
	fields = strconv.AppendInt(append(fields, `,"local_seq":`...), change.LocalSeq, 10)
	fields = appendTime(append(fields, `,"received_at":`...), change.ReceivedAt)
	if change.Op != opSnapshot {
		fields = strconv.AppendInt(append(fields, `,"tx":`...), change.Tx, 10)
		fields = appendTime(append(fields, `,"written_at":`...), change.WrittenAt)
	}
	if included.Has(driver.IncludeOld) && (change.Op == opUpdate || change.Op == opDelete) {
		change.Old = e.change.Old
		fields = append(append(fields, `,"old":`...), orNull(change.Old)...)
	}
	if included.Has(driver.IncludeContext) && change.Op != opSnapshot {
		change.Context = e.change.Context
		fields = append(append(fields, `,"context":`...), orNull(change.Context)...)
	}
	if e.malformed {
		fields = append(fields, `,"malformed":true`...)
	}
	if included.Has(driver.IncludeCommits) {
		at.openTx = change.Tx
	}
	return driver.NewEvent(typeChange, at.cursor(e.head), &change, fields, orNull(e.data))
}

var null = []byte("null")

func orNull(value []byte) []byte {
	if value == nil {
		return null
	}
	return value
}

// appendTime gives times a fixed width, so that they sort as text too.
func appendTime(to []byte, at time.Time) []byte {
	return at.AppendFormat(to, `"2006-01-02T15:04:05.000000Z"`)
}

// newMessage encodes a message whose fields are those of its value.
func newMessage(messageType string, cursor reader.Cursor, value any) *driver.Event {
	object, _ := json.Marshal(value) // The values have only strings and numbers.
	object[0] = ','
	return driver.NewEvent(messageType, cursor, value, object[:len(object)-1], nil)
}
