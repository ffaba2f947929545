// Package native serves pgfeed's own messages: on a WebSocket, as server-sent events, and in pages.
package native

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Handlers serve one engine's hub.
type Handlers struct {
	*session.Engine
	// Tokens check those that come in a message.
	Tokens access.Tokens
	// Compress offers permessage-deflate.
	Compress bool
}

// tokenTimeout is how long a socket may take to bring its first token.
const tokenTimeout = 10 * time.Second

// WebSocket streams what the query string asks for, and then what each "subscribe" message does.
func (h Handlers) WebSocket(w http.ResponseWriter, r *http.Request) { h.serve(w, r, 0) }

// WebSocketBeforeToken is for a request without a token or a query string. Its first message must bring the token.
func (h Handlers) WebSocketBeforeToken(w http.ResponseWriter, r *http.Request) {
	h.serve(w, r, tokenTimeout)
}

func (h Handlers) serve(w http.ResponseWriter, r *http.Request, tokenWithin time.Duration) {
	slot, err := h.Hub.Reserve(r.Context())
	if err != nil {
		wire.Refuse(w, r, err)
		return
	}
	s := h.Accept(w, r, slot, session.Options{WebSocket: wsconn.Options{Compress: h.Compress}, HandshakeTimeout: min(tokenWithin, h.StallTimeout)})
	if s == nil {
		return
	}
	s.Start(&socket{session: s, tokens: &h.Tokens, isAdmitted: tokenWithin == 0}, func() error {
		// A browser cannot read a refused handshake, so errors wait until after it.
		request, err := wire.FromQuery(r)
		if err != nil || len(request) == 0 {
			return err
		}
		return s.Replace(&socketStream{session: s, request: request})
	})
}

// socket is the native protocol on one WebSocket.
type socket struct {
	session    *session.Session
	tokens     *access.Tokens
	isAdmitted bool
}

func (s *socket) Handle(message []byte) error {
	fields, err := wire.Object(message)
	kind, _ := fields["type"].(string)
	kind = strings.ToLower(strings.TrimSpace(kind))
	switch {
	case kind == "token":
		return s.takeToken(fields)
	case !s.isAdmitted:
		return access.ErrNoToken
	}
	var name string
	if err == nil {
		name, err = takeName(fields, nameSubscription)
	}
	switch {
	case err != nil:
	case kind == "unsubscribe":
		return s.unsubscribe(name)
	case kind == "sync":
		return s.sync(name, fields)
	}
	return s.subscribe(name, fields, err)
}

const nameSubscription = "subscription"

// takeName removes a field that the answers repeat, and returns it as a member of their JSON after a comma. It returns "" if there is none.
func takeName(fields map[string]any, field string) (member string, err error) {
	const longest = 128
	value := fields[field]
	delete(fields, field)
	switch value.(type) {
	case nil:
		return "", nil
	case string, json.Number:
		if text := fmt.Sprint(value); text != "" && len(text) <= longest {
			quoted, _ := json.Marshal(value) // It has come from JSON.
			return `,"` + field + `":` + string(quoted), nil
		}
	}
	return "", params.BadRequest(field, "it must be a string or a number of 1 to %d bytes", longest)
}

func (s *socket) takeToken(fields map[string]any) error {
	if err := s.session.Pace(); err != nil {
		return err
	}
	token, _ := fields["token"].(string)
	bearer, err := s.tokens.Check(s.session.Context(), token)
	if err == nil {
		err = s.session.Renew(bearer)
	}
	s.isAdmitted = err == nil
	return err
}

// subscribe reports a refusal in its turn, after the answers to earlier requests.
func (s *socket) subscribe(name string, fields map[string]any, refusal error) error {
	stream := &socketStream{session: s.session, name: name, refusal: refusal}
	if refusal == nil {
		stream.request, stream.refusal = subscriptionOf(fields)
	}
	if name != "" && s.session.Named(name) == nil && s.session.StreamCount() >= session.MaxNamedStreams {
		return s.session.Send(errorJSON(name, params.BadRequest(nameSubscription, "a socket takes at most %d; open another", session.MaxNamedStreams)))
	}
	return s.session.ReplaceNamed(name, stream)
}

func subscriptionOf(fields map[string]any) (params.Values, error) {
	request, err := wire.FromObject(fields)
	if err != nil {
		return nil, err
	}
	if kind, _ := request.Text("type"); !strings.EqualFold(kind, "subscribe") {
		return nil, params.BadRequest("type", `it must be "subscribe", "unsubscribe", "sync" or "token"`)
	}
	delete(request, "type")
	return request, nil
}

func (s *socket) unsubscribe(name string) error {
	if stream := s.session.Named(name); stream != nil {
		stream.Stop()
	}
	return s.session.Send([]byte(`{"type":"unsubscribed"` + name + `}`))
}

const typeSynced = "synced"

func (s *socket) sync(name string, fields map[string]any) error {
	id, err := takeName(fields, "id")
	if err != nil {
		return err
	}
	stream := s.session.Named(name)
	if stream != nil {
		return stream.Sync(&driver.Event{Event: reader.Event{Type: typeSynced, JSON: []byte(`{"type":"` + typeSynced + `"` + name + id + `}`)}})
	}
	refusal := &reader.Error{Code: reader.CodeNotFound, Message: "sync: there is no such subscription, or it has ended"}
	if name == "" {
		return refusal
	}
	return s.session.Send(errorJSON(name+id, refusal))
}

// errorJSON adds some members to the message of an error.
func errorJSON(members string, err *reader.Error) []byte {
	message := wire.ErrorJSON(err)
	return append(message[:len(message)-1], members+"}"...)
}

func (s *socket) End(cause error) *session.Farewell {
	if errors.Is(cause, session.ErrNoHandshake) {
		cause = access.ErrNoToken
	}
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
