// Package session is the one engine under every protocol that stays connected.
//
// A [Session] owns a client's connection, its slots in the hub, its streams and
// the one writer that puts all their messages in order. A protocol is a codec on
// it: a [Protocol] reads what the client sends, and a [Codec] encodes a stream.
//
// An idle session has no timer, and on a plain WebSocket under Linux no goroutine.
// The hub's own goroutines write its events, and hand over to a goroutine of the
// session only if that would make them wait.
package session

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/reader"
)

// ErrShuttingDown is why sessions and requests end when the server stops.
var ErrShuttingDown = &reader.Error{
	Code: reader.CodeShuttingDown, Retry: true,
	Message: "the server is shutting down; reconnect and resume from your last cursor",
}

// Engine owns a server's sessions, and keeps the time for all of them.
type Engine struct {
	// Hub serves the streams, and has the slots.
	Hub *hub.Hub
	// StallTimeout drops a client that neither takes bytes nor answers a ping, or that has no stream.
	StallTimeout time.Duration

	poller     *wsconn.Poller
	stopSweeps context.CancelFunc
	sweeping   sync.WaitGroup

	mu           sync.Mutex
	sessions     map[*Session]struct{}
	shuttingDown bool
	running      sync.WaitGroup
}

// NewEngine returns an engine, which runs until [Engine.Shutdown].
func NewEngine(h *hub.Hub, stallTimeout time.Duration) *Engine {
	ctx, stop := context.WithCancel(context.Background())
	e := &Engine{Hub: h, StallTimeout: stallTimeout, poller: wsconn.NewPoller(), stopSweeps: stop, sessions: map[*Session]struct{}{}}
	e.sweeping.Go(func() { e.sweep(ctx) })
	return e
}

// sweep stands in for the timers of all sessions.
func (e *Engine) sweep(ctx context.Context) {
	const sweepsPerTimeout = 24
	ticker := time.NewTicker(min(time.Second, max(time.Millisecond, e.StallTimeout/sweepsPerTimeout)))
	defer ticker.Stop()
	var sessions []*Session
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			sessions = e.appendSessions(sessions[:0])
			for _, s := range sessions {
				s.checkClock(now)
			}
			clear(sessions)
		}
	}
}

func (e *Engine) appendSessions(to []*Session) []*Session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.AppendSeq(to, maps.Keys(e.sessions))
}

// add reports false if the engine is shutting down, and so will not wait for the session.
func (e *Engine) add(s *Session) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.shuttingDown {
		return false
	}
	e.sessions[s] = struct{}{}
	e.running.Add(1)
	return true
}

func (e *Engine) remove(s *Session) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.sessions, s)
	e.running.Done()
}

// Shutdown ends every session with [ErrShuttingDown], and returns when all are
// closed. Those that have not said goodbye when grace ends are dropped.
func (e *Engine) Shutdown(grace context.Context) {
	e.mu.Lock()
	e.shuttingDown = true
	e.mu.Unlock()
	e.stopSweeps()
	e.sweeping.Wait()

	sessions := e.appendSessions(nil)
	for _, s := range sessions {
		s.End(ErrShuttingDown)
	}
	defer context.AfterFunc(grace, func() {
		for _, s := range sessions {
			s.Drop()
		}
	})()
	e.running.Wait()
	e.poller.Close()
}
