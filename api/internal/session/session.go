package session

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/internal/hub"
)

// Link is a connection to a client. One goroutine reads it while another writes.
type Link interface {
	Read() ([]byte, error)
	// Write returns when all has gone out, or the client has stalled.
	Write(*frames.Buffer) error
	// Finish follows the last write of a session that ends in good order.
	Finish(status websocket.StatusCode, reason string)
	// Close ends the calls under way without waiting. It may be called more than once.
	Close()
}

// Protocol is the part of a session that knows what messages mean.
type Protocol interface {
	// Handle takes the client's messages one at a time, also while the session is
	// ending. Its error ends the session.
	Handle(message []byte) error
	// End is called once, after the streams have stopped, and may send last
	// messages. If it returns nil, the connection is dropped without them.
	End(cause error) *Farewell
}

// Farewell is what a WebSocket's close frame says.
type Farewell struct {
	Status websocket.StatusCode
	Reason string
}

// Options configure a [Session]. A field that is left zero takes its default.
type Options struct {
	// WebSocket concerns only [Engine.Accept]. Its StallTimeout defaults to the engine's.
	WebSocket wsconn.Options
	// TextPing replaces the WebSocket's own ping. The protocol then calls [Session.Answered] for each answer.
	TextPing []byte
	// PingInterval is the longest time between two pings. Defaults to a third of the engine's StallTimeout.
	PingInterval time.Duration
	// HandshakeTimeout, if set, ends the session with [ErrNoHandshake] unless [Session.Admit] is called in time.
	HandshakeTimeout time.Duration
	// MayIdle keeps a session that has no stream. Otherwise it ends with [ErrIdle].
	MayIdle bool
	// SlowCodec keeps the encoding off the hub's goroutines, where others would wait for it.
	SlowCodec bool
}

// state says how far a session has come. It only ever moves down this list.
type state uint8

const (
	// serving is the only state in which streams run.
	serving state = iota
	// ending means that the protocol is sending its last messages.
	ending
	// sealed means that the last message is in the outbox, and later ones are discarded.
	sealed
	// closed means that the link is closed, and no goroutine may start.
	closed
)

// Each subscription costs a query, so a client that floods them is slowed to this.
const (
	subscribesPerSecond = 10
	subscribeBurst      = 20
)

// MaxNamedStreams is the most that one session may have. It may ask for all of them at once.
const MaxNamedStreams = 256

// Session is one client's connection. It is safe for concurrent use.
type Session struct {
	engine   *Engine
	protocol Protocol
	link     Link
	// socket is the link if that is a WebSocket, and otherwise nil.
	socket    *wsconn.Conn
	framing   frames.Framing
	slowCodec bool
	pace      *rate.Limiter
	keepAlive keepAlive

	// ctx ends when the session stops serving, with the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// workers are the goroutines that read, write, subscribe, or run for [Session.Go].
	workers sync.WaitGroup
	// done is closed when nothing of the session runs any more. Only [Session.Serve] makes it.
	done chan struct{}

	// mu guards all that follows. It is never held during a call to the link, the protocol or a subscription.
	mu        sync.Mutex
	state     state
	deadlines deadlines
	// bearer limits the streams, unless it is nil.
	bearer  *access.Bearer
	streams []*Stream
	// slots has one slot for each stream, and one while there is no stream.
	slots []*hub.Slot
	writer
}

func (e *Engine) newSession(ctx context.Context, slot *hub.Slot, options Options) *Session {
	s := &Session{
		engine: e, slowCodec: options.SlowCodec, slots: []*hub.Slot{slot}, bearer: access.BearerOf(ctx),
		pace: rate.NewLimiter(subscribesPerSecond, subscribeBurst),
	}
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	s.startClock(options)
	return s
}

