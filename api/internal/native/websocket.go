// Package native serves pgfeed's own messages: on a WebSocket, as server-sent events, and in pages.
package native

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Handlers serve one engine's hub.
type Handlers struct {
	*session.Engine
	// Compress offers permessage-deflate.
	Compress bool
}

// WebSocket streams what the query string asks for, and then what each "subscribe" message does.
func (h Handlers) WebSocket(w http.ResponseWriter, r *http.Request) {
	slot, err := h.Hub.Reserve(r.Context())
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	s := h.Accept(w, r, slot, session.Options{WebSocket: wsconn.Options{Compress: h.Compress}})
	if s == nil {
		return
	}
	s.Start(socket{s}, func() error {
		// A browser cannot read a refused handshake, so errors wait until after it.
		request, err := wire.FromQuery(r)
		if err != nil || len(request) == 0 {
			return err
		}
		return s.Replace(&socketStream{session: s, request: request})
	})
}

// socket is the native protocol on one WebSocket.
type socket struct{ session *session.Session }

func (s socket) Handle(message []byte) error {
	request, err := decodeSubscribe(message)
	return s.session.Replace(&socketStream{session: s.session, request: request, refusal: err})
}

func decodeSubscribe(message []byte) (params.Values, error) {
	request, err := wire.FromJSON(message)
	if err != nil {
		return nil, err
	}
	if kind, _ := request.Text("type"); !strings.EqualFold(kind, "subscribe") {
		return nil, params.BadRequest("type", `it must be "subscribe"`)
	}
	delete(request, "type")
	return request, nil
}

func (s socket) End(cause error) *session.Farewell {
	if errors.Is(cause, reader.ErrEnded) {
		return &session.Farewell{Status: websocket.StatusNormalClosure}
	}
	err, isCoded := errors.AsType[*reader.Error](cause)
	if !isCoded {
		return nil
	}
	s.session.SendLast(wire.ErrorJSON(err))
	status := websocket.StatusPolicyViolation
	switch {
	case err.Code == reader.CodeShuttingDown:
		status = websocket.StatusGoingAway
	case err.Retry:
		status = websocket.StatusTryAgainLater
	}
	return &session.Farewell{Status: status, Reason: string(err.Code)}
}

// socketStream is the codec of one request on a WebSocket.
type socketStream struct {
	session *session.Session
	request params.Values
	// refusal is reported in its turn, after the answers to earlier requests.
	refusal error
	seal    []byte
}

func (s *socketStream) Subscribe(ctx context.Context, slot *hub.Slot) (*hub.Subscription, error) {
	if s.refusal != nil {
		return nil, s.refusal
	}
	// A request can be large, and the stream lasts.
	request := s.request
	s.request = nil
	subscription, err := slot.Subscribe(ctx, request)
	if err == nil {
		s.seal = []byte(subscription.Seal())
	}
	return subscription, err
}

func (s *socketStream) Encode(buffer *frames.Buffer, events []*driver.Event) (int, error) {
	// Shorter messages are mostly cursor, which does not shrink.
	const worthDeflating = 512
	deflates := s.session.Deflates()
	for _, event := range events {
		switch before, after := event.SplitAtSeal(); {
		case deflates && len(event.JSON) >= worthDeflating:
			buffer.Deflated(event.Derived(deflateUpToSeal), s.seal, after)
		case len(s.seal) > 0:
			buffer.Text(before, s.seal, after)
		default:
			buffer.Text(event.JSON)
		}
	}
	return len(events), nil
}

func deflateUpToSeal(event *driver.Event) []byte {
	before, _ := event.SplitAtSeal()
	return frames.Deflate(before)
}

func (s *socketStream) Failed(err error) (time.Duration, bool) {
	s.session.End(err)
	return 0, false
}
