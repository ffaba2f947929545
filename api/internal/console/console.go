// Package console serves the web console. The page holds no data and needs no
// token: its scripts are one more client of the public routes.
package console

import (
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
)

// The policy keeps the page to its own server. Trusted types with no policy make
// the browser refuse to parse any string as markup, and so any event's data.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	//go:embed page.html choice.html assets
	files embed.FS

	pageTemplate   = template.Must(template.ParseFS(files, "page.html"))
	choiceTemplate = template.Must(template.ParseFS(files, "choice.html"))

	// Package mime would ask the host, and some hosts call a script plain text.
	contentTypes = map[string]string{
		".css": "text/css; charset=utf-8",
		".js":  "text/javascript; charset=utf-8",
		".svg": "image/svg+xml",
	}
)

// Mount adds the page at / and /{name}/, to which the mux leads /{name}. All that
// the page asks for is under /{name}/, since a proxy may forward nothing else.
// Its scripts use the JavaScript client, whose source files are in a folder of client.
func Mount(mux *http.ServeMux, name, source string, feeds func() []string, client fs.FS, folder string) {
	mux.Handle("GET /{$}", page{Name: name, Source: source, Feeds: feeds, Assets: name + "/console"})
	mux.Handle("GET /"+name+"/{$}", page{Name: name, Source: source, Feeds: feeds, Assets: "console"})

	mountFolder(mux, "/"+name+"/console/", files, "assets")
	mountFolder(mux, "/"+name+"/console/client/", client, folder)
}

// mountFolder gives each file a route, since a wildcard would conflict with GraphQL's.
func mountFolder(mux *http.ServeMux, prefix string, tree fs.FS, folder string) {
	names, _ := fs.Glob(tree, folder+"/*") // The pattern is well formed.
	for _, file := range names {
		mux.HandleFunc("GET "+prefix+path.Base(file), func(w http.ResponseWriter, r *http.Request) {
			setHeaders(w, contentTypes[path.Ext(file)])
			http.ServeFileFS(w, r, tree, file)
		})
	}
}

type page struct {
	Name, Source string
	// Feeds names all that the server has.
	Feeds func() []string
	// Assets is their folder, relative to the page.
	Assets string
}

func (p page) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	setHeaders(w, "text/html; charset=utf-8")
	_ = pageTemplate.Execute(w, p) // Only a client that has gone makes it fail.
}

// ServeChoice answers with the page that leads to each feed's console. It has no assets, since any feed may be down.
func ServeChoice(w http.ResponseWriter, feeds []string) {
	setHeaders(w, "text/html; charset=utf-8")
	_ = choiceTemplate.Execute(w, feeds) // Only a client that has gone makes it fail.
}

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Security-Policy", securityPolicy)
}
