package iotaindexer

import (
	"encoding/json"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/move"
)

// Transaction is the Value, as a pointer, of an event of type "transaction".
// Digests are in Base58, and addresses are 0x and 64 hex digits.
type Transaction struct {
	Checkpoint int64
	// CheckpointDigest is empty, and Epoch is -1, if the checkpoint's own row has been pruned.
	CheckpointDigest string
	Epoch            int64
	// Seq numbers the transactions of the whole chain.
	Seq    int64
	Digest string
	// Sender is the zero address for a system transaction.
	Sender string
	// Kind is a value of the filter "kinds", such as "programmable".
	Kind      string
	Succeeded bool
	Time      time.Time
	// BCS is the signed transaction.
	BCS, EffectsBCS []byte
	// BalanceChangesBCS has the elements of the indexer's column balance_changes. It is nil if there is no such column.
	BalanceChangesBCS [][]byte
	// Events has them all, whatever the filter.
	Events []*Event

	mark       int64
	eventCount int
	keys       []string
	// unknown has an [unknownKey] for each field whose keys could not be found.
	unknown []string
}

// Event is the Value, as a pointer, of an event of type "event".
type Event struct {
	Transaction *Transaction
	// Seq numbers the events of the transaction.
	Seq int64
	// Package and Module are where the function is that the transaction called.
	Package, Module string
	Type            string
	Sender          string
	// BCS is the contents of the Move struct.
	BCS []byte
	// JSON is their value, as IOTA's own server spells it. If it is nil, DecodeError
	// says why, or is empty because the table packages cannot be read.
	JSON        json.RawMessage
	DecodeError string

	keys   []string
	layout *move.Layout
	// lacksPackage says that the fault is the database's, and not the value's.
	lacksPackage bool
}

// Data returns the value with the kind of each part, as IOTA's MoveData, or nil if it cannot be decoded.
func (e *Event) Data() json.RawMessage {
	if e.JSON == nil {
		return nil
	}
	data, err := e.layout.AppendData(nil, e.BCS)
	if err != nil {
		return nil
	}
	return data
}

// Layout returns the type's MoveTypeLayout and its abilities, or nil if they are not known.
func (e *Event) Layout() (layout json.RawMessage, abilities []string) {
	if e.layout == nil {
		return nil, nil
	}
	return e.layout.AppendLayout(nil), e.layout.Abilities()
}

func transactionOf(message any) *Transaction {
	if e, isEvent := message.(*Event); isEvent {
		return e.Transaction
	}
	return message.(*Transaction)
}
