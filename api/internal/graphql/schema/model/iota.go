package model

import (
	"encoding/base64"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

// Payload is a [TransactionBlock] or an [Event]. The schema also allows [Lagged].
type Payload any

// Lagged is never sent. It lets the queries that were written for IOTA's own server pass.
type Lagged struct{ Count int }

// TransactionBlock is a transaction.
type TransactionBlock struct {
	message
	Digest, KindName string
	TxSeq            int64
	Sender           *Address
	IndexedOnNode    bool

	stored *iotaindexer.Transaction
}

func newTransactionBlock(m message, t *iotaindexer.Transaction) *TransactionBlock {
	return &TransactionBlock{
		message: m, stored: t,
		Digest: t.Digest, KindName: strings.ToUpper(t.Kind), TxSeq: t.Seq, Sender: sender(t.Sender), IndexedOnNode: true,
	}
}

// BCS returns the signed transaction.
func (b *TransactionBlock) BCS() string { return base64.StdEncoding.EncodeToString(b.stored.BCS) }

// Effects returns what came of the transaction.
func (b *TransactionBlock) Effects() *TransactionBlockEffects {
	t := b.stored
	effects := &TransactionBlockEffects{
		TransactionBlock: b, Status: "FAILURE", Timestamp: timestamp(t.Time), Checkpoint: Checkpoint{SequenceNumber: t.Checkpoint},
	}
	if t.Succeeded {
		effects.Status = "SUCCESS"
	}
	if t.CheckpointDigest != "" {
		effects.Checkpoint.Digest, effects.Epoch = &t.CheckpointDigest, &Epoch{t.Epoch}
	}
	return effects
}

// TransactionBlockEffects is what came of a transaction.
type TransactionBlockEffects struct {
	TransactionBlock  *TransactionBlock
	Status, Timestamp string
	Checkpoint        Checkpoint
	Epoch             *Epoch
}

// BCS returns the effects as they are stored.
func (e *TransactionBlockEffects) BCS() string {
	return base64.StdEncoding.EncodeToString(e.TransactionBlock.stored.EffectsBCS)
}

// Checkpoint has no digest once its row has been pruned.
type Checkpoint struct {
	SequenceNumber int64
	Digest         *string
}

// Epoch is known by its number alone.
type Epoch struct{ EpochID int64 }

// Event is a Move event.
type Event struct {
	message
	EventSeq      int64
	SendingModule MoveModule
	Sender        *Address
	Type          MoveType

	stored *iotaindexer.Event
}

func newEvent(m message, e *iotaindexer.Event) *Event {
	return &Event{
		message: m, stored: e,
		EventSeq: e.Seq, SendingModule: MoveModule{e.Module, Address{e.Package}}, Sender: sender(e.Sender), Type: MoveType{e.Type},
	}
}

// TransactionBlock returns the transaction that emitted the event.
func (e *Event) TransactionBlock() *TransactionBlock {
	return newTransactionBlock(e.message, e.stored.Transaction)
}

// Timestamp returns the time of the checkpoint.
func (e *Event) Timestamp() string { return timestamp(e.stored.Transaction.Time) }

// BCS returns the contents of the Move struct.
func (e *Event) BCS() string { return base64.StdEncoding.EncodeToString(e.stored.BCS) }

// Address is an account or a package.
type Address struct{ Address string }

// MoveModule is a module of a package.
type MoveModule struct {
	Name    string
	Package Address
}

// MoveType is a type, with its addresses in full.
type MoveType struct{ Repr string }

// sender is nil for the zero address, which stands for the system.
func sender(address string) *Address {
	if strings.Trim(address, "0x") == "" {
		return nil
	}
	return &Address{address}
}

// timestamp has three digits of milliseconds or none, as IOTA's own server writes it.
func timestamp(t time.Time) string {
	return strings.Replace(t.UTC().Format("2006-01-02T15:04:05.000Z"), ".000Z", "Z", 1)
}
