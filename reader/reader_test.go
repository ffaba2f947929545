package reader

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"testing"
)

var cursors = []Cursor{
	{Source: 'm', Place: EndOf(-1)},
	{Source: 'm', Place: Place{Block: 298284000, Seq: 88656190166}, Branch: 1<<64 - 1, Final: 298283670, Floor: 298283999, Detail: "\x00\xff"},
	{Source: 'm', Place: Place{Block: 5}, Final: maxPosition},
}

func TestCursorsSurviveAURL(t *testing.T) {
	for _, cursor := range cursors {
		text := cursor.String()
		parsed, err := Request{"cursor": {" " + text + "\n"}}.Cursor('m')
		if err != nil || *parsed != cursor || url.QueryEscape(text) != text {
			t.Errorf("%+v became %s and then %+v, %v", cursor, text, parsed, err)
		}
		if _, err := (Request{"cursor": {text}}).Cursor('t'); err == nil {
			t.Errorf("another source took %s", text)
		}
	}
}

func TestDamagedCursorsAreRefused(t *testing.T) {
	text := cursors[1].String()
	for i := range text {
		flipped := []byte(text)
		flipped[i] ^= 1
		for _, damaged := range []string{text[:i], text[i+1:], string(flipped)} {
			if _, err := ParseCursor(damaged); err == nil {
				t.Errorf("%s passed for %s", damaged, text)
			}
		}
	}
}

func TestListsSplitOnlyAtBareCommas(t *testing.T) {
	lists, err := Request{"a": {` x , 0x2::m::Pair<u8, Coin<a,b>>,`, `"my,table",y`}}.Lists("a", "missing")
	want := []string{"x", "0x2::m::Pair<u8, Coin<a,b>>", `"my,table"`, "y"}
	if err != nil || !slices.Equal(lists["a"], want) || lists["missing"] != nil {
		t.Errorf("got %q, %v", lists, err)
	}
}

func TestEventWithAnotherCursorKeepsTheRest(t *testing.T) {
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

func FuzzCursor(f *testing.F) {
	for _, cursor := range cursors {
		f.Add(cursor.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseCursor(text)
		if err != nil {
			return
		}
		if again, err := ParseCursor(parsed.String()); err != nil || again != parsed {
			t.Errorf("%+v came back as %+v, %v", parsed, again, err)
		}
	})
}

func TestOnlyWhatNoOperatorCanMendIsALostPosition(t *testing.T) {
	for want, errs := range map[Class][]error{
		Transient: {io.ErrUnexpectedEOF, context.DeadlineExceeded, &Error{Code: CodeShuttingDown, Retry: true}, &Error{Code: CodeUnavailable, Retry: true}},
		Ended:     {ErrEnded, context.Canceled},
		Blocked:   {&Error{Code: CodeUnavailable}, &Error{Code: CodeUnavailable, Retry: true, IsBlocked: true}, BadRequest("tables", "it could be two")},
		LostPosition: {
			&Error{Code: CodeHistoryUnavailable}, BadRequest("cursor", "its block was orphaned"),
			fmt.Errorf("wrapped: %w", &Error{Code: CodeGenerationChanged}),
		},
	} {
		for _, err := range errs {
			if got := Classify(err); got != want {
				t.Errorf("%v is of class %d, want %d", err, got, want)
			}
		}
	}
}
