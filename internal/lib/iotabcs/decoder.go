// Package iotabcs reads IOTA's transactions, effects and balance changes. It
// trusts no byte: its work and memory are in proportion to the input, and what
// is malformed or of an unknown version yields nil. Results point into the input.
package iotabcs

import (
	"unicode/utf8"

	"github.com/pgfeed/pgfeed/internal/lib/bcs"
)

// These are wider than the chain admits: for a name or a type, and for a list in a transaction.
const (
	maxTextBytes = 16 << 10
	maxListed    = 4096
)

// decoder adds IOTA's types to BCS's. Each is read by a method that stands beside that type.
type decoder struct{ bcs.Reader }

func newDecoder(stored []byte) *decoder { return &decoder{bcs.NewReader(stored)} }

func (d *decoder) text() string {
	text := d.Bytes()
	if len(text) > maxTextBytes || !utf8.Valid(text) {
		d.Fail()
		return ""
	}
	return string(text)
}

// list reads a list of at most maxListed.
func list[T any](d *decoder, read func() T) (elements []T) {
	d.Each(func() {
		if elements = append(elements, read()); len(elements) > maxListed {
			d.Fail()
		}
	})
	return elements
}

// whole returns the value if it took all the bytes and no more.
func whole[T any](d *decoder, value *T) *T {
	if !d.Done() {
		return nil
	}
	return value
}
