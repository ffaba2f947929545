// Package wsconn is a server's WebSocket that writes many messages in one
// system call. coder/websocket does the handshake, the reading and the closing.
package wsconn

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/intake"
	"github.com/pgfeed/pgfeed/api/internal/stall"
	"github.com/pgfeed/pgfeed/api/internal/wire"
)

// Options configure a [Conn].
type Options struct {
	// StallTimeout fails a write to a client that neither takes bytes nor sends any.
	StallTimeout time.Duration
	// Allowance, if set, says how much longer than that the client may take at present.
	Allowance func() time.Duration
	// Subprotocols are offered in order of preference. The response's header has the one agreed on.
	Subprotocols []string
	// Compress offers permessage-deflate without context takeover.
	Compress bool
	// KeepWhileSending keeps a client that reads nothing for as long as it sends.
	KeepWhileSending bool
	// OnPing and OnPong are called inside [Conn.Read] and [Conn.Park], and must not block. A ping
	// is not answered here, since its pong has to take its turn among the messages.
	OnPing func(payload []byte)
	OnPong func()
	// Poller lets the connection be parked. It may be nil.
	Poller *Poller
}

// Conn may be read by one goroutine while another writes to it.
type Conn struct {
	ws       *websocket.Conn
	socket   socket
	parking  parking
	account  intake.Account
	deflates bool
	closing  sync.Once
}

// IsUpgrade reports whether a request asks for a WebSocket.
func IsUpgrade(r *http.Request) bool { return strings.EqualFold(r.Header.Get("Upgrade"), "websocket") }

// Accept takes over a request's connection, which then outlives the handler. If
// it fails, it has answered the request. The origin must have been checked before.
func Accept(w http.ResponseWriter, r *http.Request, options Options) (*Conn, error) {
	c := &Conn{socket: socket{leastTimeout: options.StallTimeout, allowance: options.Allowance}, account: intake.AccountOf(r.Context())}
	compression := websocket.CompressionDisabled
	if options.Compress {
		compression = websocket.CompressionNoContextTakeover
	}
	onPing, onPong := options.OnPing, options.OnPong
	c.parking.poller, c.parking.onPong = options.Poller, onPong
	ws, err := websocket.Accept(hijacker{w, c}, r, &websocket.AcceptOptions{
		InsecureSkipVerify: true,
		Subprotocols:       options.Subprotocols,
		CompressionMode:    compression,
		OnPingReceived: func(_ context.Context, payload []byte) bool {
			c.socket.heard()
			onPing(payload)
			return false
		},
		OnPongReceived: func(context.Context, []byte) {
			c.socket.heard()
			onPong()
		},
	})
	if err != nil {
		return nil, err
	}
	if options.KeepWhileSending {
		stall.ClearUserTimeout(c.socket.Conn)
	}
	ws.SetReadLimit(-1)
	c.ws, c.deflates = ws, w.Header().Get("Sec-WebSocket-Extensions") != ""
	c.socket.heard()
	return c, nil
}

// Deflates reports whether the client has agreed to compression.
func (c *Conn) Deflates() bool { return c.deflates }

// Admit says that the client has shown its token, so that its messages no longer add up in the budget.
func (c *Conn) Admit() { c.account.Admit() }

// IsSilent reports whether the client has sent no frame for as long as it may stall.
func (c *Conn) IsSilent() bool { return c.socket.silence() >= c.socket.stallTimeout() }

// Read returns the next message, within the budget for unfinished requests. It ends when the connection closes.
func (c *Conn) Read() ([]byte, error) {
	_, message, err := c.ws.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	c.socket.heard()
	message, done := c.account.Message(message)
	defer done()
	return wire.ReadMessage(message)
}

// TryWrite writes as much as the socket takes without waiting, and reports
// whether that was all. If it was not, [Conn.Write] must follow with the same buffer.
func (c *Conn) TryWrite(buffer *frames.Buffer) bool { return c.socket.tryWrite(buffer) }

// Write takes as long as the client needs, unless it stalls altogether. After an
// error the connection must be closed, since part of a frame may be out.
func (c *Conn) Write(buffer *frames.Buffer) error { return c.socket.write(buffer) }

// Finish runs the closing handshake, which takes a few seconds at most.
func (c *Conn) Finish(status websocket.StatusCode, reason string) {
	c.endParking()
	_ = c.ws.Close(status, reason)
}

// Close drops the connection, and ends the calls under way. It never waits for the client.
func (c *Conn) Close() {
	c.closing.Do(func() {
		_ = intake.Bare(c.socket.Conn).Close()
		c.account.Close()
		c.endParking()
	})
}

// Release frees what the library holds, once the connection is closed and nobody reads it.
func (c *Conn) Release() { _ = c.ws.CloseNow() }
