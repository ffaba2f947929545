package queues

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/pgfeed/pgfeed/api/internal/stall"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// This file has the watchers' messages as plain requests, for workers without a WebSocket.

// readCommand takes a socket's message as the body, with or without its type, or its names in the query string.
func readCommand(w http.ResponseWriter, r *http.Request, kind string) (command, error) {
	fields, err := wire.FromQueryAndBody(w, r)
	if err != nil {
		return command{}, err
	}
	if typed, _ := fields.Text("type"); fields.Has("type") && !strings.EqualFold(typed, kind) {
		return command{}, params.BadRequest("type", "this route takes only %s", kind)
	}
	if fields == nil {
		fields = params.Values{}
	}
	fields["type"] = []string{kind}
	return commandOf(fields)
}

func (h *Handlers) pull(w http.ResponseWriter, r *http.Request) error {
	c, err := readCommand(w, r, "pull")
	if err != nil {
		return err
	}
	// A pull that waits holds a connection, as a watcher does.
	slot, err := h.Hub.Reserve(r.Context())
	if err != nil {
		return err
	}
	defer slot.Release()
	batch, lease, err := h.Store.Pull(r.Context(), r.PathValue("queue"), c.most, c.bytes, c.wait)
	if refusal, ok := errors.AsType[*reader.Error](err); ok {
		return withCommand(refusal, h.urlOf(r, r.PathValue("queue")))
	} else if err != nil {
		return cmp.Or(context.Cause(r.Context()), err)
	}
	w.Header().Set("Content-Type", "application/json")
	// If the worker has gone, its lease runs out.
	_, _ = stall.Response(w, h.StallTimeout).Write(bytes.Join(batchMessage(batch, lease), nil))
	return nil
}

func (h *Handlers) settle(kind string) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		c, err := readCommand(w, r, kind)
		if err != nil {
			return err
		}
		// A worker that hangs up still means what it has sent.
		ctx, cancel := pause.Grace(r.Context(), closeTimeout)
		defer cancel()
		name := r.PathValue("queue")
		switch kind {
		case "ack":
			err = h.Store.Ack(ctx, name, c.batch, c.nack.IDs)
		case "nack":
			err = h.Store.Nack(ctx, name, c.batch, c.nack)
		default:
			err = h.Store.Extend(ctx, name, c.batch)
		}
		return answer(w, json.RawMessage(aboutBatch(kind+"ed", c, nil)), err)
	}
}
