package queue

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
)

// positionFields are the members of a message that say which event it is. Receivers
// store the ids, so a change to this list or its order would double events at an upgrade.
//
// The rows of a snapshot differ only by table and key, and a local_seq that is used
// again after a failover only by received_at. An update that moves a row between two
// queues' filters is a delete in one and an insert in the other, which op tells apart.
var positionFields = [...]string{
	"type", "block_num", "seq", "checkpoint", "tx_seq", "event_seq", "digest",
	"table", "op", "key", "generation", "local_seq", "received_at",
}

// exactFields are those with which a message has its whole position. A reset begins a generation of its own.
var exactFields = []string{"seq", "tx_seq", "generation"}

// eventID names the event of a message, the same in any of a feed's queues and on any instance.
func eventID(feed string, message []byte) []byte {
	var (
		values       [len(positionFields)]string
		cursor, data string
		isExact      bool
	)
	gjson.ParseBytes(message).ForEach(func(name, value gjson.Result) bool {
		if i := slices.Index(positionFields[:], name.Str); i >= 0 {
			values[i], isExact = value.Raw, isExact || slices.Contains(exactFields, name.Str)
		} else if name.Str == "cursor" {
			cursor = value.Str
		} else if name.Str == "data" {
			data = value.Raw
		}
		return true
	})

	// Two chains can have the same positions, and share a receiver.
	text := fmt.Appendf(make([]byte, 0, 256), "feed=%q\n", feed)
	for i, value := range values {
		if value != "" {
			text = fmt.Appendf(text, "%s=%s\n", positionFields[i], value)
		}
	}
	if !isExact {
		text = append(text, positionOf(cursor)...)
	}
	// An indexer's row has nothing else to tell it from one that takes its place, after a deep fork or a change of the indexer's file.
	if values[0] == `"row"` {
		text = append(text, data...)
	}
	sum := sha256.Sum256(text)
	return sum[:16]
}

// setEventID takes the id that is stored with the item.
func (i *Item) setEventID(stored []byte) {
	i.EventID = "evt_" + hex.EncodeToString(stored)
}

// positionOf leaves out of a cursor what depends on when and by whom it was read.
// One that cannot be read stands for itself, which at worst doubles an event.
func positionOf(text string) string {
	cursor, err := reader.ParseCursor(text)
	if err != nil {
		return text
	}
	return fmt.Sprintf("%d %d %d %s", cursor.Block, cursor.Seq, cursor.Branch, cursor.Detail)
}
