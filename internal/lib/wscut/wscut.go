// Package wscut makes a WebSocket client fail when its connection is cut within a message.
// coder/websocket takes the connection's io.EOF for the end of the message, and returns the part as the whole.
package wscut

import (
	"errors"
	"io"
	"net/http"
)

var errCut = errors.New("the connection was cut")

// Transport returns one whose upgraded connections end with another error than io.EOF. Nil stands for the default.
func Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return transport{base}
}

type transport struct{ base http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if conn, isUpgraded := response.Body.(io.ReadWriteCloser); isUpgraded {
		response.Body = connection{conn}
	}
	return response, nil
}

type connection struct{ io.ReadWriteCloser }

func (c connection) Read(into []byte) (int, error) {
	count, err := c.ReadWriteCloser.Read(into)
	if errors.Is(err, io.EOF) {
		err = errCut
	}
	return count, err
}
