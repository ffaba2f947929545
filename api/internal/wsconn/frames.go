package wsconn

import (
	"encoding/binary"
	"math"
	"net"
	"sync"
)

// The first byte of an unfragmented frame (RFC 6455, section 5.2).
const (
	textFrame = 0x81
	pingFrame = 0x89
	pongFrame = 0x8a
)

// Below this size, copying a part costs less than a vector of its own.
const copyLimit = 512

// Frames gathers messages for one write. A server's frames are not masked, so
// the bytes of an event go to every socket from where they lie.
type Frames struct {
	vectors net.Buffers
	// copied holds headers and small parts; those from flushed on have no vector yet.
	copied  []byte
	flushed int
}

var framesPool = sync.Pool{New: func() any { return new(Frames) }}

// NewFrames returns empty frames, which [Conn.Send] takes back.
func NewFrames() *Frames { return framesPool.Get().(*Frames) }

// Text adds one message. Its large parts must not change until it is sent.
func (f *Frames) Text(parts ...[]byte) { f.add(textFrame, parts...) }

func (f *Frames) add(kind byte, parts ...[]byte) {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	switch {
	case length < 126:
		f.copied = append(f.copied, kind, byte(length))
	case length <= math.MaxUint16:
		f.copied = binary.BigEndian.AppendUint16(append(f.copied, kind, 126), uint16(length))
	default:
		f.copied = binary.BigEndian.AppendUint64(append(f.copied, kind, 127), uint64(length))
	}
	for _, part := range parts {
		if len(part) < copyLimit {
			f.copied = append(f.copied, part...)
			continue
		}
		f.flush()
		f.vectors = append(f.vectors, part)
	}
}

func (f *Frames) flush() {
	if f.flushed < len(f.copied) {
		f.vectors, f.flushed = append(f.vectors, f.copied[f.flushed:]), len(f.copied)
	}
}

func (f *Frames) recycle() {
	clear(f.vectors)
	*f = Frames{vectors: f.vectors[:0], copied: f.copied[:0]}
	framesPool.Put(f)
}
