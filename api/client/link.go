package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// maxMessageBytes is a little over the largest value that Postgres stores.
const maxMessageBytes = 1<<30 + 1<<20

var errSilent = errors.New("the server has gone silent")

// link is one connection. It ends if no byte comes for a while, not counting
// the time that its user spends between reads.
type link struct {
	conn    *websocket.Conn
	ctx     context.Context
	end     context.CancelCauseFunc
	silence time.Duration
	watch   *time.Timer
}

func dial(ctx context.Context, to target, options Options) (*link, error) {
	l := &link{silence: options.SilenceTimeout}
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.watch = time.AfterFunc(l.silence, func() { l.end(errSilent) })

	conn, response, err := websocket.Dial(l.ctx, to.url, &websocket.DialOptions{
		HTTPClient: options.HTTPClient, HTTPHeader: to.header,
	})
	if err != nil {
		err = l.cause(refusal(response, err))
		l.close()
		return nil, err
	}
	conn.SetReadLimit(maxMessageBytes)
	l.conn = conn
	return l, nil
}

// refusal tells what no retry will mend from what one may.
func refusal(response *http.Response, err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return lastingError{err}
	}
	if response == nil || response.Body == nil {
		return err
	}
	var refused Error
	if json.NewDecoder(response.Body).Decode(&refused) == nil && refused.Code != "" {
		return &refused
	}
	if status := response.StatusCode; status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return err
	}
	return lastingError{fmt.Errorf("the server answered %q and not as pgfeed does; check the URL, and that any proxy passes WebSockets", response.Status)}
}

// lastingError is a failure, other than the server's [Error], that is not retried.
type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

func isPassing(err error) bool {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Retry
	}
	_, lasting := errors.AsType[lastingError](err)
	return !lasting
}

func (l *link) send(message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return lastingError{err}
	}
	return l.cause(l.conn.Write(l.ctx, websocket.MessageText, text))
}

func (l *link) receive() ([]byte, error) {
	l.watch.Reset(l.silence)
	defer l.watch.Stop()
	_, source, err := l.conn.Reader(l.ctx)
	if err != nil {
		return nil, l.cause(err)
	}
	var message bytes.Buffer
	for {
		// A large message over a slow link is not silence.
		const pieceBytes = 32 << 10
		if _, err := io.CopyN(&message, source, pieceBytes); err == io.EOF { //nolint:errorlint // A wrapped EOF is a cut connection.
			return message.Bytes(), nil
		} else if err != nil {
			return nil, l.cause(err)
		}
		l.watch.Reset(l.silence)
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
