package queues

import (
	"net"
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/stall"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout/queue"
)

const (
	defaultPeekItems = 100
	maxPeekItems     = 10_000
)

// peek lists a queue's first items without leasing them.
func (h *Handlers) peek(w http.ResponseWriter, r *http.Request) error {
	request, err := requestWithOnly(w, r, "limit")
	if err != nil {
		return err
	}
	limit, err := wire.TakeLimit(request, defaultPeekItems, maxPeekItems)
	if err != nil {
		return err
	}
	items, err := h.Store.Peek(r.Context(), r.PathValue("queue"), limit)
	if err != nil {
		return err
	}
	h.writeItems(w, items)
	return nil
}

func (h *Handlers) writeItems(w http.ResponseWriter, items []queue.Item) {
	w.Header().Set("Content-Type", "application/json")
	page := net.Buffers(itemsParts("{", items))
	// The client has gone if it fails.
	_, _ = page.WriteTo(stall.Response(w, h.StallTimeout))
}

// itemsParts returns an object that begins as given and ends with the items. It copies none of them.
func itemsParts(opening string, items []queue.Item) [][]byte {
	parts, comma := append(make([][]byte, 0, 4*len(items)+2), []byte(opening+`"items":[`)), []byte(",")
	for i, item := range items {
		head, message, tail := item.JSON()
		parts = append(parts, comma[:min(i, 1)], head, message, tail)
	}
	return append(parts, []byte("]}"))
}
