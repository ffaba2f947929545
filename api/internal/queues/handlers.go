// Package queues serves durable queues: their management over HTTP, and one
// protocol for watchers over WebSocket and WebRTC.
package queues

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"sync"

	"github.com/pgfeed/pgfeed/api/internal/datachannel"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/reader"
)

// Handlers serve one store.
type Handlers struct {
	*session.Engine
	Store *queue.Store
	// WebRTC may be nil.
	WebRTC *datachannel.Answerer
	// Life ends the wait for a WebRTC peer's channel, which outlives its request.
	Life context.Context

	peers sync.WaitGroup
}

// Routes returns the handler for a base such as /wax/_queue, and all below it.
func (h *Handlers) Routes(base string) http.Handler {
	mux := http.NewServeMux()
	handle := func(method, route string, serve func(http.ResponseWriter, *http.Request) error) {
		for _, ending := range []string{"", "/{$}"} {
			mux.HandleFunc(method+" "+base+route+ending, func(w http.ResponseWriter, r *http.Request) {
				if err := serve(w, r); err != nil {
					wire.Refuse(w, r, err)
				}
			})
		}
	}
	create := func(w http.ResponseWriter, r *http.Request) error { return h.create(w, r, base) }
	handle(http.MethodGet, "", h.list)
	handle(http.MethodPost, "", create)
	handle(http.MethodPut, "/{queue}", create)
	handle(http.MethodGet, "/{queue}", h.get)
	handle(http.MethodPost, "/{queue}", h.watchByWebRTC)
	handle(http.MethodPatch, "/{queue}", h.update)
	handle(http.MethodPost, "/{queue}/resume", h.resume)
	handle(http.MethodDelete, "/{queue}", h.delete)
	handle(http.MethodGet, "/{queue}/items", h.peek)
	handle(http.MethodGet, "/{queue}/parked", h.listParked)
	handle(http.MethodPost, "/{queue}/parked/retry", h.retryParked)
	handle(http.MethodDelete, "/{queue}/parked", h.discardParked)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		wire.Refuse(w, r, &reader.Error{Code: reader.CodeNotFound, Message: "no such route for queues; a queue is made with PUT " + base + "/NAME"})
	})
	return mux
}

// Wait returns when the last WebRTC watcher has gone, after Life, all requests and the engine have ended.
func (h *Handlers) Wait() { h.peers.Wait() }

type object = map[string]any

func answer(w http.ResponseWriter, value any, err error) error {
	if err == nil {
		wire.WriteJSON(w, http.StatusOK, value)
	}
	return err
}

func (h *Handlers) create(w http.ResponseWriter, r *http.Request, base string) error {
	request, err := wire.FromQueryAndBody(w, r)
	if err != nil {
		return err
	}
	name, err := h.Store.Create(r.Context(), r.PathValue("queue"), request)
	if err != nil {
		return err
	}
	w.Header().Set("Location", path.Join(base, name))
	wire.WriteJSON(w, http.StatusCreated, object{"id": name})
	return nil
}

func (h *Handlers) update(w http.ResponseWriter, r *http.Request) error {
	request, err := wire.FromQueryAndPatch(w, r)
	if err == nil {
		err = h.Store.Update(r.Context(), r.PathValue("queue"), request)
	}
	if err != nil {
		return err
	}
	return h.status(w, r)
}

func (h *Handlers) resume(w http.ResponseWriter, r *http.Request) error {
	request, err := wire.FromQueryAndBody(w, r)
	if err == nil {
		err = h.Store.Resume(r.Context(), r.PathValue("queue"), request)
	}
	if err != nil {
		return err
	}
	return h.status(w, r)
}

func (h *Handlers) list(w http.ResponseWriter, r *http.Request) error {
	statuses, err := h.Store.List(r.Context())
	return answer(w, object{"queues": statuses}, err)
}

func (h *Handlers) get(w http.ResponseWriter, r *http.Request) error {
	if wsconn.IsUpgrade(r) {
		return h.watchByWebSocket(w, r)
	}
	return h.status(w, r)
}

func (h *Handlers) status(w http.ResponseWriter, r *http.Request) error {
	status, err := h.Store.Status(r.Context(), r.PathValue("queue"))
	return answer(w, status, err)
}

func (h *Handlers) delete(w http.ResponseWriter, r *http.Request) error {
	body, err := wire.ReadBody(w, r)
	if err == nil && len(body) > 0 {
		err = errWholeQueue
	}
	if err := cmp.Or(err, wantNoNames(r)); err != nil {
		return err
	}
	err = h.Store.Delete(r.Context(), r.PathValue("queue"))
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

var errWholeQueue = reader.BadRequest("request", "this concerns the whole queue, and takes no filter or ids")

// wantNoNames stops a request whose sender believes it to concern only some of a queue's items.
func wantNoNames(r *http.Request) error {
	request, err := wire.FromQuery(r)
	if err == nil && len(request) > 0 {
		return errWholeQueue
	}
	return err
}
