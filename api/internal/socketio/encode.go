package socketio

import (
	"strconv"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// encoder wraps each event's shared data in an envelope for one connection.
type encoder struct {
	// acks numbers the events of transaction_history, whose clients call ack()
	// on each. Nothing waits for the answers, so they cost nothing.
	acks   uint64
	before []byte
}

var (
	beforeCursor = []byte(`,"cursor":"`)
	afterCursor  = []byte(`"}]`)
)

func (e *encoder) encode(buffer *frames.Buffer, name string, event *driver.Event) {
	block := event.Cursor.Block
	if fork, isFork := event.Value.(reader.Fork); isFork {
		block = fork.BlockNum
	}

	text, quote := append(e.before[:0], engineMessage, socketEvent), ""
	if name == transactionHistory {
		text, quote = strconv.AppendUint(text, e.acks, 10), `"`
		e.acks++
	}
	text = append(append(append(text, `["`...), name...), `",{"block_num":`...)
	text = append(strconv.AppendInt(append(text, quote...), block, 10), quote...)
	e.before = append(append(append(text, `,"type":"`...), event.Type...), `","data":`...)
	if event.Data == nil {
		e.before = append(e.before, "null"...)
	}
	buffer.Text(e.before, event.Data, beforeCursor, event.CursorText(), afterCursor)
}
