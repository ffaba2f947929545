package client_test

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/client"
)

// cutAfter is a WebSocket server that answers the first message with some bytes, and then closes its side.
func cutAfter(sent []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		hijacker := &rawHijacker{ResponseWriter: w}
		conn, err := websocket.Accept(hijacker, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow()
		_, _, _ = conn.Read(r.Context())
		_, _ = hijacker.conn.Write(sent)
		_ = hijacker.conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, hijacker.conn)
	}
}

type rawHijacker struct {
	http.ResponseWriter
	conn net.Conn
}

func (h *rawHijacker) Hijack() (_ net.Conn, buffered *bufio.ReadWriter, err error) {
	h.conn, buffered, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return h.conn, buffered, err
}

func TestConnectionThatIsCutWithinAMessageIsMadeAgain(t *testing.T) {
	t.Parallel()
	const textFrame, fragment = 0x81, 0x01
	// It announces 65,535 bytes.
	long := []byte{textFrame, 126, 0xff, 0xff}
	for name, sent := range map[string][]byte{
		"within a header":    long[:3],
		"after a header":     long,
		"within the payload": slices.Concat(long, []byte(`{"type":`)),
		"after a whole read": slices.Concat(long, bytes.Repeat([]byte(" "), 32<<10)),
		"between fragments":  {fragment, 1, '{'},
	} {
		for call, follower := range followers {
			t.Run(call+" "+name, func(t *testing.T) {
				t.Parallel()
				ctx, cancel := patient(t)
				defer cancel()
				if err := follower.first(ctx, listen(t, inTurn(cutAfter(sent), always(follower.message))), client.Options{}); err != nil {
					t.Error(err)
				}
			})
		}
	}
}
