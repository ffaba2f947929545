package memento

import (
	"encoding/binary"
	"hash/fnv"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const cursorSource = 'm'

// position is a cursor with its detail spelled out.
type position struct {
	reader.Place
	final, floor int64

	// anchor is the last trace at or before the place, whatever the filter.
	// While TRANSACTIONS has it, everything before it stands as it was read.
	anchor traceID
	// log is how far EVENT_LOG has been replayed.
	log logMark
	// master is the writer that was in charge.
	master int64
	// forkAnnounced says that the stream has not moved since a fork, whose row
	// in the log may be yet to come.
	forkAnnounced bool

	// emptyThrough is the last block before the next trace, as far as is known.
	emptyThrough int64
	// quietAt is the Unix time of the last read, if that found no traces at all,
	// or found the tip well past the anchor.
	quietAt int64
}

// traceID tells a trace from any that a fork puts in its place. The zero
// value stands for no trace.
type traceID struct {
	block, seq int64
	// micros is the block's time, which also lets TimescaleDB skip chunks.
	micros int64
	// digest covers the three numbers and the transaction's id.
	digest uint64
}

func identify(block, seq, micros int64, trxID []byte) traceID {
	var numbers [3 * binary.MaxVarintLen64]byte
	hash := fnv.New64a()
	_, _ = hash.Write(varint.Append(numbers[:0], block, seq, micros))
	_, _ = hash.Write(trxID)
	return traceID{block: block, seq: seq, micros: micros, digest: hash.Sum64() | 1}
}

func (t traceID) exists() bool { return t.digest != 0 }

// lowerBounds returns a seq below, and a time not above, every later trace.
func (t traceID) lowerBounds() (seq int64, blockTime time.Time) {
	if !t.exists() {
		return -1, time.Time{}
	}
	return t.seq, time.UnixMicro(t.micros).UTC()
}

// logMark is a row of EVENT_LOG. Ids are reused and differ between databases,
// so it counts only where that id still has that block. Zero is an empty log.
type logMark struct {
	id, block int64
}

// noLogMark belongs to streams that do not read the log.
var noLogMark = logMark{id: -1}

func (p position) cursor() reader.Cursor {
	var announced int64
	if p.forkAnnounced {
		announced = 1
	}
	detail := varint.Append(make([]byte, 0, 64),
		p.Block-p.anchor.block, p.anchor.seq, p.anchor.micros, p.log.id, p.Block-p.log.block,
		p.master, announced, max(p.emptyThrough-p.Block, 0), p.quietAt)
	return reader.Cursor{
		Place: p.Place, Source: cursorSource, Branch: p.anchor.digest,
		Final: p.final, Floor: p.floor, Detail: string(detail),
	}
}

func decodePosition(c reader.Cursor) (position, error) {
	p := position{Place: c.Place, final: c.Final, floor: c.Floor, anchor: traceID{digest: c.Branch}}
	var anchorDepth, logDepth, announced, emptyBlocks int64
	rest, ok := varint.Scan([]byte(c.Detail),
		&anchorDepth, &p.anchor.seq, &p.anchor.micros, &p.log.id, &logDepth,
		&p.master, &announced, &emptyBlocks, &p.quietAt)
	// Format 2 stored it negated if there is an anchor.
	p.quietAt = max(p.quietAt, -p.quietAt)
	p.anchor.block, p.log.block = p.Block-anchorDepth, p.Block-logDepth
	p.forkAnnounced, p.emptyThrough = announced != 0, p.Block+emptyBlocks

	const year10000 = 253402300800e6
	plausible := p.anchor.micros > -year10000/5 && p.anchor.micros < year10000 && emptyBlocks >= 0 &&
		(!p.anchor.exists() || anchorDepth >= 0 && p.anchor.block >= 0)
	if !ok || len(rest) > 0 || !plausible {
		return position{}, pgread.ErrDamagedCursor
	}
	return p, nil
}

// onto returns the position right after a trace.
func (p position) onto(trace traceID) position {
	p.Place, p.anchor = reader.Place{Block: trace.block, Seq: trace.seq}, trace
	p.forkAnnounced, p.emptyThrough = false, 0
	return p
}

// through returns the position at the end of a block.
func (p position) through(block int64) position {
	if end := reader.EndOf(block); end != p.Place {
		p.Place, p.forkAnnounced, p.emptyThrough = end, false, 0
	}
	return p
}
