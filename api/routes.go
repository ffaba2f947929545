package api

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/native"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/reader"
)

func newRoutes(hub *fanout.Hub, options Options) http.Handler {
	mux, prefix := http.NewServeMux(), "/"+options.Name
	streams := native.Handlers{Hub: hub, StallTimeout: options.StallTimeout}
	health := health{hub: hub, name: options.Name}

	mux.HandleFunc("GET "+prefix+"/stream", streams.WebSocket)
	mux.HandleFunc("GET "+prefix+"/status", health.status)
	// A proxy that forwards only the prefix can reach these too.
	for _, base := range []string{"", prefix} {
		mux.HandleFunc("GET "+base+"/healthz", health.alive)
		mux.HandleFunc("GET "+base+"/readyz", health.ready)
	}
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		wire.WriteJSON(w, http.StatusNotFound, json.RawMessage(wire.ErrorJSON(&reader.Error{
			Code: "not_found", Message: fmt.Sprintf("no such route; this server streams at %s/stream", prefix),
		})))
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Access-Control-Allow-Origin", "*")
		mux.ServeHTTP(w, r)
	})
}
