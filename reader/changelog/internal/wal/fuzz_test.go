package wal

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// Writers choose the texts in a tuple, and so what these parsers read.
func FuzzTuples(f *testing.F) {
	f.Add([]byte("O\x00\x02t\x00\x00\x00\x01anN\x00\x02ut\x00\x00\x00\x07{a,\"b\"}"), `a"b`, `NULL`)
	f.Fuzz(func(t *testing.T, tuples []byte, first, second string) {
		before, after, _ := readChange(tuples, nil, nil)
		for _, v := range slices.Concat(before, after) {
			for _, form := range []string{"number", "timestamptz", "[,timestamp", "[;text"} {
				appendValue(nil, form, v.text)
			}
		}
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
		spelled := appendValue(nil, "[,text", []byte(`[0:2]={"`+quote(first)+`",NULL,"`+quote(second)+`"}`))
		var got []*string
		if err := json.Unmarshal(spelled, &got); err != nil || len(got) != 3 || got[1] != nil {
			t.Fatalf("%s: %v", spelled, err)
		}
		if utf8.ValidString(first+" "+second) && (*got[0] != first || *got[2] != second) {
			t.Fatalf("%q and %q become %s", first, second, spelled)
		}
	})
}
