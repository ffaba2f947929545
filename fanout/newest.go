package fanout

import (
	"context"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	nameOrder = "order"
	// backwardSource marks a cursor that goes on backwards. Its detail is the stream's cursor at which the first page began.
	backwardSource = 'b'
)

var errBackwardCursor = reader.BadRequest("cursor", "it goes on backwards, and needs a page with order=desc; start a stream with that page's live_cursor")

func isNewestFirst(request reader.Request) (bool, error) {
	order, err := request.Text(nameOrder)
	if err == nil && order != "" && !strings.EqualFold(order, "asc") && !strings.EqualFold(order, "desc") {
		err = reader.BadRequest(nameOrder, "%.64q is neither asc nor desc", order)
	}
	return strings.EqualFold(order, "desc"), err
}

// openBackward returns a reader at the start of the first page, and the place before which this page begins.
func (h *Hub) openBackward(ctx context.Context, typed reader.Request) (own reader.Reader, before reader.Place, err error) {
	request, before := maps.Clone(typed), reader.EndOf(math.MaxInt64)
	delete(request, nameOrder)
	delete(request, nameProgress)
	cursor, err := cursorOf(request)
	switch {
	case err != nil:
		return nil, before, err
	case cursor != nil && cursor.Source != backwardSource:
		return nil, before, reader.BadRequest("cursor", "it goes on forwards; with order=desc, give none or that of the page before")
	case cursor != nil:
		request["cursor"], before = []string{cursor.Detail}, cursor.Place
	}
	for name := range request {
		from, _ := request.Text("from")
		if name == nameEndAt || strings.HasPrefix(name, "start_") || name == "from" && from != "" && !strings.EqualFold(from, "now") {
			return nil, before, reader.BadRequest(nameOrder, "desc goes from the final block to the oldest; leave out %.64s", name)
		}
	}
	admitted, err := h.admit(ctx, request)
	if err == nil {
		own, err = h.source.Open(admitted.request)
	}
	if err == nil && own.Filter().Reversible {
		own, err = h.source.Open(withoutForks(admitted.request))
	}
	return own, before, err
}

func (h *Hub) newestPage(ctx context.Context, request reader.Request, limit int) (page Page, err error) {
	own, before, err := h.openBackward(ctx, request)
	if err != nil {
		return Page{}, err
	}
	reverser, canGoBack := own.(reader.Reverser)
	if !canGoBack {
		return Page{}, reader.BadRequest(nameOrder, "this source cannot be read newest first; leave it out")
	}
	var reservedBytes, pageBytes int
	defer h.reserveChunk(&reservedBytes, 0)
	for began := time.Now(); !page.Live && len(page.Events) < limit && pageBytes < maxPageBytes && time.Since(began) < maxPageTime; {
		past, err := h.readBack(ctx, reverser, before, limit-len(page.Events), h.nextChunkBytes(maxReadBytes, &reservedBytes))
		if err != nil && len(page.Events) > 0 && ctx.Err() == nil {
			break // The next page will report it.
		}
		if err != nil {
			return Page{}, err
		}
		if page.Beginning == nil {
			page.Beginning = &past.Start.End
			page.Cursor = reader.Cursor{Source: backwardSource, Detail: past.Start.End.String()}
		}
		for _, event := range past.Events {
			page.Cursor.Place, page.Cursor.Final = event.Cursor.Place, event.Cursor.Block
			page.Events, pageBytes = append(page.Events, event.WithCursor(page.Cursor)), pageBytes+len(event.JSON)
		}
		before = past.Rest
		page.Cursor.Place, page.Cursor.Final = before, before.Block
		page.Head, page.Final, page.Oldest, page.Live = past.Start.Status.Head, finalAt(*page.Beginning), past.Oldest, before.Block < past.Oldest
	}
	h.delivered.Add(int64(len(page.Events)))
	return page, nil
}

func (h *Hub) readBack(ctx context.Context, reverser reader.Reverser, before reader.Place, limit, maxBytes int) (reader.Past, error) {
	var past reader.Past
	_, err := h.awaitRead(ctx, queryCatchUp, func(ctx context.Context) (_ reader.Batch, err error) {
		past, err = reverser.ReadBack(ctx, before, limit, maxBytes)
		return reader.Batch{Events: past.Events}, err
	})
	switch {
	case err != nil:
		return reader.Past{}, err
	case past.Start.State == reader.Ahead:
		return reader.Past{}, errBehindCursor
	}
	return past, obstacle(past.Start, nil)
}
