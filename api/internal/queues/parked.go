package queues

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/params"
)

const parkedPageItems = 100

func (h *Handlers) listParked(w http.ResponseWriter, r *http.Request) error {
	request, err := requestWithOnly(w, r, "after")
	if err != nil {
		return err
	}
	after, _, err := request.Number("after")
	if err != nil {
		return err
	}
	items, err := h.Store.Parked(r.Context(), r.PathValue("queue"), after, parkedPageItems)
	if err != nil {
		return err
	}
	h.writeItems(w, items)
	return nil
}

func (h *Handlers) retryParked(w http.ResponseWriter, r *http.Request) error {
	ids, err := parkedIDs(w, r)
	if err != nil {
		return err
	}
	retried, err := h.Store.Retry(r.Context(), r.PathValue("queue"), ids)
	return answer(w, object{"retried": retried}, err)
}

func (h *Handlers) discardParked(w http.ResponseWriter, r *http.Request) error {
	request, err := requestWithOnly(w, r, "ids", "all")
	if err != nil {
		return err
	}
	ids, badIDs := parseIDs(request)
	wantsAll, badAll := request.Bool("all")
	var discarded int64
	switch err = cmp.Or(badIDs, badAll); {
	case err != nil:
	case wantsAll == (ids != nil):
		err = params.BadRequest("ids", "either name the items to discard, or give all=true")
	case wantsAll:
		discarded, err = h.Store.DiscardAll(r.Context(), r.PathValue("queue"))
	default:
		discarded, err = h.Store.Discard(r.Context(), r.PathValue("queue"), ids)
	}
	return answer(w, object{"discarded": discarded}, err)
}

// requestWithOnly refuses any other name, so that a misspelt "ids" does not mean all.
func requestWithOnly(w http.ResponseWriter, r *http.Request, allowed ...string) (params.Values, error) {
	request, err := wire.FromQueryAndBody(w, r)
	for name := range request {
		if !slices.Contains(allowed, name) {
			return nil, params.BadName(name, "unknown name; this route takes %s", strings.Join(allowed, " or "))
		}
	}
	return request, err
}

func parkedIDs(w http.ResponseWriter, r *http.Request) (ids []int64, err error) {
	request, err := requestWithOnly(w, r, "ids")
	if err != nil {
		return nil, err
	}
	return parseIDs(request)
}
