package store

import (
	"encoding/json"
	"strconv"
)

// Slot is where the log stands in the WAL. Each segment has it in its place, so the two commit together.
type Slot struct {
	// All that committed before LSN is in the log.
	LSN uint64 `json:"lsn"`
	// OpenCommit is that of a transaction whose first OpenChanges are in the log too.
	OpenCommit  uint64 `json:"open_commit,omitempty"`
	OpenChanges int64  `json:"open_changes,omitempty"`
	// Stamp is pgfeed.slot_stamp as the slot was made, and Monetary the lc_monetary under which it is read.
	Stamp    string `json:"stamp"`
	Monetary string `json:"monetary"`
	// IsJoining says that the inbox still has rows from before the slot, and IsLeaving that tables are getting their triggers back.
	IsJoining bool `json:"is_joining,omitempty"`
	IsLeaving bool `json:"is_leaving,omitempty"`
	// StoredAt is the time of the append.
	StoredAt int64 `json:"stored_at"`
	// BehindAt, unless it is 0, says that more waits, and that the last transaction here committed then.
	BehindAt int64 `json:"behind_at,omitempty"`
}

func slotOf(place json.RawMessage) *Slot {
	var parsed struct{ Slot *Slot }
	_ = json.Unmarshal(place, &parsed) // A log without a place has no slot.
	return parsed.Slot
}

// IsRead reports whether changes come through the slot, and through it alone. The slot may be nil.
func (s *Slot) IsRead() bool { return s != nil && !s.IsJoining }

// IsBehind reports whether the slot's reader knows of commits that the log lacks. The slot may be nil.
func (s *Slot) IsBehind() bool { return s != nil && (s.IsJoining || s.BehindAt != 0) }

// IDs are of transactions or of tables. In JSON they are the text of an array, which Postgres reads quickly.
type IDs []uint32

// MarshalText implements [encoding.TextMarshaler].
func (ids IDs) MarshalText() ([]byte, error) {
	text := []byte{'{'}
	for i, id := range ids {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendUint(text, uint64(id), 10)
	}
	return append(text, '}'), nil
}
