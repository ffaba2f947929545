package frames

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"sync"
)

// deflatedFrame is a text frame with the bit of RFC 7692 set.
const deflatedFrame = textFrame | 0x40

var deflaters = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
	return deflater
}}

// Deflate compresses the beginning of a message without regard to any before it, so that the
// result serves every connection that has agreed to compression.
func Deflate(message []byte) []byte {
	var out bytes.Buffer
	deflater := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(&out)
	_, _ = deflater.Write(message) // A buffer takes everything.
	_ = deflater.Flush()
	return bytes.Clone(out.Bytes())
}

// Deflated adds one WebSocket message: what [Deflate] has returned, and then a short ending that is not compressed.
func (b *Buffer) Deflated(beginning []byte, ending ...[]byte) {
	// The ending is a stored block (RFC 1951, section 3.2.4). The last zero begins an empty one, which the receiver completes.
	stored := append(make([]byte, 0, 64), 0, 0, 0, 0, 0)
	for _, part := range ending {
		stored = append(stored, part...)
	}
	length := uint16(len(stored) - 5)
	binary.LittleEndian.PutUint16(stored[1:], length)
	binary.LittleEndian.PutUint16(stored[3:], ^length)
	b.add(deflatedFrame, beginning, append(stored, 0))
}
