package hub

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// A page ends early at these, so that it is quick and small whatever the filter.
const (
	maxPageBytes = 8 << 20
	maxPageTime  = 2 * time.Second
)

// Page is a stretch of a stream, for clients that poll.
type Page struct {
	// Events has events, forks and "end", but neither "subscribed" nor "progress".
	Events []*driver.Event
	// Cursor asks for the next page. It moves on also when nothing matched.
	Cursor reader.Cursor
	reader.Progress

	// Beginning is nil unless the page has order=desc. It then starts the stream after the newest event that
	// any of these pages can have. Live says that no older event is left, and Oldest is the first position that is not pruned.
	Beginning *reader.Cursor
	Oldest    int64
}

// Page reads up to limit events without waiting for new ones. The limit must be
// at least 1. Its errors are a [*reader.Error] or ctx's.
func (s *Slot) Page(ctx context.Context, request params.Values, limit int) (Page, error) {
	h := s.hub
	if limit < 1 {
		return Page{}, h.refuse(params.BadRequest("limit", "it must be at least 1"))
	}
	if s.released.Load() {
		another, err := h.Reserve(ctx)
		if err != nil {
			return Page{}, err
		}
		defer another.Release()
	}
	query, err := h.syntax.Parse(request)
	if err != nil {
		return Page{}, h.refuse(err)
	}
	if query.Before != nil {
		page, err := h.newestPage(ctx, query, limit)
		return page, h.refuse(err)
	}
	page, err := h.page(ctx, query, limit)
	return page, h.refuse(err)
}

func (h *Hub) page(ctx context.Context, query driver.Query, limit int) (Page, error) {
	opened, err := h.open(ctx, query)
	if err != nil {
		return Page{}, err
	}
	at := newPosition(opened.start.batch.End)
	at.moveOver(opened.start.batch)
	events, err := h.readPage(ctx, opened, &at, limit)
	if err != nil {
		return Page{}, err
	}

	t := h.tailFor(opened.query)
	page := Page{Events: events}
	page.Cursor, page.Final = opened.ending.shown(at.cursor)
	page.Head, page.Live, page.Stall = at.head, at.atTip && t.isDelivering() && opened.ending == nil, t.stall.Load()
	if len(events) > limit {
		page.Events, page.Cursor, page.Live = events[:limit], events[limit-1].Cursor, false
		page.Final = finalAt(page.Cursor)
	} else if len(events) > 0 && events[len(events)-1].Type == reader.TypeEnd {
		page.Live = true
	}
	for i, event := range page.Events {
		page.Events[i] = event.WithSeal(opened.seal)
	}
	page.Cursor.Seal = opened.seal
	h.delivered.Add(int64(len(page.Events)))
	return page, nil
}

// readPage moves a position over at least limit events, unless the page must end early.
func (h *Hub) readPage(ctx context.Context, opened opening, at *position, limit int) (events []*driver.Event, err error) {
	var chunkBytes, reservedBytes, pageBytes int
	defer h.reserveChunk(&reservedBytes, 0)
	own, end := opened.reader, opened.ending
	for more, began := !at.atTip, time.Now(); more && !end.isReached(at); {
		chunkBytes = h.nextChunkBytes(chunkBytes, &reservedBytes)
		after, maxBytes := at.cursor, chunkBytes
		read, err := h.awaitRead(ctx, queryCatchUp, func(ctx context.Context) (driver.Batch, error) { return own.Read(ctx, after, maxBytes) })
		if err == nil && read.batch.State == driver.Ahead {
			err = errBehindCursor
		}
		if end.excuses(err, at.cursor) {
			return append(events, end.message()), nil
		}
		if err != nil && len(events) > 0 && ctx.Err() == nil {
			break // The next page will report it.
		}
		if err != nil {
			return nil, err
		}

		at.moveOver(read.batch)
		for _, event := range end.cut(at.applyFloor(read.batch.Events), at.cursor) {
			events, pageBytes = append(events, event), pageBytes+len(event.JSON)
		}
		more = read.batch.State == driver.More && len(events) < limit && pageBytes < maxPageBytes && time.Since(began) < maxPageTime
	}
	if end.isReached(at) {
		events = append(events, end.message())
	}
	return events, nil
}
