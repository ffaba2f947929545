package driver

import (
	"encoding/json"
	"testing"

	"github.com/pgfeed/pgfeed/reader"
)

func TestEventWithAnotherCursorKeepsTheRest(t *testing.T) {
	cursors := []reader.Cursor{{Source: 'm', Place: reader.EndOf(-1)}, {Source: 'm', Place: reader.Place{Block: 298284000, Seq: 7}, Detail: "\x00\xff"}}
	original := NewEvent("trace", cursors[0], nil, []byte(`,"seq":7`), []byte(`{"cursor":"x"}`))
	before := string(original.JSON)
	copied := original.WithCursor(cursors[1])
	var decoded struct {
		Seq    int
		Cursor string
		Data   json.RawMessage
	}
	if err := json.Unmarshal(copied.JSON, &decoded); err != nil || string(original.JSON) != before {
		t.Fatalf("%s became %s: %v", original.JSON, copied.JSON, err)
	}
	if decoded.Seq != 7 || decoded.Cursor != cursors[1].String() || decoded.Cursor != string(copied.CursorText()) || string(decoded.Data) != string(copied.Data) {
		t.Errorf("got %s", copied.JSON)
	}
}
