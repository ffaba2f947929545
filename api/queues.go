package api

import (
	"net/http"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/queues"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/reader"
)

func mountQueues(mux *http.ServeMux, handlers *queues.Handlers, options Options) {
	base, routes := "/"+options.Name+"/_queue", http.Handler(http.HandlerFunc(refuseQueues))
	if options.Queues != nil && len(options.QueueTokens) > 0 {
		routes = needing(access.NewTokens(options.QueueTokens), handlers.Routes(base).ServeHTTP)
	}
	for _, below := range []string{"", "/{$}", "/{queue}", "/{queue}/"} {
		mux.Handle(base+below, routes)
	}
}

func refuseQueues(w http.ResponseWriter, r *http.Request) {
	wire.Refuse(w, r, &reader.Error{Code: reader.CodeForbidden, Message: "queues are off; the operator turns them on with --queue-token"})
}
