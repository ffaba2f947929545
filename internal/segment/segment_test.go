package segment_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/pgfeed/pgfeed/internal/segment"
)

func sample(random *rand.Rand, entries int) segment.Segment {
	s := segment.Begin(segment.Position{Seq: 40, At: 1_700_000_000_000_000, Generation: "first"})
	value := func() []byte {
		return [][]byte{nil, {}, []byte(`{"id":7}`), bytes.Repeat([]byte{byte(random.IntN(256))}, 300)}[random.IntN(4)]
	}
	for range entries {
		e := segment.Entry{
			Kind: segment.Kind(random.IntN(5)), At: s.Last.At + 1 + random.Int64N(1000), Tx: s.Last.Seq + 1 - random.Int64N(3), WrittenAt: random.Int64N(s.Last.At),
			Table: []string{"", "public.a", "public.b"}[random.IntN(3)],
		}
		if e.Kind >= segment.Loss {
			e.Notice = &segment.Notice{Reason: "why", Generation: fmt.Sprint(e.At), Columns: []segment.Column{{Name: "id", Type: "integer"}}, ChangesRows: true}
		} else {
			e.Key, e.Data, e.Old, e.Context = value(), value(), value(), value()
		}
		s.Add(e)
	}
	s.Last.OpenTx = 41
	return s
}

func TestSegmentComesBackAsItWas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, entries := range []int{1, 2, 3, 500} {
		s := sample(random, entries)
		row := s.Row(1, nil)
		if opened, err := row.Open(); err != nil || !reflect.DeepEqual(opened, s) {
			t.Errorf("%d entries come back otherwise, with %v", entries, err)
		}
	}
}

func TestDamagedSegmentIsAnErrorAndNeverAGap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, entries := range []int{2, 60} {
		s := sample(random, entries)
		row := s.Row(1, nil)
		for whole := row.Entries; len(row.Entries) > 0; {
			row.Entries = whole[:len(row.Entries)-1]
			if _, err := row.Open(); err == nil {
				t.Fatalf("%d of its %d bytes were taken for a segment", len(row.Entries), len(whole))
			}
		}
	}
}

func TestKeyIsCompactAndStaysDistinct(t *testing.T) {
	for stored, want := range map[string]string{
		`{"a b" : "x \" y", "c" : "\\"}`: `{"a b":"x \" y","c":"\\"}`,
		"{\"id\" : \"é\xe8\uFFFD\"}":     "{\"id\":\"é\\\\xe8\uFFFD\"}",
	} {
		if got := string(segment.AppendKey(nil, []byte(stored))); got != want {
			t.Errorf("%q becomes %q", stored, got)
		}
	}
}

func FuzzSegment(f *testing.F) {
	s := sample(rand.New(rand.NewPCG(5, 6)), 2)
	row := s.Row(1, nil)
	f.Add(row.Entries)
	f.Fuzz(func(t *testing.T, entries []byte) {
		damaged := row
		damaged.Entries = entries
		opened, err := damaged.Open()
		if err != nil {
			return
		}
		// Another letter in a value is another valid segment.
		if opened.Last != s.Last || len(opened.Entries) == 0 {
			t.Errorf("it opens as %+v", opened)
		}
		again := opened.Row(1, nil)
		if reopened, err := again.Open(); err != nil || reopened.Last != opened.Last || len(reopened.Entries) != len(opened.Entries) {
			t.Errorf("%+v is stored as %+v, with %v", opened, reopened, err)
		}
	})
}