// Accept turns a request into a WebSocket's session, which takes over the slot.
// If it returns nil, it has answered the request and released the slot.
func (e *Engine) Accept(w http.ResponseWriter, r *http.Request, slot *hub.Slot, options Options) *Session {
	options.WebSocket.StallTimeout = cmp.Or(options.WebSocket.StallTimeout, e.StallTimeout)
	s := e.newSession(r.Context(), slot, options)
	options.WebSocket.OnPing, options.WebSocket.OnPong = s.sendPong, s.Answered
	options.WebSocket.Poller = e.poller
	socket, err := wsconn.Accept(w, r, options.WebSocket)
	if err != nil {
		slot.Release()
		return nil
	}
	s.link, s.socket, s.framing = socket, socket, frames.WebSocket
	return s
}

// Open makes a session of a link that carries lines, and takes over the slot. Ctx gives only its values.
func (e *Engine) Open(ctx context.Context, link Link, slot *hub.Slot, options Options) *Session {
	s := e.newSession(ctx, slot, options)
	s.link, s.framing = link, frames.Lines
	return s
}

// Start runs a protocol on the session and returns at once, so that the handler's
// stack and buffers are freed. Begin is where it may send or subscribe first.
func (s *Session) Start(protocol Protocol, begin func() error) {
	s.protocol = protocol
	// The count keeps a session that ends early from closing before it has begun.
	s.workers.Add(1)
	isOwned := s.engine.add(s)
	if !isOwned {
		s.workers.Done()
		s.stopServing(ErrShuttingDown)
		defer time.AfterFunc(time.Second, s.Drop).Stop()
		s.finish()
		return
	}
	if err := begin(); err != nil {
		s.End(err)
	}
	go s.read()
}

// Serve is [Session.Start] for a link that lasts only as long as its caller. It returns when the session is closed.
func (s *Session) Serve(protocol Protocol, begin func() error) {
	s.done = make(chan struct{})
	s.Start(protocol, begin)
	<-s.done
}

// read counts as one worker from the session's start to its last message, however often it is parked.
func (s *Session) read() {
	for {
		isParked := s.socket != nil && s.socket.Park(s.read)
		if isParked {
			return
		}
		message, err := s.link.Read()
		if err == nil {
			err = s.protocol.Handle(message)
		}
		if err != nil {
			s.End(err)
			s.workers.Done()
			return
		}
	}
}

// Context ends when the session stops serving, and has the reason as its cause.
func (s *Session) Context() context.Context { return s.ctx }

// Deflates reports whether the client has agreed to compression.
func (s *Session) Deflates() bool { return s.socket != nil && s.socket.Deflates() }

// Pace waits until the client may ask for another subscription.
func (s *Session) Pace() error { return s.pace.Wait(s.ctx) }

// spawn runs work in a goroutine that the session waits for before it is gone. If the session is closed, it does not run it.
func (s *Session) spawn(work func()) (started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == closed {
		return false
	}
	s.workers.Go(work)
	return true
}

// End stops the session's streams, lets the protocol say why, and closes the
// link. It does not wait for any of that, and only the first cause counts.
func (s *Session) End(cause error) {
	wasServing := s.stopServing(cause)
	if wasServing {
		go func() {
			defer s.engine.remove(s)
			s.finish()
		}()
	}
}

// Drop ends the session without another word to the client.
func (s *Session) Drop() {
	s.End(net.ErrClosed)
	s.link.Close()
}

func (s *Session) stopServing(cause error) (wasServing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != serving {
		return false
	}
	s.state = ending
	s.deadlines.endedAt = time.Now()
	s.cancel(cause)
	return true
}

func (s *Session) finish() {
	s.stopStreams()
	farewell := s.protocol.End(context.Cause(s.ctx))
	if farewell != nil {
		s.seal()
		s.link.Finish(farewell.Status, farewell.Reason)
	}

	s.link.Close()
	s.mu.Lock()
	s.state = closed
	s.outbox.discard()
	s.mu.Unlock()
	s.workers.Wait()
	if s.socket != nil {
		s.socket.Release()
	}
	if s.done != nil {
		close(s.done)
	}
}
