package hub

import (
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// position is where a subscriber stands, and what its last read said of the source.
type position struct {
	// cursor resumes after all that the subscriber has been given.
	cursor reader.Cursor
	// floor is the block at which it asked to start, for as long as a fork could reach below that.
	floor int64
	head  int64
	atTip bool
}

func newPosition(start reader.Cursor) position { return position{floor: start.Floor} }

// finalAt is the last block that is both final and wholly before a cursor.
func finalAt(cursor reader.Cursor) int64 { return min(cursor.Final, cursor.WholeBlock()) }

func (p *position) moveTo(cursor reader.Cursor) { p.cursor = p.withFloor(cursor) }

// moveOver puts the position after a read.
func (p *position) moveOver(read driver.Batch) {
	p.moveTo(read.End)
	p.head, p.atTip = read.Status.Head, read.State == driver.AtTip
}

// withFloor adds this subscriber's floor to a shared cursor, for as long as a fork could still reach below it.
func (p *position) withFloor(cursor reader.Cursor) reader.Cursor {
	cursor.Floor = 0
	if p.floor > finalAt(cursor)+1 {
		cursor.Floor = p.floor
	}
	return cursor
}

// applyFloor removes the events below the floor, in place. The cursor must have been moved over them first.
func (p *position) applyFloor(events []*driver.Event) []*driver.Event {
	if p.floor == 0 {
		return events
	}
	kept := events[:0]
	for _, event := range events {
		if event.Type != reader.TypeFork && event.Cursor.Block < p.floor {
			continue
		}
		if own := p.withFloor(event.Cursor); own.Floor != event.Cursor.Floor {
			event = event.WithCursor(own)
		}
		kept = append(kept, event)
	}
	clear(events[len(kept):])
	p.floor = p.cursor.Floor
	return kept
}
