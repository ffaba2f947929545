package native

import (
	"bufio"
	"fmt"
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
)

const (
	defaultPageEvents = 100
	maxPageEvents     = 10_000
)

// Page answers with the events after a start, and the cursor for the next page.
func (h Handlers) Page(w http.ResponseWriter, r *http.Request) {
	request, limit, err := pageRequest(w, r)
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	// The slot is kept through the write, so that the cap also bounds unread pages.
	slot, err := h.Hub.Reserve(r.Context())
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	defer slot.Release()
	page, err := slot.Page(r.Context(), request, limit)
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	// The page may have what was committed after that.
	if access.BearerOf(r.Context()).HasExpired() {
		wire.Refuse(w, r, access.ErrExpired)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	body := response{writer: w, stallTimeout: h.StallTimeout}
	_ = body.send(func(out *bufio.Writer) { encodePage(out, page) }) // The client has gone if it fails.
}

func pageRequest(w http.ResponseWriter, r *http.Request) (request params.Values, limit int, err error) {
	if request, err = wire.FromQueryAndBody(w, r); err != nil {
		return nil, 0, err
	}
	limit, err = wire.TakeLimit(request, defaultPageEvents, maxPageEvents)
	return request, limit, err
}

func encodePage(out *bufio.Writer, page hub.Page) {
	_, _ = out.WriteString(`{"events":[`)
	for i, event := range page.Events {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.Write(event.JSON)
	}
	_, _ = fmt.Fprintf(out, `],"cursor":"%s","head":%d,"final":%d,"live":%t`, page.Cursor, page.Head, page.Final, page.Live)
	if page.Beginning != nil {
		_, _ = fmt.Fprintf(out, `,"live_cursor":"%s","oldest":%d`, page.Beginning, page.Oldest)
	}
	_, _ = out.WriteString("}\n")
}
