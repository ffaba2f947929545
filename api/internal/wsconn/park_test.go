package wsconn

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	handshake = "GET / HTTP/1.1\r\nHost: pgfeed\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n"
	patience = 20 * time.Second
)

// recorder is a server that notes what each connection hears, until its read fails.
type recorder struct {
	address string
	heard   chan []string
}

func newRecorder(t testing.TB, poller *Poller) *recorder {
	heard := make(chan []string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var notes []string
		conn, err := Accept(w, r, Options{
			StallTimeout: patience, Compress: true, Poller: poller,
			OnPing: func(payload []byte) { notes = append(notes, fmt.Sprintf("ping %q", payload)) },
			OnPong: func() { notes = append(notes, "pong") },
		})
		if err != nil {
			return
		}
		var read func()
		read = func() {
			for !conn.Park(read) {
				message, err := conn.Read()
				if err != nil {
					conn.Close()
					conn.Release()
					heard <- notes
					return
				}
				notes = append(notes, fmt.Sprintf("message %q", message))
			}
		}
		read()
	}))
	t.Cleanup(server.Close)
	return &recorder{server.Listener.Addr().String(), heard}
}

func (r *recorder) hear(t *testing.T, sent []byte, writeSize int) []string {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.address)
	pgtest.Must(t, err)
	defer conn.Close()
	pgtest.Must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, handshake)
	pgtest.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	pgtest.Must(t, err)
	defer response.Body.Close()

	// The server hangs up at the first bad frame, and the writes after that fail.
	for piece := range slices.Chunk(sent, writeSize) {
		_, _ = conn.Write(piece)
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	select {
	case notes := <-r.heard:
		return notes
	case <-time.After(patience):
		t.Fatal("the server has not noticed the end of the connection")
		return nil
	}
}

// clientFrame has a mask of zeros, so that the fuzzer sees the payload.
func clientFrame(first byte, payload string) []byte {
	return append([]byte{first, 0x80 | byte(len(payload)), 0, 0, 0, 0}, payload...)
}

func FuzzParkingChangesNoFrame(f *testing.F) {
	pong, ping, text := clientFrame(0x8a, ""), clientFrame(0x89, "there?"), clientFrame(0x81, "\x8a\x80abcd")
	deflated := clientFrame(0xc1, strings.TrimSuffix(string(frames.Deflate([]byte("again and again and again"))), "\x00\x00\xff\xff"))
	f.Add(slices.Concat(pong, pong, text, ping, pong, deflated, pong, text), byte(255))
	f.Add(slices.Concat(clientFrame(0x01, "first"), pong, clientFrame(0x80, "last"), pong, text), byte(0))
	f.Add(slices.Concat(clientFrame(0x8a, "unasked"), text, clientFrame(0x88, "\x03\xe8"), pong), byte(4))

	poller := NewPoller()
	f.Cleanup(poller.Close)
	parking, plain := newRecorder(f, poller), newRecorder(f, nil)
	f.Fuzz(func(t *testing.T, sent []byte, cut byte) {
		got, want := parking.hear(t, sent, int(cut)+1), plain.hear(t, sent, len(sent)+1)
		if !slices.Equal(got, want) {
			t.Errorf("a connection that parks heard %q, and the library alone %q", got, want)
		}
	})
}
