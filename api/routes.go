package api

import (
	"fmt"
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/native"
	"github.com/pgfeed/pgfeed/api/internal/socketio"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/reader"
)

func newRoutes(hub *fanout.Hub, options Options) http.Handler {
	mux, prefix := http.NewServeMux(), "/"+options.Name
	streams := native.Handlers{Hub: hub, StallTimeout: options.StallTimeout}
	health := health{hub: hub, name: options.Name}

	mux.HandleFunc("GET "+prefix+"/stream", func(w http.ResponseWriter, r *http.Request) {
		if wsconn.IsUpgrade(r) {
			streams.WebSocket(w, r)
		} else {
			streams.ServerSentEvents(w, r)
		}
	})
	mux.HandleFunc("GET "+prefix+"/events", streams.Page)
	mux.HandleFunc("POST "+prefix+"/events", streams.Page)
	if hub.Kind() == "memento" {
		sockets := socketio.Handler{Hub: hub, StallTimeout: options.StallTimeout}
		mux.Handle(prefix+"/socket.io", sockets)
		mux.Handle(prefix+"/socket.io/{$}", sockets)
	}
	mux.HandleFunc("GET "+prefix+"/status", health.status)
	// A proxy that forwards only the prefix can reach these too.
	for _, base := range []string{"", prefix} {
		mux.HandleFunc("GET "+base+"/healthz", health.alive)
		mux.HandleFunc("GET "+base+"/readyz", health.ready)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		wire.Refuse(w, r, &reader.Error{
			Code: reader.CodeNotFound, Message: fmt.Sprintf("no such route for %.16s; this server streams at GET %s/stream", r.Method, prefix),
		})
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Access-Control-Allow-Origin", "*")
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Methods", "GET, POST")
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID, Cache-Control")
			w.WriteHeader(http.StatusNoContent)
			return
		}
		mux.ServeHTTP(w, r)
	})
}
