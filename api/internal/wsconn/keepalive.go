package wsconn

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// keepAlive finds a client that is gone while there is nothing to write to it.
// One that is gone while there is shows as a stalled write.
type keepAlive struct {
	pings, answers atomic.Int64
	// pingsBeforeEvents counts the pings that went out before the last events.
	// Until a later one is answered, the rest may be waiting behind those events.
	pingsBeforeEvents atomic.Int64

	// mu is held through a tick, so that stop outlasts it.
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

// Answered notes an answer to a ping.
func (c *Conn) Answered() {
	c.socket.heard()
	c.keepAlive.answers.Add(1)
}

// SentEvents notes that the client has been given something that may take it long.
func (c *Conn) SentEvents() { c.keepAlive.pingsBeforeEvents.Store(c.keepAlive.pings.Load()) }

func (c *Conn) startKeepAlive(options Options) {
	k, interval := &c.keepAlive, cmp.Or(options.PingInterval, options.StallTimeout/4)
	k.pingsBeforeEvents.Store(-1)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer = time.AfterFunc(interval, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.stopped {
			return
		}
		answers := k.answers.Load()
		ignoresPings := k.pings.Load() > answers && answers > k.pingsBeforeEvents.Load()
		if ignoresPings && c.socket.silence() >= options.StallTimeout {
			_ = c.socket.Close()
			return
		}
		k.pings.Add(1)
		kind := byte(pingFrame)
		if options.TextPing != nil {
			kind = textFrame
		}
		if c.sendFrame(kind, options.TextPing) == nil {
			k.timer.Reset(interval)
		}
	})
}

func (k *keepAlive) stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopped = true
	k.timer.Stop()
}
