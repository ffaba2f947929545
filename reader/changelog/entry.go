package changelog

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/jsonscan"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// form says what a change's message has: the words of include that alter it, and whether its cursor is a copy's.
type form uint8

const (
	// These words of include are its lowest bits.
	includedForms = driver.IncludeOld | driver.IncludeContext | driver.IncludeCommits
	copyForm      = form(includedForms) + 1
)

func (f form) has(words driver.Include) bool { return (driver.Include(f) & includedForms).Has(words) }

// entry is a change as streams get it. They share it, and it is encoded once for each form that one of them wants.
type entry struct {
	// stored is under mask, and keeps both its rows whatever op says.
	stored *segment.Entry
	mask   *store.Mask
	op     string
	// head is the log's as it was first read. snapshot is nil unless it is a row of one.
	head     int64
	snapshot *snapshotPosition
	// showsNoChange is true of an update that a list of columns has left two equal rows.
	showsNoChange bool

	views  columns.Views[*entry]
	plain  atomic.Pointer[driver.Event]
	others atomic.Pointer[otherForms]
}

// entryBytes is about what the structures around a change's message take.
const entryBytes = 640

// otherForms are those that most changes never get.
type otherForms struct {
	events [2 * copyForm]atomic.Pointer[driver.Event]
	commit atomic.Pointer[driver.Event]
	// entering and leaving are an update as streams see it whose filter only one of its sides passes.
	entering, leaving atomic.Pointer[entry]
}

// once returns what a pointer has, after making that if it has nothing.
func once[T any](shared *atomic.Pointer[T], create func() *T) *T {
	if shared.Load() == nil {
		shared.CompareAndSwap(nil, create())
	}
	return shared.Load()
}

func (e *entry) other() *otherForms {
	return once(&e.others, func() *otherForms { return &otherForms{} })
}

var opNames = [...]string{segment.Insert: opInsert, segment.Update: opUpdate, segment.Delete: opDelete}

// entryOf returns a change of a block, or nil for an update of nothing but hidden columns.
func entryOf(state *store.State, b *store.Block, i int) *entry {
	stored := &b.Entries[i]
	mask := state.Catalog.MaskOf(stored.Table, stored.WrittenAt)
	if e, _ := b.Memos[i].Load().(*entry); e != nil && e.mask == mask {
		return e
	}
	if mask != nil {
		masked := *stored
		masked.Data, masked.Old, stored = applyMask(mask, stored.Data), applyMask(mask, stored.Old), &masked
		if masked.Kind == segment.Update && bytes.Equal(masked.Data, masked.Old) {
			return nil
		}
	}
	e := &entry{stored: stored, mask: mask, op: opNames[stored.Kind], head: state.Head.Seq}
	b.Memos[i].Store(e)
	return e
}

// applyMask takes a row as it is stored, or nil.
func applyMask(mask *store.Mask, row []byte) []byte {
	if row == nil {
		return nil
	}
	shown, _ := filter.Project(row, func(name string) bool { return !mask.Hides(name) })
	return shown
}

// showing returns the change with only some columns, or with all for nil.
func (e *entry) showing(shown *filter.Columns) *entry {
	if shown == nil {
		return e
	}
	return e.views.Of(shown, func() *entry {
		stored := *e.stored
		stored.Data, _ = shown.Project(stored.Data)
		stored.Old, _ = shown.Project(stored.Old)
		return &entry{stored: &stored, mask: e.mask, op: e.op, head: e.head, showsNoChange: bytes.Equal(stored.Data, stored.Old)}
	})
}

// as returns the change as another op, without the side that this op lacks.
func (e *entry) as(op string) *entry {
	if op == e.op {
		return e
	}
	side := &e.other().entering
	if op == opDelete {
		side = &e.other().leaving
	}
	return once(side, func() *entry { return &entry{stored: e.stored, mask: e.mask, op: op, head: e.head} })
}

// after returns the position after the change, as if that ended its transaction.
func (e *entry) after() position {
	at := positionOf(segment.Position{Seq: e.stored.Seq, At: e.stored.At, Generation: e.stored.Generation})
	at.snapshot = e.snapshot
	return at
}

// event returns the change in a form, and adds to a count the bytes that making it has taken.
func (e *entry) event(f form, madeBytes *int) *driver.Event {
	shared := &e.plain
	if f != 0 {
		shared = &e.other().events[f]
	}
	return once(shared, func() *driver.Event {
		event := e.encode(f)
		*madeBytes += cap(event.JSON) + entryBytes
		return event
	})
}

