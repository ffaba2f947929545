package changelog

import (
	"encoding/json"
	"time"

	"github.com/pgfeed/pgfeed/internal/segment"
)

// The types of this source's messages. All but the first go only to streams that include them.
const (
	typeChange = "change"
	typeCommit = "commit"
	typeReset  = "reset"
	typeSchema = "schema"
)

// Change is the Value, as a pointer, of an event of type "change". The event's
// Data is the row, or null after a delete.
type Change struct {
	// Table has its schema, and quotes where SQL needs them.
	Table string
	// Op is "insert", "update", "delete" or "snapshot".
	Op string
	// Key is an object with the key's columns as strings.
	Key        json.RawMessage
	Generation string
	// LocalSeq and ReceivedAt are this database's own. The rows of a snapshot
	// have those of the last change before it.
	LocalSeq   int64
	ReceivedAt time.Time
	// Tx is the LocalSeq of its transaction's first change, and WrittenAt is when
	// the writer made it. Both are zero for the rows of a snapshot.
	Tx        int64
	WrittenAt time.Time
	// Old is the row before an update or a delete, and Context is what the writer set
	// pgfeed.context to. Each is nil unless the stream includes it and it is known.
	Old, Context json.RawMessage

	entry *entry
}

// Commit is the Value of an event of type "commit", which follows a stream's last change of a transaction.
type Commit struct {
	Tx int64 `json:"tx"`
}

// Loss is the Value of an event of type "reset". Rows of the table may have come or gone unlogged.
type Loss struct {
	// Table is empty if the loss concerns every table.
	Table  string `json:"table,omitempty"`
	Reason string `json:"reason"`
	// Generation is the one that begins with the loss.
	Generation string `json:"generation"`

	stored *segment.Entry
}

// Schema is the Value of an event of type "schema". The table's columns or their types have changed.
type Schema struct {
	Table   string   `json:"table"`
	Columns []Column `json:"columns"`

	stored *segment.Entry
}

// Column is one of those that are logged. Its type is spelled as in SQL.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}
