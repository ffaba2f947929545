// Package queues serves durable queues: their management over HTTP, and one
// protocol for watchers over WebSocket and WebRTC.
package queues

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/pgfeed/pgfeed/api/internal/datachannel"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/params"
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

	base  string
	peers sync.WaitGroup
}

// Routes returns the handler for a base such as /wax/_queue, and all below it.
func (h *Handlers) Routes(base string) http.Handler {
	h.base = base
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
	handle(http.MethodGet, "", h.list)
	handle(http.MethodPost, "", h.create)
	handle(http.MethodPut, "/{queue}", h.create)
	handle(http.MethodGet, "/{queue}", h.get)
	handle(http.MethodPost, "/{queue}", h.watchByWebRTC)
	handle(http.MethodPatch, "/{queue}", h.update)
	handle(http.MethodPost, "/{queue}/resume", h.resume)
	handle(http.MethodDelete, "/{queue}", h.delete)
	handle(http.MethodPost, "/{queue}/pull", h.pull)
	for _, kind := range []string{"ack", "nack", "extend"} {
		handle(http.MethodPost, "/{queue}/"+kind, h.settle(kind))
	}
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

func (h *Handlers) create(w http.ResponseWriter, r *http.Request) error {
	request, fields, err := wire.QueryAndLargeObject(w, r)
	if err == nil {
		request, err = wire.WithObject(request, fields)
	}
	if err != nil {
		return err
	}
	name, err := h.Store.Create(r.Context(), r.PathValue("queue"), reader.Request(request))
	if err != nil {
		return err
	}
	w.Header().Set("Location", path.Join(h.base, name))
	wire.WriteJSON(w, http.StatusCreated, object{"id": name})
	return nil
}

func (h *Handlers) update(w http.ResponseWriter, r *http.Request) error {
	change, err := readChange(w, r)
	if err == nil {
		err = h.Store.Change(r.Context(), r.PathValue("queue"), change)
	}
	if err != nil {
		return err
	}
	if change.Add == nil && change.Remove == nil {
		return h.status(w, r)
	}
	// The answer leaves out a large filter, as the request has.
	statuses, err := h.Store.List(r.Context(), r.PathValue("queue"))
	switch {
	case err != nil:
		return err
	case len(statuses) == 0:
		// It has just been deleted, which this tells.
		return h.status(w, r)
	}
	return h.answerStatus(w, r, statuses[0], nil)
}

func readChange(w http.ResponseWriter, r *http.Request) (change queue.Change, err error) {
	query, fields, err := wire.QueryAndLargeObject(w, r)
	if err != nil {
		return change, err
	}
	for name, lists := range map[string]*reader.Request{"add": &change.Add, "remove": &change.Remove} {
		given, isObject := fields[name].(object)
		if query[name] != nil || !isObject && fields[name] != nil {
			return change, params.BadRequest(name, `it must be an object of lists in a JSON body, as in {"%s":{"accounts":["alice"]}}`, name)
		}
		delete(fields, name)
		if !isObject {
			continue
		}
		values, err := wire.FromObject(given)
		if err != nil {
			return change, err
		}
		if *lists = reader.Request(values); len(values) < len(given) {
			return change, params.BadRequest(name, "a list is null; give its values")
		}
	}
	set, err := wire.WithObject(query, fields)
	change.Set = reader.Request(set)
	for name, value := range fields {
		if value == nil {
			change.Set[name] = nil
		}
	}
	return change, err
}

func (h *Handlers) resume(w http.ResponseWriter, r *http.Request) error {
	request, err := wire.FromQueryAndBody(w, r)
	if err == nil {
		err = h.Store.Resume(r.Context(), r.PathValue("queue"), reader.Request(request))
	}
	if err != nil {
		return err
	}
	return h.status(w, r)
}

func (h *Handlers) list(w http.ResponseWriter, r *http.Request) error {
	statuses, err := h.Store.List(r.Context())
	for i, status := range statuses {
		statuses[i].Error = withCommand(status.Error, h.urlOf(r, status.ID))
	}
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
	return h.answerStatus(w, r, status, err)
}

func (h *Handlers) answerStatus(w http.ResponseWriter, r *http.Request, status queue.Status, err error) error {
	status.Error = withCommand(status.Error, h.urlOf(r, status.ID))
	return answer(w, status, err)
}

// urlOf returns a queue's URL as the sender of a request would type it.
func (h *Handlers) urlOf(r *http.Request, name string) string {
	scheme := "http"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + strings.ReplaceAll(r.Host, "'", "") + path.Join(h.base, name)
}

// withCommand ends the error of a queue that can be resumed with the command that does it. It leaves any other, and nil, as it is.
func withCommand(err *reader.Error, queueURL string) *reader.Error {
	if err == nil || err.Resume == "" {
		return err
	}
	advised := *err
	advised.Message += ": pgfeed queue resume '" + queueURL + "?" + err.Resume + "'"
	return &advised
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

var errWholeQueue = params.BadRequest("request", "this concerns the whole queue, and takes no filter or ids")

// wantNoNames stops a request whose sender believes it to concern only some of a queue's items.
func wantNoNames(r *http.Request) error {
	request, err := wire.FromQuery(r)
	if err == nil && len(request) > 0 {
		return errWholeQueue
	}
	return err
}
