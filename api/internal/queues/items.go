package queues

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"

	"github.com/tidwall/gjson"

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
	parts := append(make([][]byte, 0, 3*len(items)+2), []byte(opening+`"items":[`))
	for i, item := range items {
		separator := ","[:min(i, 1)]
		head := fmt.Appendf(nil, `%s{"id":%d,"attempt":%d,`, separator, item.ID, item.Attempt)
		if item.Group != nil {
			head = appendMember(head, "group", string(item.Group))
		}
		// The message of a reset has a reason of its own.
		if item.Reason != "" && gjson.GetBytes(item.Message, "reason").Exists() {
			head = appendMember(head, "failure", item.Reason)
		} else if item.Reason != "" {
			head = appendMember(head, "reason", item.Reason)
		}
		parts = append(parts, head, item.Message[1:len(item.Message)-1], []byte(`,"event_id":"`+item.EventID+`"}`))
	}
	return append(parts, []byte("]}"))
}

func appendMember(object []byte, name, value string) []byte {
	quoted, _ := json.Marshal(value) // A string always marshals.
	return fmt.Appendf(object, `%q:%s,`, name, quoted)
}
