package iotaindexer

import (
	"encoding/binary"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const (
	cursorSource = 'i'

	// A place's Seq is a transaction's number, and below it a count of its events.
	eventBits = 20
	allEvents = 1<<eventBits - 1
	maxTx     = 1<<(62-eventBits) - 1
)

// position is a point between two messages.
type position struct {
	checkpoint int64
	// ended says that the checkpoint has no more transactions.
	ended bool
	// tx is the last transaction begun, and events how many of its events are
	// past. It is allEvents once they all are.
	tx, events int64

	// chain and mark are the first bytes of the digests of the first checkpoint
	// and of this one. Either is 0 where it is not known.
	chain uint64
	mark  int64
	floor int64
}

// endOf returns the position after a checkpoint whose last transaction, or that of an earlier one, is tx.
func endOf(checkpoint, tx int64, digest []byte) position {
	return position{checkpoint: checkpoint, ended: true, tx: tx, events: allEvents, mark: markOf(digest)}
}

func markOf(digest []byte) int64 {
	if len(digest) < 4 {
		return 0
	}
	return int64(binary.BigEndian.Uint32(digest))
}

// nextTx is the first transaction that has messages after the position.
func (p position) nextTx() int64 {
	if p.events == allEvents {
		return p.tx + 1
	}
	return p.tx
}

func (p position) place() reader.Place {
	if p.ended {
		return reader.EndOf(p.checkpoint)
	}
	return reader.Place{Block: p.checkpoint, Seq: p.tx<<eventBits | p.events}
}

func (p position) cursor(final int64) reader.Cursor {
	detail := varint.Append(nil, p.mark)
	if p.ended {
		detail = varint.Append(detail, p.tx)
	}
	return reader.Cursor{Place: p.place(), Source: cursorSource, Branch: p.chain, Final: final, Floor: p.floor, Detail: string(detail)}
}

func decodePosition(cursor reader.Cursor) (position, error) {
	p := position{
		checkpoint: cursor.Block, ended: cursor.WholeBlock() == cursor.Block,
		tx: cursor.Seq >> eventBits, events: cursor.Seq & allEvents, chain: cursor.Branch, floor: cursor.Floor,
	}
	numbers := []*int64{&p.mark}
	if p.ended {
		numbers = append(numbers, &p.tx)
	}
	if rest, ok := varint.Scan([]byte(cursor.Detail), numbers...); !ok || len(rest) > 0 || p.tx < -1 || p.tx > maxTx {
		return position{}, pgread.ErrDamagedCursor
	}
	return p, nil
}
