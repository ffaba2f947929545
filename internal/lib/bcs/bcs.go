// Package bcs reads the primitives of Binary Canonical Serialization, which
// Move's values and bytecode and IOTA's transactions are made of.
package bcs

import "encoding/binary"

// Reader reads from a slice, and its results point into it. After a read has
// failed, nothing is left and every read gives zeros, so callers check only once.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader at the start of data.
func NewReader(data []byte) Reader { return Reader{rest: data} }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Failed reports whether the input is malformed.
func (r *Reader) Failed() bool { return r.failed }

// Len returns how many bytes are left.
func (r *Reader) Len() int { return len(r.rest) }

// Done reports whether the input was well formed, and has all been read.
func (r *Reader) Done() bool { return !r.failed && len(r.rest) == 0 }

// Fixed reads length bytes. The length must not come unchecked from the input,
// since a read that fails allocates that many zeros.
func (r *Reader) Fixed(length int) []byte {
	if length > len(r.rest) {
		r.Fail()
		return make([]byte, length)
	}
	taken := r.rest[:length]
	r.rest = r.rest[length:]
	return taken
}

// U8 reads a byte.
func (r *Reader) U8() byte { return r.Fixed(1)[0] }

// U16 reads a little-endian number of 2 bytes.
func (r *Reader) U16() uint16 { return binary.LittleEndian.Uint16(r.Fixed(2)) }

// U32 reads a little-endian number of 4 bytes.
func (r *Reader) U32() uint32 { return binary.LittleEndian.Uint32(r.Fixed(4)) }

// U64 reads a little-endian number of 8 bytes.
func (r *Reader) U64() uint64 { return binary.LittleEndian.Uint64(r.Fixed(8)) }

// Address reads an account's address or an object's id.
func (r *Reader) Address() [32]byte { return [32]byte(r.Fixed(32)) }

// ULEB reads a ULEB128 of at most limit, which must be in its shortest form.
func (r *Reader) ULEB(limit int) int {
	n, length := binary.Uvarint(r.rest)
	if length <= 0 || limit < 0 || n > uint64(limit) || length > 1 && r.rest[length-1] == 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[length:]
	return int(n)
}

// Index reads the number of one of count things, such as an enum's variants.
func (r *Reader) Index(count int) int { return r.ULEB(count - 1) }

// Bool reads a boolean, or whether an option has a value.
func (r *Reader) Bool() bool { return r.Index(2) == 1 }

// Count reads the length of a list whose elements take at least a byte each.
func (r *Reader) Count() int {
	n := r.ULEB(len(r.rest))
	if n > len(r.rest) {
		r.Fail()
		return 0
	}
	return n
}

// Each calls read for each element of a list, until a read fails.
func (r *Reader) Each(read func()) {
	for n := r.Count(); n > 0 && !r.failed; n-- {
		read()
	}
}

// Bytes reads a list of bytes.
func (r *Reader) Bytes() []byte { return r.Fixed(r.Count()) }
