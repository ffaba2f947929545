// Package ledger is the client of the promise: it appends each event, drops on
// a fork, and objects to anything that a stream must never do. It reads only
// the JSON of the protocol, and shares no code with the server.
package ledger

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Message is any message of a stream.
type Message struct {
	Type     string          `json:"type"`
	Cursor   string          `json:"cursor"`
	BlockNum int64           `json:"block_num"`
	Seq      int64           `json:"seq"`
	Data     json.RawMessage `json:"data"`

	Head       int64  `json:"head"`
	Final      int64  `json:"final"`
	Live       bool   `json:"live"`
	Generation string `json:"generation"`

	Code    string `json:"code"`
	Message string `json:"message"`
	Retry   bool   `json:"retry"`
	Oldest  int64  `json:"oldest"`
}

// Parse decodes a message.
func Parse(text []byte) (message Message, err error) {
	if err := json.Unmarshal(text, &message); err != nil {
		return Message{}, fmt.Errorf("%w in %.200q", err, text)
	}
	return message, nil
}

// Entry identifies an event.
type Entry struct {
	Block, Seq int64
	ID         string
}

// Ledger is what one client holds.
type Ledger struct {
	Entries []Entry
	// Cursor is the last one received.
	Cursor string
	// Forks has the block of each fork received.
	Forks []int64
	// Complete is the block through which the client has been told that it has everything.
	Complete int64
	// promised is the highest block that any message has called final.
	promised int64
}

// Apply takes the next message.
func (l *Ledger) Apply(m Message) error {
	if m.Cursor == "" {
		return fmt.Errorf("%s has no cursor: %s %s", m.Type, m.Code, m.Message)
	}
	l.Cursor = m.Cursor
	switch m.Type {
	case "subscribed":
		l.promised = max(l.promised, m.Final)
	case "progress":
		if m.Final < l.Complete {
			return fmt.Errorf("final went back from %d to %d", l.Complete, m.Final)
		}
		l.Complete, l.promised = m.Final, max(l.promised, m.Final)
	case "fork":
		if m.BlockNum <= l.promised {
			return fmt.Errorf("a fork at %d undoes what is final through %d", m.BlockNum, l.promised)
		}
		l.Forks = append(l.Forks, m.BlockNum)
		l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.Block >= m.BlockNum })
	default:
		return l.append(m.entry())
	}
	return nil
}

func (m Message) entry() Entry {
	var data struct {
		Trace struct{ ID string }
	}
	_ = json.Unmarshal(m.Data, &data) // A malformed trace has no id.
	return Entry{Block: m.BlockNum, Seq: m.Seq, ID: data.Trace.ID}
}

func (l *Ledger) append(entry Entry) error {
	if entry.Block <= l.Complete {
		return fmt.Errorf("%v came after the stream was complete through %d", entry, l.Complete)
	}
	if n := len(l.Entries); n > 0 {
		if last := l.Entries[n-1]; cmp.Or(cmp.Compare(entry.Block, last.Block), cmp.Compare(entry.Seq, last.Seq)) <= 0 {
			return fmt.Errorf("%v came after %v", entry, last)
		}
	}
	l.Entries = append(l.Entries, entry)
	return nil
}

// Differs describes the first difference from what the client should hold, or is nil.
func (l *Ledger) Differs(want []Entry) error {
	for i := range max(len(want), len(l.Entries)) {
		switch {
		case i == len(l.Entries):
			return fmt.Errorf("%d of %d events are missing, from %v", len(want)-i, len(want), want[i])
		case i == len(want):
			return fmt.Errorf("%d events too many, from %v", len(l.Entries)-i, l.Entries[i])
		case l.Entries[i] != want[i]:
			return fmt.Errorf("event %d is %v, and should be %v", i, l.Entries[i], want[i])
		}
	}
	return nil
}
