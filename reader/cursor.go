package reader

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"strings"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
)

const (
	cursorVersion   = 1
	maxCursorLength = 16 << 10
	checksumLength  = 4
	// The version, the source and the branch precede the varints.
	cursorHeaderLength = 1 + 1 + 8

	endOfBlock = math.MaxInt64
)

// Place is a point on one branch of a source's history.
type Place struct {
	// Block is the unit that the source commits: a block or a checkpoint.
	Block int64
	// Seq orders the events within a block.
	Seq int64
}

// EndOf returns the place after every event of a block.
func EndOf(block int64) Place { return Place{Block: block, Seq: endOfBlock} }

// Compare orders two places of one branch.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Block, other.Block), cmp.Compare(p.Seq, other.Seq))
}

// WholeBlock returns the last block that lies wholly at or before p.
func (p Place) WholeBlock() int64 {
	if p.Seq == endOfBlock {
		return p.Block
	}
	return p.Block - 1
}

// Cursor resumes a stream on any instance, with any filter. Applications keep
// its String form and leave the fields to sources.
type Cursor struct {
	Place
	// Source keeps one kind of source from reading another's Detail.
	Source byte
	// Branch is equal in two cursors at one place if the same events led there.
	Branch uint64
	// Final is the highest block known to be final. It may lie past the place.
	Final int64
	// Floor hides the events of lower blocks, also when a fork replaces them.
	Floor int64
	// Detail is whatever else the source needs to verify the place.
	Detail string
	// Seal ties the cursor to the grant under which it was given, and is empty otherwise. It is URL-safe text that begins with a dot.
	Seal string
}

// String returns the URL-safe form that clients store.
func (c Cursor) String() string { return string(c.Append(nil)) }

// Append adds what String returns to some text.
func (c Cursor) Append(text []byte) []byte {
	raw := append(make([]byte, 0, 96), cursorVersion, c.Source)
	raw = binary.BigEndian.AppendUint64(raw, c.Branch)
	// Seq+1 wraps around at the end of a block, and the mask makes that a zero.
	raw = varint.Append(raw, c.Block, (c.Seq+1)&endOfBlock, c.Block-c.Final, c.Floor)
	raw = append(raw, c.Detail...)
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return append(base64.RawURLEncoding.AppendEncode(text, raw), c.Seal...)
}

// ParseCursor checks the form alone. The checksum catches a cursor that was cut or
// mistyped; what a forged one claims is for its source to verify, and its seal for the hub.
func ParseCursor(text string) (Cursor, error) {
	damaged := badCursor("it is damaged or is not a pgfeed cursor; pass it exactly as it was received")
	if len(text) > maxCursorLength {
		return Cursor{}, damaged
	}
	var seal string
	if dot := strings.IndexByte(text, '.'); dot >= 0 {
		text, seal = text[:dot], text[dot:]
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(raw) < cursorHeaderLength+checksumLength {
		return Cursor{}, damaged
	}
	raw, checksum := raw[:len(raw)-checksumLength], raw[len(raw)-checksumLength:]
	if crc32.ChecksumIEEE(raw) != binary.BigEndian.Uint32(checksum) {
		return Cursor{}, damaged
	}
	if raw[0] != cursorVersion {
		return Cursor{}, badCursor(fmt.Sprintf("it has format %d, which needs a newer pgfeed", raw[0]))
	}

	c := Cursor{Source: raw[1], Branch: binary.BigEndian.Uint64(raw[2:]), Seal: seal}
	var reversible int64
	detail, ok := varint.Scan(raw[cursorHeaderLength:], &c.Block, &c.Seq, &reversible, &c.Floor)
	c.Final = c.Block - reversible
	if !ok || c.Seq < 0 || !inRange(c.Block) || !inRange(c.Final) || !inRange(c.Floor) {
		return Cursor{}, damaged
	}
	c.Seq = (c.Seq - 1) & endOfBlock
	c.Detail = string(detail)
	return c, nil
}

// maxPosition is the largest integer that every JSON client reads exactly.
const maxPosition = 1<<53 - 1

// inRange admits -1, the end of the block before the first.
func inRange(position int64) bool { return position >= -1 && position <= maxPosition }

func badCursor(reason string) *Error {
	return &Error{Code: CodeBadRequest, Field: "cursor", Reason: reason, Message: "cursor: " + reason}
}
