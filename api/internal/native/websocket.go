// Package native serves pgfeed's own messages.
package native

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/internal/relay"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/reader"
)

// Handlers serve one hub.
type Handlers struct {
	Hub *fanout.Hub
	// StallTimeout drops a client that takes no bytes, or never subscribes.
	StallTimeout time.Duration
	// Compress offers permessage-deflate.
	Compress bool
}

// WebSocket streams what the query string asks for, and then what each
// "subscribe" message does.
func (h Handlers) WebSocket(w http.ResponseWriter, r *http.Request) {
	place, err := h.Hub.Reserve(r.Context())
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	defer place.Release()
	conn, err := wsconn.Accept(w, r, wsconn.Options{StallTimeout: h.StallTimeout, Compress: h.Compress})
	if err != nil {
		return
	}

	// A browser cannot read a refused handshake, so errors wait until after it.
	var first *relay.Job
	if request, err := wire.FromQuery(r); err != nil || len(request) > 0 {
		first = newJob(conn, place, request, err)
	}
	relay.Relay{
		Conn:             conn,
		SubscribeTimeout: h.StallTimeout,
		Decode: func(message []byte) (*relay.Job, error) {
			request, err := decodeSubscribe(message)
			return newJob(conn, place, request, err), nil
		},
		Finish: func(err *reader.Error) {
			place.Release()
			finish(conn, err)
		},
	}.Run(r.Context(), first)
}

// newJob reports a refusal in its turn, after the answers to earlier requests.
func newJob(conn *wsconn.Conn, place *fanout.Place, request reader.Request, refusal error) *relay.Job {
	return &relay.Job{
		Subscribe: func(ctx context.Context) (*fanout.Subscription, error) {
			if refusal != nil {
				return nil, refusal
			}
			return place.Subscribe(ctx, request)
		},
		Encode: func(frames *wsconn.Frames, event *reader.Event) {
			// Shorter messages are mostly cursor, which does not shrink.
			const worthDeflating = 512
			if conn.Deflates() && len(event.JSON) >= worthDeflating {
				frames.Deflated(event.Packed(wsconn.Deflate))
			} else {
				frames.Text(event.JSON)
			}
		},
	}
}

func decodeSubscribe(message []byte) (reader.Request, error) {
	request, err := wire.FromJSON(message)
	if err != nil {
		return nil, err
	}
	if kind, _ := request.Text("type"); !strings.EqualFold(kind, "subscribe") {
		return nil, reader.BadRequest("type", `it must be "subscribe"`)
	}
	delete(request, "type")
	return request, nil
}

func finish(conn *wsconn.Conn, err *reader.Error) {
	if err == nil || conn.SendText(wire.ErrorJSON(err)) != nil {
		return
	}
	status := websocket.StatusPolicyViolation
	switch {
	case err.Code == reader.CodeShuttingDown:
		status = websocket.StatusGoingAway
	case err.Retry:
		status = websocket.StatusTryAgainLater
	}
	conn.Finish(status, string(err.Code))
}
