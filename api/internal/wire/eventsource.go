package wire

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

// An EventSource shows its page nothing of an answer but a 200, and reconnects
// after every 200. So it gets a lasting error as an event, and then this id,
// which it sends back on reconnecting. No cursor has a colon.
const endedID = "pgfeed:ended"

// IsEventSource tells an EventSource from the programs that ask for server-sent
// events and can read a status. It forbids caches, and runs in a browser or on fetch.
func IsEventSource(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Accept") == "text/event-stream" && r.Header.Get("Cache-Control") == "no-cache" &&
		(strings.HasPrefix(r.UserAgent(), "Mozilla/") || r.Header.Get("Sec-Fetch-Mode") != "")
}

// HasEnded reports whether a request is an EventSource's that has had its lasting error.
func HasEnded(r *http.Request) bool { return r.Header.Get("Last-Event-ID") == endedID }

// BeginEvents sets the headers of server-sent events.
func BeginEvents(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	// Compressing middleware, as in Express and Next.js, would otherwise hold events back until it has many.
	w.Header().Set("Cache-Control", "no-store, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
}

// ErrorEvents encodes the end of a stream of server-sent events.
func ErrorEvents(r *http.Request, err *reader.Error) []byte {
	message := ErrorJSON(err)
	events := fmt.Appendf(nil, "retry: %s000\ndata: %s\n\n", retrySeconds, message)
	// An EventSource would come back with the same URL, and so with the same token.
	isFutile := err.Code == reader.CodeTokenExpired && QueryValue(r, "access_token") != ""
	if err.Retry && !isFutile {
		return events
	}
	return append(events, LastEvent(r, message)...)
}

// LastEvent keeps an EventSource from reconnecting. It is empty for any other client.
func LastEvent(r *http.Request, message []byte) []byte {
	if !IsEventSource(r) {
		return nil
	}
	// The name keeps this id from onmessage, where a page might store it as a cursor.
	return fmt.Appendf(nil, "event: ended\nid: %s\ndata: %s\n\n", endedID, message)
}

// RefuseEvents is [Refuse] for a request for server-sent events. An error that may
// pass is a 200 for every client, since one that gives up would not come back.
func RefuseEvents(w http.ResponseWriter, r *http.Request, err error) {
	if coded := Reportable(r.Context(), err); coded != nil && coded.Retry {
		refuseByEvent(w, r, coded)
	} else {
		Refuse(w, r, err)
	}
}

func refuseByEvent(w http.ResponseWriter, r *http.Request, err *reader.Error) {
	BeginEvents(w)
	// A page whose origin is refused may read that much.
	if err.Code == reader.CodeForbidden {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}
	_, _ = w.Write(ErrorEvents(r, err)) // The client has gone if it fails.
}
