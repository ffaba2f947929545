package api

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

type health struct {
	hub    *hub.Hub
	tokens access.Tokens
	name   string
}

type statusBody struct {
	Name       string `json:"name"`
	Source     string `json:"source"`
	Head       int64  `json:"head"`
	Final      int64  `json:"final"`
	Oldest     int64  `json:"oldest"`
	Generation string `json:"generation"`
	// Lag is the head's age in seconds, or nil if that is not known.
	Lag *float64 `json:"lag"`
	// Backlog is about how many changes wait to enter the log, and BacklogAge the oldest one's age in seconds.
	Backlog    int64   `json:"backlog"`
	BacklogAge float64 `json:"backlog_age"`
	// Capture and Slot are only for tables.
	Capture string        `json:"capture,omitempty"`
	Slot    *reader.Slot  `json:"slot,omitempty"`
	Wake    listener.Mode `json:"wake"`
	// Error says why the server is stalled.
	Stalled bool          `json:"stalled"`
	Error   *reader.Error `json:"error,omitempty"`
	// Subscribers and Delivered are this instance's own. Delivered is a running total.
	Subscribers int64 `json:"subscribers"`
	Delivered   int64 `json:"delivered"`
}

func (h health) status(w http.ResponseWriter, r *http.Request) {
	if err := h.hub.CheckAnyAccess(r.Context()); err != nil {
		wire.Refuse(w, r, err)
		return
	}
	status, err := h.hub.Status(r.Context())
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	var lag *float64
	if status.HasLag {
		lag = new(float64(status.Lag().Milliseconds()) / 1000)
	}
	subscribers, delivered := h.hub.Activity()
	wire.WriteJSON(w, http.StatusOK, statusBody{
		Name: h.name, Source: h.hub.Source().Kind(),
		Head: status.Head, Final: status.Final, Oldest: status.Oldest, Generation: status.Generation,
		Lag: lag, Backlog: status.Backlog, BacklogAge: float64(status.BacklogAge.Milliseconds()) / 1000, Wake: status.Wake,
		Capture: status.Capture, Slot: status.Slot, Stalled: status.Stall != nil, Error: status.Stall,
		Subscribers: subscribers, Delivered: delivered,
	})
}

func alive(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "ok\n")
}

func (h health) ready(w http.ResponseWriter, r *http.Request) {
	if err := h.readiness(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	alive(w, r)
}

func (h health) readiness(ctx context.Context) error {
	status, err := h.hub.Status(ctx)
	if err == nil && status.Stall != nil {
		err = status.Stall
	}
	return cmp.Or(err, h.tokens.Ready(ctx))
}