func clean(stored []byte) (value []byte, wellFormed bool) {
	if stored == nil {
		return nil, true
	}
	return jsonscan.Clean(stored)
}

func (e *entry) encode(f form) *driver.Event {
	s, at := e.stored, e.after()
	change := &Change{Table: s.Table, Op: e.op, Key: s.Key, Generation: s.Generation, LocalSeq: s.Seq, ReceivedAt: time.UnixMicro(s.At).UTC(), entry: e}
	fields := appendString(append(make([]byte, 0, 384), `,"table":`...), change.Table)
	fields = append(append(fields, `,"op":"`...), change.Op...)
	fields = append(append(fields, `","key":`...), change.Key...)
	fields = appendString(append(fields, `,"generation":`...), change.Generation)
	fields = strconv.AppendInt(append(fields, `,"local_seq":`...), change.LocalSeq, 10)
	fields = appendTime(append(fields, `,"received_at":`...), change.ReceivedAt)
	if e.op != opSnapshot {
		change.Tx, change.WrittenAt = s.Tx, time.UnixMicro(s.WrittenAt).UTC()
		fields = strconv.AppendInt(append(fields, `,"tx":`...), change.Tx, 10)
		fields = appendTime(append(fields, `,"written_at":`...), change.WrittenAt)
	}
	if f.has(driver.IncludeOld) && (e.op == opUpdate || e.op == opDelete) {
		change.Old, _ = clean(s.Old)
		fields = append(append(fields, `,"old":`...), orNull(change.Old)...)
	}
	if f.has(driver.IncludeContext) && e.op != opSnapshot {
		change.Context, _ = clean(s.Context)
		fields = append(append(fields, `,"context":`...), orNull(change.Context)...)
	}
	data, wellFormed := []byte(nil), true
	if e.op != opDelete {
		data, wellFormed = clean(s.Data)
	}
	if !wellFormed {
		fields = append(fields, `,"malformed":true`...)
	}
	if at.isCopy = f&copyForm != 0; f.has(driver.IncludeCommits) {
		at.openTx = change.Tx
	}
	event := driver.NewEvent(typeChange, at.cursor(e.head), change, fields, orNull(data))
	if f == 0 && e.op != opSnapshot {
		// A tail has this form. Its buffer keeps the stored change too.
		event.Keys, event.ValueBytes = filter.Sorted([]string{s.Table, e.op}), entryBytes+s.Size()
	}
	return event
}

var null = []byte("null")

func orNull(value []byte) []byte {
	if value == nil {
		return null
	}
	return value
}

// appendString spells text as [json.Marshal] does, which most names do not need.
func appendString(to []byte, text string) []byte {
	for i := range len(text) {
		if char := text[i]; char < ' ' || char > '~' || char == '"' || char == '\\' || char == '<' || char == '>' || char == '&' {
			quoted, _ := json.Marshal(text) // A string always marshals.
			return append(to, quoted...)
		}
	}
	return append(append(append(to, '"'), text...), '"')
}

// appendTime gives times a fixed width, so that they sort as text too. Go has a quick way only for whole seconds in this layout.
func appendTime(to []byte, at time.Time) []byte {
	to = at.AppendFormat(append(to, '"'), time.RFC3339)
	// The leading 1 keeps the zeros, and makes room for the point.
	point := len(to) - len("Z")
	to = strconv.AppendInt(to[:point], int64(1_000_000+at.Nanosecond()/1000), 10)
	to[point] = '.'
	return append(to, `Z"`...)
}

// newMessage encodes a message whose fields are those of its value.
func newMessage(messageType string, cursor reader.Cursor, value any) *driver.Event {
	object, _ := json.Marshal(value) // The values have only strings and numbers.
	object[0] = ','
	return driver.NewEvent(messageType, cursor, value, object[:len(object)-1], nil)
}

// noticeMessage encodes a loss, or a change of schema with some columns, or with all for nil.
func noticeMessage(state *store.State, notice *segment.Entry, shown *filter.Columns, cursor reader.Cursor) *driver.Event {
	if notice.Kind == segment.Loss {
		return newMessage(typeReset, cursor, Loss{Table: notice.Table, Reason: notice.Notice.Reason, Generation: notice.Generation, stored: notice})
	}
	schema, mask := Schema{Table: notice.Table, stored: notice}, state.Catalog.MaskOf(notice.Table, notice.WrittenAt)
	for _, column := range notice.Notice.Columns {
		if (mask == nil || !mask.Hides(column.Name)) && (shown == nil || shown.Has(column.Name)) {
			schema.Columns = append(schema.Columns, Column(column))
		}
	}
	return newMessage(typeSchema, cursor, schema)
}
