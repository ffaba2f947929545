package graphql

import (
	"errors"
	"net/http"
	"slices"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/api/internal/stall"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// serveQuery answers a plain GET or POST, which is how tools fetch a schema.
func (h Handler) serveQuery(w http.ResponseWriter, r *http.Request) {
	if err := h.Tokens.CheckRequest(r); err != nil {
		wire.Refuse(w, r, err)
		return
	}
	data, err := h.answer(w, r)
	if refusal, _ := errors.AsType[*reader.Error](err); refusal != nil {
		wire.WriteJSON(w, http.StatusBadRequest, failedResult(refusal))
		return
	}
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	body := stall.Response(w, h.StallTimeout)
	_, _ = body.Write(slices.Concat([]byte(`{"data":`), data, []byte("}\n"))) // Only a client that has gone makes it fail.
}

func (h Handler) answer(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	asked, err := readParams(w, r)
	if err != nil {
		return nil, err
	}
	operation, err := h.Schema.Prepare(r.Context(), asked)
	if err != nil {
		return nil, err
	}
	if operation.Request != nil {
		return nil, params.BadRequest("query", "a subscription needs a WebSocket, with the subprotocol %s or %s", modern.name, legacy.name)
	}
	return operation.Answer(r.Context())
}

func readParams(w http.ResponseWriter, r *http.Request) (asked schema.Params, err error) {
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		asked.Query, asked.OperationName = wire.QueryValue(r, "query"), wire.QueryValue(r, "operationName")
		if variables := wire.QueryValue(r, "variables"); variables != "" {
			err = decode("variables", []byte(variables), &asked.Variables)
		}
		return asked, err
	case http.MethodPost:
		body, err := wire.ReadBody(w, r)
		if err != nil {
			return asked, err
		}
		err = decode("body", body, &asked)
		return asked, err
	}
	return asked, params.BadRequest("method", "it must be GET or POST")
}
