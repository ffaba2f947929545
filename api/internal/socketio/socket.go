package socketio

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/reader"
)

// disconnectDelay lets a client handle the event "error" first.
const disconnectDelay = time.Second

// errRefused ends a session whose client has been told that its token does not pass.
var errRefused = errors.New("the token was refused")

// socket is the protocol on one session.
type socket struct {
	session *session.Session
	// required are the tokens of which the connect packet must bring one.
	required access.Tokens
	// connected and hasGrants belong to the reading goroutine, and the rest to the session's writer.
	connected, hasGrants bool
	encoder              encoder
	pings                pingSpacing
}

func (s *socket) send(format string, args ...any) error {
	return s.session.Send(fmt.Appendf(nil, format, args...))
}

func (s *socket) Handle(message []byte) error {
	p, err := parsePacket(message)
	switch {
	case err != nil:
		return err
	case p.engine == enginePong:
		s.session.Answered()
	case p.engine == enginePing:
		return s.session.Send([]byte{enginePong})
	case p.engine == engineClose:
		return io.EOF
	case p.engine == engineMessage:
		return s.handleMessage(p)
	}
	return nil
}

func (s *socket) handleMessage(p packet) error {
	switch {
	case p.socket == socketConnect && p.namespace != nil:
		return s.send(`44%s,{"message":"Invalid namespace"}`, p.namespace)
	case p.socket == socketConnect && !s.connected:
		return s.connect(p.payload)
	case p.socket == socketConnect || p.namespace != nil || !s.connected:
		return errMalformed
	case p.socket == socketDisconnect:
		return io.EOF
	case p.socket == socketAck:
		return nil
	}

	name, argument, err := p.event()
	if err != nil || name != transactionHistory && name != startStreaming {
		return err
	}
	request, refusal := parseRequest(name, argument, s.hasGrants)
	return s.session.Replace(&stream{socket: s, name: name, ackID: string(p.ackID), request: request, refusal: refusal})
}

// connect takes the client's option "auth".
func (s *socket) connect(auth []byte) error {
	var shown struct{ Token string }
	_ = json.Unmarshal(auth, &shown) // Anything else shows no token.
	bearer, err := s.required.Check(s.session.Context(), shown.Token)
	// The stock client comes back after a close, and not after a refusal.
	if refusal, _ := errors.AsType[*reader.Error](err); refusal != nil && refusal.Code == reader.CodeUnavailable {
		return err
	}
	if err != nil {
		text, _ := json.Marshal(err.Error()) // A string always marshals.
		return cmp.Or(s.send(`44{"message":%s}`, text), errRefused)
	}
	if err := s.session.Admit(bearer); err != nil {
		return err
	}
	s.connected, s.hasGrants = true, bearer != nil || access.BearerOf(s.session.Context()) != nil
	return s.send(`40{"sid":%q}`, rand.Text())
}

// End sends a disconnect packet only for a lasting error and at end_at, because the stock
// client does not reconnect after one.
func (s *socket) End(cause error) *session.Farewell {
	normal := &session.Farewell{Status: websocket.StatusNormalClosure}
	err, isCoded := errors.AsType[*reader.Error](cause)
	switch {
	case errors.Is(cause, errRefused):
		return normal
	case errors.Is(cause, reader.ErrEnded):
	case !isCoded:
		return nil
	case err.Code == reader.CodeTokenExpired:
		// The client must learn that it needs a new token, and should then reconnect.
		s.sendError(err)
		fallthrough
	// A client that was connected and idle may yet have a request to make.
	case err.Retry || errors.Is(err, session.ErrIdle):
		return &session.Farewell{Status: websocket.StatusTryAgainLater, Reason: string(err.Code)}
	default:
		s.sendError(err)
	}
	time.Sleep(disconnectDelay)
	s.session.SendLast([]byte{engineMessage, socketDisconnect})
	return normal
}

func (s *socket) sendError(err *reader.Error) {
	text, _ := json.Marshal(errorText(err)) // A string always marshals.
	<-s.session.SendLarge([]byte(`42["error",`), text, []byte(`]`))
}
