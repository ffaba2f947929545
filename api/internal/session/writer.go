package session

import (
	"slices"

	"github.com/pgfeed/pgfeed/api/internal/frames"
)

// writer is what a session has to write, under the session's mutex.
//
// There is no writing goroutine. Whoever adds something while nobody is writing
// takes the turn, and keeps it until nothing is left. So there is one writer at a
// time, and messages go out in the order in which it takes them.
type writer struct {
	// writing says that somebody has the turn.
	writing bool
	outbox  outbox
	// ready has the streams that may have messages. They take turns, and share a write while that is small.
	ready []*Stream
	// pingIsDue asks for a write even if there is nothing but the ping.
	pingIsDue bool
}

// write is the bytes of one write, and the part of the outbox that they hold.
type write struct {
	buffer *frames.Buffer
	taken  outbox
}

func (w *write) release() {
	w.buffer.Release()
	w.taken.discard()
}

// unlockAndWrite releases the session's mutex and sees to it that what was added
// is written. It never waits, so the hub and the reading goroutine may call it.
func (s *Session) unlockAndWrite() {
	if s.state == closed {
		s.outbox.discard()
	}
	hasTurn := !s.writing && s.state != closed
	s.writing = s.writing || hasTurn
	s.mu.Unlock()

	switch {
	case !hasTurn:
	case s.socket == nil || s.slowCodec:
		s.spawn(s.writeAll)
	default:
		s.writeWithoutWaiting()
	}
}

// writeWithoutWaiting is the usual case, in which one write takes all there is.
// Anything more goes to a goroutine, since others may be waiting for this one.
func (s *Session) writeWithoutWaiting() {
	next, found := s.nextWrite()
	if found && s.socket.TryWrite(next.buffer) {
		next.release()
		next, found = s.nextWrite()
	}
	if found {
		s.handOver(next)
	}
}

func (s *Session) handOver(next write) {
	started := s.spawn(func() {
		s.writeWaiting(next)
		s.writeAll()
	})
	if !started {
		// The socket may still point to the buffer, so that is left to the garbage collector.
		next.taken.discard()
	}
}

func (s *Session) writeAll() {
	for next, found := s.nextWrite(); found; next, found = s.nextWrite() {
		s.writeWaiting(next)
	}
}

func (s *Session) writeWaiting(next write) {
	err := s.link.Write(next.buffer)
	if err != nil {
		// Part of a message may be out, so nothing can follow. Later writes fail at once.
		s.Drop()
	}
	next.release()
}

// nextWrite gathers what is waiting. If nothing is, it gives up the turn.
func (s *Session) nextWrite() (next write, found bool) {
	next.buffer = frames.Get(s.framing)
	for next.buffer.Len() == 0 {
		next.taken.discard()
		var (
			stream *Stream
			others int
		)
		next.taken, stream, others, found = s.takeWork()
		if !found {
			next.buffer.Release()
			return write{}, false
		}

		next.taken.encode(next.buffer)
		// A stream that has become ready since then must not pass what has entered the outbox before.
		for ; stream != nil; others-- {
			stream.encode(next.buffer)
			if others == 0 || next.buffer.Len() >= fullWrite {
				break
			}
			s.mu.Lock()
			stream = s.takeReady()
			s.mu.Unlock()
		}
		if s.keepAlive.isWanted.Load() {
			s.keepAlive.addPing(next.buffer)
		}
	}
	return next, true
}

// fullWrite is the size from which a write takes no further stream.
const fullWrite = 256 << 10

// takeWork also returns how many other streams are ready.
func (s *Session) takeWork() (taken outbox, stream *Stream, others int, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != serving {
		s.ready, s.pingIsDue = nil, false
		s.keepAlive.isWanted.Store(false)
	}
	if s.outbox.isEmpty() && len(s.ready) == 0 && !s.pingIsDue {
		s.writing = false
		return outbox{}, nil, 0, false
	}

	taken, s.outbox, s.pingIsDue = s.outbox, outbox{}, false
	stream = s.takeReady()
	return taken, stream, len(s.ready), true
}

// takeReady returns nil if no stream is ready. The caller holds the session's mutex.
func (s *Session) takeReady() (stream *Stream) {
	if len(s.ready) > 0 {
		stream = s.ready[0]
		s.ready, stream.isReady = slices.Delete(s.ready, 0, 1), false
	}
	return stream
}
