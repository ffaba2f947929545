package api

import (
	"net/http"
	"slices"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/graphql"
	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/reader"
)

// mountGraphQL does nothing for a kind of source that has no schema.
func mountGraphQL(mux *http.ServeMux, sessions *session.Engine, prefix string, tokens access.Tokens) {
	served, exists := schema.Of(sessions.Hub.Source().Kind())
	if !exists {
		return
	}
	handler := graphql.Handler{Engine: sessions, Schema: served, Tokens: tokens}
	mux.Handle(prefix+"/graphql", handler)
	if served.HasIOTAFields() {
		mountIOTAPaths(mux, prefix, handler)
	}
}

// mountIOTAPaths answers where the clients of IOTA's own server connect, at the
// root and under the prefix. {version} also stands for "graphql" and for the name.
func mountIOTAPaths(mux *http.ServeMux, prefix string, handler http.Handler) {
	mux.Handle("/subscriptions", handler)
	mux.Handle("/{version}/subscriptions", handler)
	for _, base := range slices.Compact([]string{"/graphql", prefix, prefix + "/graphql"}) {
		// With the last segment spelled out, this would conflict with any base/literal/{wildcard}.
		mux.HandleFunc(base+"/{version}/{last}", func(w http.ResponseWriter, r *http.Request) {
			if r.PathValue("last") != "subscriptions" {
				wire.Refuse(w, r, &reader.Error{Code: reader.CodeNotFound, Message: "no such route; GraphQL is at " + prefix + "/graphql"})
				return
			}
			handler.ServeHTTP(w, r)
		})
	}
}
