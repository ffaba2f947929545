package memento

import (
	"slices"
	"strconv"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Trace is the Value, as a pointer, of an event of type "trace".
type Trace struct {
	BlockNum int64
	// Seq is the global sequence of the first action.
	Seq int64
	// Malformed says that what is stored is not JSON, and Data is a string of it.
	Malformed bool

	actions []action
}

type action struct {
	receiver, contract, name string
}

// newTraceEvent encodes the trace that is a position's anchor.
func newTraceEvent(at position, stored []byte, withKeys bool) *reader.Event {
	data, wellFormed := pgread.CleanJSON(stored)
	trace := &Trace{BlockNum: at.Block, Seq: at.Seq, Malformed: !wellFormed}

	fields := strconv.AppendInt(append(make([]byte, 0, 80), `,"block_num":`...), trace.BlockNum, 10)
	fields = strconv.AppendInt(append(fields, `,"seq":`...), trace.Seq, 10)
	if trace.Malformed {
		fields = append(fields, `,"malformed":true`...)
	}
	event := reader.NewEvent("trace", at.cursor(), trace, fields, data)
	if withKeys {
		trace.actions = actionsOf(event.Data)
		event.Keys = keysOf(trace.actions)
	}
	return event
}

// actionsOf returns strings that point into data, which must never change.
func actionsOf(data []byte) []action {
	var actions []action
	trace := unsafe.String(unsafe.SliceData(data), len(data))
	gjson.Get(trace, "trace.action_traces").ForEach(func(_, item gjson.Result) bool {
		actions = append(actions, action{
			receiver: item.Get("receipt.receiver").Str,
			contract: item.Get("act.account").Str,
			name:     item.Get("act.name").Str,
		})
		return true
	})
	return actions
}

func keysOf(actions []action) []string {
	keys := make([]string, 0, len(actions)+1)
	for i, a := range actions {
		keys = append(keys, a.receiver)
		if i == 0 || a.contract != actions[i-1].contract {
			keys = append(keys, contractKey(a.contract))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
