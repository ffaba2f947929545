package bcs_test

import (
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/bcs"
)

func TestValuesAreReadInOrder(t *testing.T) {
	r := bcs.NewReader([]byte("\x01\x34\x12\x80\x01\x02hi"))
	flag, short, long, text := r.Bool(), r.U16(), r.ULEB(128), string(r.Bytes())
	if !flag || short != 0x1234 || long != 128 || text != "hi" || !r.Done() {
		t.Errorf("got %v, %#x, %d and %q, with %d bytes left", flag, short, long, text, r.Len())
	}
}

func TestMalformedInputGivesZerosFromThenOn(t *testing.T) {
	for name, test := range map[string]struct {
		input string
		read  func(*bcs.Reader) int
	}{
		"a number that is cut short":   {"\x01\x02\x03", func(r *bcs.Reader) int { return int(r.U32()) }},
		"a ULEB with a needless byte":  {"\x81\x00\x07", func(r *bcs.Reader) int { return r.ULEB(9) }},
		"an index past the end":        {"\x03\x07", func(r *bcs.Reader) int { return r.Index(3) }},
		"an index of nothing":          {"\x00\x07", func(r *bcs.Reader) int { return r.Index(0) }},
		"a list longer than the input": {"\x02\x07", (*bcs.Reader).Count},
	} {
		t.Run(name, func(t *testing.T) {
			r := bcs.NewReader([]byte(test.input))
			if got := test.read(&r); got != 0 || !r.Failed() || r.Done() || r.U8() != 0 {
				t.Errorf("got %d, and Failed is %v", got, r.Failed())
			}
		})
	}
}
