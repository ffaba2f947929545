package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/internal/lib/wscut"
)

// maxMessageBytes is a little over the largest value that Postgres stores.
const maxMessageBytes = 1<<30 + 1<<20

var errSilent = errors.New("the server has gone silent")

// link is one connection. It ends if no byte comes for a while, not counting
// the time in which its user waits for none.
type link struct {
	conn    *websocket.Conn
	ctx     context.Context
	end     context.CancelCauseFunc
	silence time.Duration
	// piece belongs to the one call that reads.
	piece [32 << 10]byte

	mu sync.Mutex
	// watch runs while any call waits.
	watch   *time.Timer
	waiting int
}

// dialer makes the connections of one call of [Stream] or [Watch].
type dialer struct {
	to      target
	options Options
	// connected is set once a connection has shown that the URL is right.
	connected bool
}

func (d *dialer) dial(ctx context.Context) (*link, error) {
	l := &link{silence: d.options.SilenceTimeout}
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.watch = time.AfterFunc(l.silence, func() { l.end(errSilent) })
	defer l.wait()()

	if err := d.to.renewToken(l.ctx, d.options); err != nil {
		l.close()
		return nil, err
	}
	client := httpClient(d.options)
	client.Transport = wscut.Transport(client.Transport)
	conn, response, err := websocket.Dial(l.ctx, d.to.url, &websocket.DialOptions{HTTPClient: client, HTTPHeader: d.to.header})
	if err != nil {
		err = l.cause(d.failure(response, err))
		l.close()
		return nil, err
	}
	conn.SetReadLimit(maxMessageBytes)
	context.AfterFunc(l.ctx, func() { _ = conn.CloseNow() })
	l.conn, d.connected = conn, true
	return l, nil
}

// endAfter ends the link once ctx has been done for as long as grace, unless stop comes first.
func (l *link) endAfter(ctx context.Context, grace time.Duration) (stop func()) {
	stopped := make(chan struct{})
	unregister := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			l.end(context.Cause(ctx))
		case <-stopped:
		}
	})
	return func() {
		unregister()
		close(stopped)
	}
}

func (l *link) send(message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return lastingError{err}
	}
	defer l.wait()()
	return l.cause(l.conn.Write(l.ctx, websocket.MessageText, text))
}

// wait has silence count until done is called.
func (l *link) wait() (done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting++; l.waiting == 1 {
		l.watch.Reset(l.silence)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.waiting--; l.waiting == 0 {
			l.watch.Stop()
		}
	}
}

func (l *link) noteBytes() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting > 0 {
		l.watch.Reset(l.silence)
	}
}

func (l *link) receive() ([]byte, error) {
	defer l.wait()()
	return l.read()
}

func (l *link) read() ([]byte, error) {
	// The connection ends with the link, which costs less than a context for each message.
	_, source, err := l.conn.Reader(context.Background())
	if err != nil {
		return nil, l.cause(err)
	}
	var message []byte
	for {
		count, err := source.Read(l.piece[:])
		if message = append(message, l.piece[:count]...); err == io.EOF {
			return message, nil
		} else if err != nil {
			return nil, l.cause(err)
		}
		if len(message) >= len(l.piece) {
			// A large message over a slow link is not silence.
			l.noteBytes()
		}
	}
}

func (l *link) cause(err error) error {
	if err != nil && l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	return err
}

func (l *link) close() {
	l.watch.Stop()
	l.end(nil)
	if l.conn != nil {
		_ = l.conn.CloseNow()
	}
}
