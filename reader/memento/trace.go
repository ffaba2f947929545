package memento

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/jsonscan"
	"github.com/pgfeed/pgfeed/reader"
)

// Trace is the Value, as a pointer, of an event of type "trace".
type Trace struct {
	// BlockNum is the block that the transaction is in.
	BlockNum int64
	// Seq is the global sequence of the first action.
	Seq int64
	// Malformed says that what is stored is not JSON, and Data is a string of it.
	Malformed bool
	// Matches are the indexes in action_traces of those that pass the filter. It is nil unless the stream includes "matches".
	Matches []int

	receipts []receipt
	// data is nil unless the receipts come from the trace itself.
	data *actionData
}

// receipt is the delivery of one action to one account, as filters see it.
type receipt struct {
	// receiver is a list, as a row's keys are.
	receiver   [1]string
	actionKeys []string
}

// action is a row of RECEIPTS, or the same three names from a trace.
type action struct {
	receiver, contract, name string
}

// These are the parts of a trace that its keys come from.
const (
	partAction = iota + 1
	partReceiver
	partContract
	partName
)

var traceShape = &jsonscan.Shape{Members: []jsonscan.Member{{Name: "trace", Shape: jsonscan.Shape{Members: []jsonscan.Member{
	{Name: "action_traces", Shape: jsonscan.Shape{Elements: &jsonscan.Shape{ID: partAction, Members: []jsonscan.Member{
		{Name: "receipt", Shape: jsonscan.Shape{Members: []jsonscan.Member{{Name: "receiver", Shape: jsonscan.Shape{ID: partReceiver}}}}},
		{Name: "act", Shape: jsonscan.Shape{Members: []jsonscan.Member{
			{Name: "account", Shape: jsonscan.Shape{ID: partContract}},
			{Name: "name", Shape: jsonscan.Shape{ID: partName}},
		}}},
	}}}},
}}}}}

// keyMaker gives a tail's traces their keys. Other streams have one only to filter by where, since SQL has done the rest for them.
type keyMaker struct {
	// found has the actions of the trace being scanned.
	found []action
	// actionKeys remembers the keys of each contract's action, since few of them make up most of a chain.
	actionKeys map[[2]string][]string
}

func (x *keyMaker) visit(part int, text string) {
	if part == partAction {
		x.found = append(x.found, action{})
		return
	}
	switch last := &x.found[len(x.found)-1]; part {
	case partReceiver:
		last.receiver = text
	case partContract:
		last.contract = text
	case partName:
		last.name = text
	}
}

// scan checks an event's data, and gives the event its keys unless the keyMaker is nil.
func (x *keyMaker) scan(event *driver.Event) (isClean bool) {
	if x == nil {
		return jsonscan.Scan(event.Data, nil, nil)
	}
	isClean = jsonscan.Scan(event.Data, traceShape, x.visit)
	x.index(event, x.found)
	if trace := event.Value.(*Trace); !trace.Malformed {
		trace.data = &actionData{}
	}
	clear(x.found)
	x.found = x.found[:0]
	return isClean
}

func (x *keyMaker) index(event *driver.Event, found []action) {
	receipts, keys := make([]receipt, len(found)), make([]string, 0, len(found)+2)
	for i, a := range found {
		receipts[i].receiver[0] = accounts.Key(a.receiver)
		keys = append(keys, receipts[i].receiver[0])
		// An action is followed by its notifications, which differ only in their receivers.
		if i > 0 && a.contract == found[i-1].contract && a.name == found[i-1].name {
			receipts[i].actionKeys = receipts[i-1].actionKeys
			continue
		}
		receipts[i].actionKeys = x.keysOf(a)
		keys = append(keys, receipts[i].actionKeys...)
	}
	event.Value.(*Trace).receipts, event.Keys = receipts, filter.Sorted(keys)
}

func (x *keyMaker) keysOf(a action) []string {
	const mostRemembered, longestName = 4096, 13
	keys, known := x.actionKeys[[2]string{a.contract, a.name}]
	if known {
		return keys
	}
	keys = filter.Sorted(actions.AppendKeys(nil, a.contract, a.name))
	if x.actionKeys == nil || len(x.actionKeys) == mostRemembered {
		x.actionKeys = map[[2]string][]string{}
	}
	if len(a.contract) <= longestName && len(a.name) <= longestName {
		// The names point into a trace, which must not be kept for their sake.
		x.actionKeys[[2]string{strings.Clone(a.contract), strings.Clone(a.name)}] = keys
	}
	return keys
}

// newTraceEvent encodes the trace that is a position's anchor. Nearly every
// trace is clean, so it is copied into its message first and scanned there.
func newTraceEvent(at position, stored []byte, keys *keyMaker) *driver.Event {
	event := encodeTrace(at, stored, false)
	if keys.scan(event) {
		return event
	}
	data, wellFormed := jsonscan.Clean(stored)
	event = encodeTrace(at, data, !wellFormed)
	keys.scan(event)
	return event
}

func encodeTrace(at position, data []byte, malformed bool) *driver.Event {
	return (&Trace{BlockNum: at.Block, Seq: at.Seq, Malformed: malformed}).encode(at.cursor(), data)
}

func (t *Trace) encode(cursor reader.Cursor, data []byte) *driver.Event {
	fields := strconv.AppendInt(append(make([]byte, 0, 80), `,"block_num":`...), t.BlockNum, 10)
	fields = strconv.AppendInt(append(fields, `,"seq":`...), t.Seq, 10)
	if t.Malformed {
		fields = append(fields, `,"malformed":true`...)
	}
	if t.Matches != nil {
		list, _ := json.Marshal(t.Matches) // Numbers always marshal.
		fields = append(append(fields, `,"matches":`...), list...)
	}
	return driver.NewEvent("trace", cursor, t, fields, data)
}
