package move

import (
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/pgfeed/pgfeed/internal/lib/bcs"
)

var (
	errMismatch = undecodable("the value does not match its type")
	errLeftOver = undecodable("the value has bytes left over")
	errNotUTF8  = undecodable("the value has a string that is not UTF-8")
)

// AppendJSON adds a value in the form of GraphQL's json field. On an error it returns to as it was.
func (l *Layout) AppendJSON(to, encoded []byte) ([]byte, error) {
	return l.appendValue(to, encoded, jsonForm)
}

// AppendData adds a value as GraphQL's MoveData. On an error it returns to as it was.
func (l *Layout) AppendData(to, encoded []byte) ([]byte, error) {
	return l.appendValue(to, encoded, dataForm)
}

func (l *Layout) appendValue(to, encoded []byte, f form) ([]byte, error) {
	if len(encoded) > maxValueBytes {
		return to, errValueTooLarge
	}
	d := decoder{Reader: bcs.NewReader(encoded), form: f, end: len(to) + min(baseOutput+outputPerByte*len(encoded), maxOutputBytes)}
	out := d.value(to, l.root)
	switch {
	case d.err != nil:
		return to, d.err
	case d.Failed():
		return to, errMismatch
	case d.Len() > 0:
		return to, errLeftOver
	}
	return out, nil
}

// decoder writes one value. Every step reads or writes a byte, so the limit on output bounds its time.
type decoder struct {
	bcs.Reader
	form form
	// end is the length that the output must not pass.
	end int
	err error
}

func (d *decoder) stop(err error) {
	if !d.Failed() {
		d.err = err
		d.Fail()
	}
}

func (d *decoder) value(to []byte, n *node) []byte {
	wrapper := &wrappers[d.form][n.kind]
	to = append(to, wrapper.open...)
	switch n.kind {
	case kindBool:
		to = strconv.AppendBool(to, d.Bool())
	case kindU8:
		to = strconv.AppendUint(to, uint64(d.U8()), 10)
	case kindU16:
		to = strconv.AppendUint(to, uint64(d.U16()), 10)
	case kindU32:
		to = strconv.AppendUint(to, uint64(d.U32()), 10)
	case kindU64:
		to = strconv.AppendUint(to, d.U64(), 10)
	case kindU128:
		to = appendWide(to, d.Fixed(16))
	case kindU256:
		to = appendWide(to, d.Fixed(32))
	case kindAddress, kindID, kindUID:
		if d.form == jsonForm {
			to = hex.AppendEncode(to, d.Fixed(32))
		} else {
			to = appendBytes(to, d.Fixed(32))
		}
	case kindString:
		text := d.Bytes()
		if !utf8.Valid(text) {
			d.stop(errNotUTF8)
		}
		to = appendEscaped(to, text)
	case kindOption:
		if d.Bool() {
			to = d.value(to, n.element)
		} else {
			to = append(to, "null"...)
		}
	case kindVector:
		to = d.elements(to, n.element)
	case kindStruct:
		to = d.fields(to, &n.variants[0])
	case kindEnum:
		if i := d.Index(len(n.variants)); !d.Failed() {
			to = d.fields(to, &n.variants[i])
		}
	}
	to = append(to, wrapper.close...)
	if len(to) > d.end {
		d.stop(errOutputTooLarge)
	}
	return to
}

func (d *decoder) elements(to []byte, element *node) []byte {
	if element.kind == kindU8 && d.form == jsonForm {
		return appendBytes(to, d.Bytes())
	}
	for i, count := 0, d.ULEB(math.MaxInt32); i < count && !d.Failed(); i++ {
		to = d.value(append(to, comma(i)...), element)
	}
	return to
}

func (d *decoder) fields(to []byte, v *variant) []byte {
	to = append(to, v.open[d.form]...)
	for i := 0; i < len(v.fields) && !d.Failed(); i++ {
		f := &v.fields[i]
		to = d.value(append(to, f.label[d.form]...), f.node)
	}
	return append(to, v.close[d.form]...)
}
