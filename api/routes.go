package api

import (
	"embed"
	"fmt"
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/console"
	"github.com/pgfeed/pgfeed/api/internal/intake"
	"github.com/pgfeed/pgfeed/api/internal/native"
	"github.com/pgfeed/pgfeed/api/internal/queues"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/socketio"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/reader"
)

// The console cannot embed a file from outside its own folder.
//
//go:embed client/js/src/*.js
var clientSource embed.FS

func newRoutes(sessions *session.Engine, health health, watchers *queues.Handlers, feedNames func() []string, options Options) *http.ServeMux {
	hub, tokens := sessions.Hub, health.tokens
	mux, prefix := http.NewServeMux(), "/"+options.Name
	streams := native.Handlers{Engine: sessions, Tokens: tokens, Compress: options.Compress}

	mux.HandleFunc("GET "+prefix+"/stream", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !wsconn.IsUpgrade(r):
			needing(tokens, streams.ServerSentEvents)(w, r)
		case r.URL.RawQuery == "" && access.Shown(r) == "" && !tokens.AreOptional():
			streams.WebSocketBeforeToken(w, r)
		default:
			needing(tokens, streams.WebSocket)(w, r)
		}
	})
	mux.Handle("POST "+prefix+"/stream", needing(tokens, streams.ServerSentEvents))
	mux.Handle("GET "+prefix+"/events", needing(tokens, streams.Page))
	mux.Handle("POST "+prefix+"/events", needing(tokens, streams.Page))
	mux.Handle("GET "+prefix+"/status", needing(tokens, health.status))
	if socketio.CanServe(hub.Source()) {
		sockets := socketio.Handler{Engine: sessions, Tokens: tokens}
		mux.Handle(prefix+"/socket.io", sockets)
		mux.Handle(prefix+"/socket.io/{$}", sockets)
	}
	mountGraphQL(mux, sessions, prefix, tokens)
	mountQueues(mux, watchers, options)
	console.Mount(mux, options.Name, hub.Source().Kind(), feedNames, clientSource, "client/js/src")
	// A proxy that forwards only the prefix can reach these too.
	for _, base := range []string{"", prefix} {
		mux.HandleFunc("GET "+base+"/healthz", alive)
		mux.HandleFunc("GET "+base+"/readyz", health.ready)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		wire.Refuse(w, r, &reader.Error{
			Code: reader.CodeNotFound, Message: fmt.Sprintf("no such route for %.16s; this server streams at GET %s/stream", r.Method, prefix),
		})
	})
	return mux
}

func needing(tokens access.Tokens, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := tokens.CheckRequest(r); err != nil {
			wire.Refuse(w, r, err)
			return
		}
		// A request with a body is admitted when that has been read.
		if r.ContentLength == 0 {
			intake.Admit(r.Context())
		}
		next(w, r)
	}
}
