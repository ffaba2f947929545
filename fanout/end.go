package fanout

import (
	"context"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

// ErrEnded follows the message "end" of a stream that has asked for end_at. It is no failure.
var ErrEnded = reader.ErrEnded

// ending keeps what lies after end_at from a subscriber, who may have to read on until that position is final.
// A nil one belongs to a stream without an end.
type ending struct {
	last  int64
	isNow bool
	// cursor is the subscriber's latest that does not lie after the end. With any later one, a client that went on from there would miss events.
	cursor reader.Cursor
	isSent bool
}

func parseEnding(request reader.Request) (*ending, error) {
	if _, given := request[nameEndAt]; !given {
		return nil, nil
	}
	text, err := request.Text(nameEndAt)
	if err != nil || strings.EqualFold(text, "now") {
		return &ending{isNow: true}, err
	}
	last, _, err := request.Number(nameEndAt)
	if err != nil {
		return nil, reader.BadRequest(nameEndAt, "%.64q is neither now nor a position, in digits alone", text)
	}
	return &ending{last: last}, nil
}

// settleEnding fixes the end once the start is known.
func (h *Hub) settleEnding(ctx context.Context, e *ending, start reader.Batch, resumes bool) (err error) {
	e.cursor = start.End
	if e.isNow {
		e.last = start.Status.Head
		if settler, ok := h.source.(reader.Settler); ok {
			var settled *ownRead
			settled, err = h.awaitRead(ctx, queryStart, func(ctx context.Context) (batch reader.Batch, err error) {
				batch.Status.Head, err = settler.SettledHead(ctx)
				return batch, err
			})
			if err == nil {
				e.last = settled.batch.Status.Head
			}
		}
		// A client that reconnects asks for the same end by its number, which cannot be negative.
		e.last = max(e.last, 0)
		return err
	}
	if begins := max(start.End.Block, start.End.Floor-1); !resumes && e.last < begins {
		return reader.BadRequest(nameEndAt, "it lies before the start, which is after %d; give an earlier start, such as from=oldest", start.End.WholeBlock())
	}
	return nil
}

// cut removes the events after the end, in place. The cursor has been moved over them.
func (e *ending) cut(events []*reader.Event, at reader.Cursor) []*reader.Event {
	if e == nil {
		return events
	}
	events = slices.DeleteFunc(events, func(event *reader.Event) bool {
		// A fork just after the end concerns only a client that has come with a cursor from beyond it.
		isIdleFork := event.Type == reader.TypeFork && event.Cursor.Block == e.last && e.cursor.Block <= e.last
		return event.Cursor.Block > e.last || isIdleFork
	})
	if at.Block <= e.last {
		e.cursor = at
	} else if len(events) > 0 {
		e.cursor = events[len(events)-1].Cursor
	}
	return events
}

// shown returns the cursor and the final block that a client may be told of.
func (e *ending) shown(at reader.Cursor) (cursor reader.Cursor, final int64) {
	if e == nil {
		return at, finalAt(at)
	}
	return e.cursor, min(finalAt(at), e.last)
}

// isFinal reports whether all through the end has been read, and cannot be undone.
func (e *ending) isFinal(at reader.Cursor) bool { return e != nil && finalAt(at) >= e.last }

// isReached also waits for what may follow the last position's events without moving the cursor, such as a commit.
func (e *ending) isReached(p *position) bool {
	return e.isFinal(p.cursor) && (p.cursor.Block > e.last || p.atTip)
}

// excuses reports whether an error concerns only what lies after the end.
func (e *ending) excuses(err error, at reader.Cursor) bool {
	return err != nil && e.isFinal(at) && reader.Classify(err) == reader.LostPosition
}

func (e *ending) message() *reader.Event {
	e.isSent = true
	return reader.NewEvent(reader.TypeEnd, e.cursor, nil, nil, nil)
}

// position is for the message "subscribed".
func (e *ending) position() *int64 {
	if e == nil {
		return nil
	}
	return new(e.last)
}
