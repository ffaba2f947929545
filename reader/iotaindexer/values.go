package iotaindexer

import "time"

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
	// Events has them all, whatever the filter.
	Events []*Event

	mark       int64
	eventCount int
	keys       []string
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

	keys []string
}
