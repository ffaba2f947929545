package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"
)

// closeWait is how long net/http is given to close a connection that has failed.
const closeWait = 250 * time.Millisecond

// webhookConn keeps an endpoint's refusal from passing for a dropped connection, which would use up an attempt.
type webhookConn struct {
	net.Conn
	closed  chan struct{}
	closing sync.Once
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func dialWebhook(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &webhookConn{Conn: conn, closed: make(chan struct{})}, nil
	}
}

// Write leaves it to Read to report a broken connection. An endpoint may answer and
// hang up while the request is still being written, and a failed write would hide that answer.
func (c *webhookConn) Write(data []byte) (int, error) {
	_, _ = c.Conn.Write(data)
	return len(data), nil
}

func (c *webhookConn) Close() error {
	defer c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// tlsAlert returns the alert with which the endpoint has ended a connection, if any. TLS 1.3 refuses
// a client's certificate only after the handshake, and net/http often reports another error in its place.
func tlsAlert(conn net.Conn) error {
	secure, isSecure := conn.(*tls.Conn)
	if !isSecure {
		return nil
	}
	plain, isDirect := secure.NetConn().(*webhookConn)
	if !isDirect {
		return nil
	}
	select {
	case <-plain.closed:
	case <-time.After(closeWait):
		// Other requests still use it, so it must not be read.
		return nil
	}
	// A TLS connection repeats its first error.
	_, err := secure.Read(make([]byte, 1))
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return alert
	}
	return nil
}
