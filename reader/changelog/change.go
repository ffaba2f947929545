package changelog

import (
	"encoding/json"
	"time"
)

// Change is the Value, as a pointer, of an event of type "change". The event's
// Data is the row, or null after a delete.
type Change struct {
	// Table has its schema, and quotes where SQL needs them.
	Table string
	// Op is "insert", "update", "delete" or "snapshot".
	Op string
	// Key is an object with the primary key's columns as strings.
	Key        json.RawMessage
	Generation string
	// LocalSeq and ReceivedAt are this database's own. The rows of a snapshot
	// have those of the last change before it.
	LocalSeq   int64
	ReceivedAt time.Time
}
