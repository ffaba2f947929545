package session

import (
	"net"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/reader"
)

// Admit says that the protocol's handshake is done, and that the client has shown its token.
// The bearer is nil unless that was a signed one in the handshake. No stream may have been added yet.
func (s *Session) Admit(bearer *access.Bearer) error {
	s.socket.Admit()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadlines.handshakeDue = time.Time{}
	if bearer == nil {
		return nil
	}
	s.bearer = bearer
	if s.state != serving {
		return net.ErrClosed
	}
	for _, slot := range s.slots {
		if err := slot.Transfer(bearer.Limit(s.ctx)); err != nil {
			return err
		}
	}
	return nil
}

var errUnsigned = &reader.Error{Code: reader.CodeUnauthorized, Message: "only a signed token can follow a signed one; connect again"}

// Renew is [Session.Admit] for a client that may have streams. Those fail whose grant the new token changes. Only [Protocol.Handle] may call it.
func (s *Session) Renew(bearer *access.Bearer) error {
	s.mu.Lock()
	old := s.bearer
	s.mu.Unlock()
	if old != nil && bearer == nil {
		return errUnsigned
	}
	ctx := bearer.Limit(s.ctx)
	if s.engine.Hub.AllowAlike(old.Limit(s.ctx), ctx) {
		return s.Admit(bearer)
	}
	for _, stream := range s.listStreams() {
		if err := stream.awaitAnswer(); err != nil {
			return err
		}
		s.mu.Lock()
		subscription := stream.subscription
		s.mu.Unlock()
		if subscription == nil {
			continue
		}
		if err := subscription.Readmit(ctx); err != nil {
			stream.fail(err)
		}
	}
	return s.Admit(bearer)
}
