package native

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

// ServerSentEvents streams unnamed events whose ids are the cursors, so that
// an EventSource resumes by itself.
func (h Handlers) ServerSentEvents(w http.ResponseWriter, r *http.Request) {
	request, err := wire.FromQueryAndBody(w, r)
	if err != nil {
		wire.RefuseEvents(w, r, err)
		return
	}
	if resumed := r.Header.Get("Last-Event-ID"); resumed != "" {
		request["cursor"] = []string{resumed}
	}
	slot, err := h.Hub.Reserve(r.Context())
	if err != nil {
		wire.RefuseEvents(w, r, err)
		return
	}
	defer slot.Release()
	// This comes before the session, since a refusal here can still have its own status.
	subscription, err := slot.Subscribe(r.Context(), request)
	if err != nil {
		wire.RefuseEvents(w, r, err)
		return
	}
	defer subscription.Close()
	wire.BeginEvents(w)
	if r.Method == http.MethodHead {
		return
	}

	s := h.Open(r.Context(), newResponse(w, r, h.StallTimeout), slot, session.Options{})
	events := &eventStream{session: s, request: r, subscription: subscription, seal: []byte(subscription.Seal())}
	s.Serve(events, func() error { return s.Replace(events) })
}

// eventStream is both the protocol of server-sent events and the codec of its one stream.
type eventStream struct {
	session      *session.Session
	request      *http.Request
	subscription *hub.Subscription
	seal         []byte
}

var (
	beforeID   = []byte("id: ")
	beforeData = []byte("\ndata: ")
	// The framing adds the empty line that ends an event.
	afterData = []byte("\n")
)

func (e *eventStream) Subscribe(context.Context, *hub.Slot) (*hub.Subscription, error) {
	return e.subscription, nil
}

func (e *eventStream) Encode(buffer *frames.Buffer, events []*driver.Event) (int, error) {
	for _, event := range events {
		before, after := event.SplitAtSeal()
		buffer.Text(beforeID, event.CursorText(), e.seal, beforeData, before, e.seal, after, afterData)
	}
	return len(events), nil
}

func (e *eventStream) Failed(err error) (time.Duration, bool) {
	e.session.End(err)
	return 0, false
}

// Handle is never called, since a response has no way back.
func (e *eventStream) Handle([]byte) error { return errors.ErrUnsupported }

func (e *eventStream) End(cause error) *session.Farewell {
	var text []byte
	switch err, isCoded := errors.AsType[*reader.Error](cause); {
	case isCoded:
		text = wire.ErrorEvents(e.request, err)
	case errors.Is(cause, reader.ErrEnded):
		text = wire.LastEvent(e.request, []byte(`{"type":"end"}`))
	default:
		return nil
	}
	if text != nil {
		e.session.SendLast(text[:len(text)-len("\n")])
	}
	return &session.Farewell{}
}
