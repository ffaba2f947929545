package queues

import (
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// admit takes a slot under the hub's cap, and a watcher of the queue.
func (h *Handlers) admit(r *http.Request) (*hub.Slot, *queue.Watcher, error) {
	if err := wantNoNames(r); err != nil {
		return nil, nil, err
	}
	slot, err := h.Hub.Reserve(r.Context())
	if err != nil {
		return nil, nil, err
	}
	watcher, err := h.Store.Watch(r.Context(), r.PathValue("queue"))
	if err != nil {
		slot.Release()
		return nil, nil, err
	}
	return slot, watcher, nil
}

func (h *Handlers) watchByWebSocket(w http.ResponseWriter, r *http.Request) error {
	slot, watcher, err := h.admit(r)
	if err != nil {
		return err
	}
	// A worker may neither read nor send for as long as its lease lasts, which a change of the queue can make longer.
	s := h.Accept(w, r, slot, session.Options{
		WebSocket: wsconn.Options{Allowance: watcher.AckTimeout, KeepWhileSending: true}, MayIdle: true,
	})
	if s == nil {
		watcher.Close()
		return nil
	}
	protocol := newWatch(s, watcher, h.urlOf(r, r.PathValue("queue")))
	s.Start(protocol, protocol.begin)
	return nil
}

const sdpType = "application/sdp"

func (h *Handlers) watchByWebRTC(w http.ResponseWriter, r *http.Request) error {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != sdpType {
		return params.BadRequest("Content-Type", "a POST here takes a WebRTC offer, as %s; to make a named queue, use PUT", sdpType)
	}
	if h.WebRTC == nil {
		return &reader.Error{Code: reader.CodeForbidden, Message: "this server has no UDP port for WebRTC; watch over a WebSocket"}
	}
	offer, err := wire.ReadBody(w, r)
	if err != nil {
		return err
	}
	slot, watcher, err := h.admit(r)
	if err != nil {
		return err
	}
	leave := func() {
		watcher.Close()
		slot.Release()
	}
	peer, err := h.WebRTC.Answer(r.Context(), string(offer))
	if err != nil {
		leave()
		return err
	}

	queueURL := h.urlOf(r, r.PathValue("queue"))
	h.peers.Go(func() {
		defer peer.Close()
		defer leave()
		channel, err := peer.Accept(h.Life, func() time.Duration { return h.StallTimeout + watcher.AckTimeout() })
		if channel == nil {
			return
		}
		s := h.Open(h.Life, channel, slot, session.Options{MayIdle: true})
		protocol := newWatch(s, watcher, queueURL)
		s.Serve(protocol, func() error {
			if err != nil {
				return err
			}
			return protocol.begin()
		})
	})
	w.Header().Set("Content-Type", sdpType)
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, peer.Answer) // A peer that misses it opens no channel.
	return nil
}
