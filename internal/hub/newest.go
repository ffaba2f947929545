package hub

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// newestPage takes a query with [driver.Query.Before], whose start is that of the first page.
func (h *Hub) newestPage(ctx context.Context, query driver.Query, limit int) (page Page, err error) {
	admitted, err := h.admit(ctx, query, time.Now())
	if err != nil {
		return Page{}, err
	}
	admitted.query.Finality = driver.Final
	own, err := h.source.Open(admitted.query)
	if err != nil {
		return Page{}, err
	}
	reverser, canGoBack := own.(driver.Reverser)
	if !canGoBack {
		return Page{}, params.BadRequest(driver.NameOrder, "this source cannot be read newest first; leave it out")
	}
	var (
		reservedBytes, pageBytes int
		before                   = *query.Before
		start                    string
	)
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
			page.Beginning, start = &past.Start.End, past.Start.End.String()
		}
		for _, event := range past.Events {
			page.Events, pageBytes = append(page.Events, event.WithCursor(driver.BackwardCursor(start, event.Cursor.Place))), pageBytes+len(event.JSON)
		}
		before, page.Cursor = past.Rest, driver.BackwardCursor(start, past.Rest)
		page.Head, page.Final, page.Oldest, page.Live = past.Start.Status.Head, finalAt(*page.Beginning), past.Oldest, before.Block < past.Oldest
	}
	h.delivered.Add(int64(len(page.Events)))
	return page, nil
}

func (h *Hub) readBack(ctx context.Context, reverser driver.Reverser, before reader.Place, limit, maxBytes int) (driver.Past, error) {
	var past driver.Past
	_, err := h.awaitRead(ctx, queryCatchUp, func(ctx context.Context) (_ driver.Batch, err error) {
		past, err = reverser.ReadBack(ctx, before, limit, maxBytes)
		return driver.Batch{Events: past.Events}, err
	})
	switch {
	case err != nil:
		return driver.Past{}, err
	case past.Start.State == driver.Ahead:
		return driver.Past{}, errBehindCursor
	}
	return past, obstacle(past.Start, nil)
}
