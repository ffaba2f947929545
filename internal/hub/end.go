package hub

import (
	"context"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// ending keeps what lies after end_at from a subscriber, who may have to read on until that position is final.
// A nil one belongs to a stream without an end.
type ending struct {
	last int64
	// cursor is the subscriber's latest that does not lie after the end. With any later one, a client that went on from there would miss events.
	cursor reader.Cursor
	isSent bool
}

// settleEnding fixes a query's end once its start is known. It returns nil if it has none.
func (h *Hub) settleEnding(ctx context.Context, query driver.Query, start driver.Batch) (*ending, error) {
	if query.End == nil {
		return nil, nil
	}
	e := &ending{last: query.End.Position, cursor: start.End}
	if !query.End.IsNow {
		if begins := max(start.End.Block, start.End.Floor-1); !query.Start.Resumes() && e.last < begins {
			return nil, params.BadRequest(driver.NameEndAt, "it lies before the start, which is after %d; give an earlier start, such as from=oldest", start.End.WholeBlock())
		}
		return e, nil
	}
	head, err := start.Status.Head, error(nil)
	if settler, ok := h.source.(driver.Settler); ok {
		head, err = inTurn(ctx, h, settler.SettledHead)
	}
	// A client that reconnects asks for the same end by its number, which cannot be negative.
	e.last = max(head, 0)
	return e, err
}

// cut removes the events after the end, in place. The cursor has been moved over them.
func (e *ending) cut(events []*driver.Event, at reader.Cursor) []*driver.Event {
	if e == nil {
		return events
	}
	events = slices.DeleteFunc(events, func(event *driver.Event) bool {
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

func (e *ending) message() *driver.Event {
	e.isSent = true
	return driver.NewEvent(reader.TypeEnd, e.cursor, nil, nil, nil)
}

// position is for the message "subscribed".
func (e *ending) position() *int64 {
	if e == nil {
		return nil
	}
	return new(e.last)
}
