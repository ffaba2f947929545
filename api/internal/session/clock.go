package session

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/params"
)

var (
	// ErrIdle ends a session that holds a slot and asks for nothing.
	ErrIdle = params.BadRequest("subscribe", "no subscription came in time (--stall-timeout); send one right after connecting")
	// ErrNoHandshake ends a session that has passed its [Options.HandshakeTimeout].
	ErrNoHandshake = errors.New("the handshake did not come in time")
)

// minFarewellTime leaves room for a closing handshake, however short the stall timeout is.
const minFarewellTime = 15 * time.Second

// deadlines are the times that the engine's sweep compares with the clock, under the session's mutex.
type deadlines struct {
	// handshakeDue is zero if no handshake is awaited.
	handshakeDue time.Time
	// idleSince counts only while there is no stream.
	idleSince time.Time
	mayIdle   bool
	endedAt   time.Time
}

// keepAlive finds a client that is gone while there is nothing to write to it.
// One that is gone while there is shows as a stalled write.
type keepAlive struct {
	// textPing is nil where the WebSocket's own ping is used.
	textPing []byte
	interval time.Duration

	// isWanted puts a ping into the next write, which saves it a write of its own.
	isWanted atomic.Bool
	// pingedAt is in Unix nanoseconds.
	pingedAt       atomic.Int64
	pings, answers atomic.Int64
	// pingsBeforeEvents counts the pings that went out before the last events.
	// Until a later one is answered, the rest may be waiting behind those events.
	pingsBeforeEvents atomic.Int64
}

func (s *Session) startClock(options Options) {
	now, k := time.Now(), &s.keepAlive
	s.deadlines = deadlines{idleSince: now, mayIdle: options.MayIdle}
	if options.HandshakeTimeout > 0 {
		s.deadlines.handshakeDue = now.Add(options.HandshakeTimeout)
	}
	k.textPing = options.TextPing
	k.interval = cmp.Or(options.PingInterval, s.engine.StallTimeout/3)
	k.pingedAt.Store(now.UnixNano())
	k.pingsBeforeEvents.Store(-1)
}

// checkClock does whatever has become due. It never waits.
func (s *Session) checkClock(now time.Time) {
	s.mu.Lock()
	d, bearer, isServing, isIdle := s.deadlines, s.bearer, s.state == serving, len(s.streams) == 0
	s.mu.Unlock()

	switch timeout := s.engine.StallTimeout; {
	case !isServing:
		if now.Sub(d.endedAt) >= max(timeout, minFarewellTime) {
			s.Drop()
		}
	case bearer.HasExpired():
		s.End(access.ErrExpired)
	case !d.handshakeDue.IsZero() && now.After(d.handshakeDue):
		s.End(ErrNoHandshake)
	case isIdle && !d.mayIdle && now.Sub(d.idleSince) >= timeout:
		s.End(ErrIdle)
	case s.socket != nil:
		s.checkPings(now)
	}
}

func (s *Session) checkPings(now time.Time) {
	k := &s.keepAlive
	answers := k.answers.Load()
	ignoresPings := k.pings.Load() > answers && answers > k.pingsBeforeEvents.Load()
	switch unpinged := now.Sub(time.Unix(0, k.pingedAt.Load())); {
	case ignoresPings && s.socket.IsSilent():
		s.Drop()
	case unpinged >= k.interval:
		s.mu.Lock()
		k.isWanted.Store(true)
		s.pingIsDue = true
		s.unlockAndWrite()
	case unpinged >= k.interval*3/4:
		k.isWanted.Store(true)
	}
}

// Answered notes an answer to a ping. Only [Protocol.Handle] may call it.
func (s *Session) Answered() {
	// An answer that nobody asked for must not stand in for a later one.
	if k := &s.keepAlive; k.answers.Load() < k.pings.Load() {
		k.answers.Add(1)
	}
}

// AddPing puts a ping between events. Only [Codec.Encode] may call it.
func (s *Session) AddPing(buffer *frames.Buffer) { s.keepAlive.addPing(buffer) }

func (k *keepAlive) addPing(buffer *frames.Buffer) {
	k.pingedAt.Store(time.Now().UnixNano())
	k.isWanted.Store(false)
	k.pings.Add(1)
	if k.textPing != nil {
		buffer.Text(k.textPing)
	} else {
		buffer.Ping()
	}
}

// noteEvents records that the client has been given something that may take it long.
func (k *keepAlive) noteEvents() { k.pingsBeforeEvents.Store(k.pings.Load()) }
