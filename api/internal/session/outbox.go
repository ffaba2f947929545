package session

import (
	"bytes"
	"context"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/params"
)

const (
	// These leave room for several answers to each batch that a queue's watcher may hold.
	maxUnsentAnswers = 4096
	maxUnsentBytes   = 2 << 20
	// RFC 6455 asks only for the answer to the latest ping, so the oldest makes room.
	maxUnsentPongs = 16
)

var errUnreadAnswers = params.BadRequest("message", "more than %d answers or 2 MiB of them are waiting to be read; read them", maxUnsentAnswers)

// outbox keeps the messages that belong to no stream until they can be written,
// so that whoever sends one does not wait for the client to read.
type outbox struct {
	messages []outgoing
	// bytes leaves out the messages that somebody waits for, since that wait bounds them.
	bytes int
	pongs [][]byte
}

type outgoing struct {
	// parts is nil for a message that only marks the end of those before it.
	parts [][]byte
	// left, if set, is closed once the message is written or discarded.
	left chan struct{}
}

func (o *outbox) isEmpty() bool { return len(o.messages) == 0 && len(o.pongs) == 0 }

func (o *outbox) encode(buffer *frames.Buffer) {
	for _, payload := range o.pongs {
		buffer.Pong(payload)
	}
	for _, message := range o.messages {
		if message.parts != nil {
			buffer.Text(message.parts...)
		}
	}
}

// discard empties the outbox, and lets those go on who wait for its messages.
func (o *outbox) discard() {
	for _, message := range o.messages {
		if message.left != nil {
			close(message.left)
		}
	}
	*o = outbox{}
}

// Send puts one message in line, and never waits for the client. It fails if
// too many are waiting already. The parts must not change afterwards.
func (s *Session) Send(parts ...[]byte) error {
	s.mu.Lock()
	err := s.putInLine(parts...)
	s.unlockAndWrite()
	return err
}

// putInLine needs the caller to hold the session's mutex.
func (s *Session) putInLine(parts ...[]byte) error {
	if len(s.outbox.messages) >= maxUnsentAnswers || s.outbox.bytes >= maxUnsentBytes {
		return errUnreadAnswers
	}
	if s.state < sealed {
		s.outbox.messages = append(s.outbox.messages, outgoing{parts: parts})
		for _, part := range parts {
			s.outbox.bytes += len(part)
		}
	}
	return nil
}

// Receipt tells when a message has left the outbox.
type Receipt <-chan struct{}

// Wait returns once the message is written or the link has failed, or with the error of ctx.
func (r Receipt) Wait(ctx context.Context) error {
	select {
	case <-r:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SendLarge puts a message of any size in line. The caller must wait for the receipt before it sends another.
func (s *Session) SendLarge(parts ...[]byte) Receipt { return s.sendAwaited(parts, false) }

// SendLast puts the last message in line, for which there is always room. Only [Protocol.End] may call it.
func (s *Session) SendLast(parts ...[]byte) Receipt { return s.sendAwaited(parts, true) }

// seal returns when all that has been sent is out, or the link has failed.
func (s *Session) seal() { <-s.sendAwaited(nil, true) }

func (s *Session) sendAwaited(parts [][]byte, isLast bool) Receipt {
	left := make(chan struct{})
	s.mu.Lock()
	if s.state >= sealed {
		parts = nil
	}
	s.outbox.messages = append(s.outbox.messages, outgoing{parts: parts, left: left})
	if isLast {
		s.state = max(s.state, sealed)
	}
	s.unlockAndWrite()
	return left
}

func (s *Session) sendPong(payload []byte) {
	s.mu.Lock()
	if len(s.outbox.pongs) == maxUnsentPongs {
		s.outbox.pongs = s.outbox.pongs[1:]
	}
	s.outbox.pongs = append(s.outbox.pongs, bytes.Clone(payload))
	s.unlockAndWrite()
}
