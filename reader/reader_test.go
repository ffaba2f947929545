package reader

import (
	"context"
	"fmt"
	"io"
	"net/url"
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
		if parsed, err := ParseCursor(text); err != nil || parsed != cursor || url.QueryEscape(text) != text {
			t.Errorf("%+v became %s and then %+v, %v", cursor, text, parsed, err)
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
		Blocked:   {&Error{Code: CodeUnavailable}, &Error{Code: CodeUnavailable, Retry: true, IsBlocked: true}, &Error{Code: CodeBadRequest, Field: "tables", Message: "cursor: only its field counts"}},
		LostPosition: {
			&Error{Code: CodeHistoryUnavailable}, badCursor("its block was orphaned"),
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
