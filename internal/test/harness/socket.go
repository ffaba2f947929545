package harness

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Socket is a WebSocket that a test drives by hand.
type Socket struct {
	*websocket.Conn
	T   *testing.T
	Ctx context.Context
}

func (s *Server) Socket(path string) *Socket {
	s.T.Helper()
	ctx := pgtest.Context(s.T)
	conn, err := openSocket(ctx, "ws://"+s.Base()+path, nil)
	must(s.T, err)
	s.T.Cleanup(func() { _ = conn.CloseNow() })
	return &Socket{Conn: conn, T: s.T, Ctx: ctx}
}

// RefusedSocket returns the answer to a handshake that must fail.
func (s *Server) RefusedSocket(path string, header http.Header) *http.Response {
	s.T.Helper()
	conn, response, err := websocket.Dial(s.T.Context(), "ws://"+s.Base()+path, &websocket.DialOptions{HTTPClient: launch.HTTP, HTTPHeader: header})
	if err == nil {
		_ = conn.CloseNow()
		s.T.Fatalf("%s was not refused", path)
	}
	return response
}

func (s *Socket) WriteText(text string) {
	s.T.Helper()
	must(s.T, s.Write(s.Ctx, websocket.MessageText, []byte(text)))
}

func (s *Socket) ReadText() string {
	s.T.Helper()
	_, text, err := s.Read(s.Ctx)
	must(s.T, err)
	return string(text)
}

// Expect returns the next message, passing over "progress" unless that is wanted.
func (s *Socket) Expect(kind string) ledger.Message {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), pgtest.Patience)
	defer cancel()
	for {
		_, text, err := s.Read(ctx)
		must(s.T, err)
		message, err := ledger.Parse(text)
		must(s.T, err)
		if message.Type == kind {
			return message
		}
		if message.Type != "progress" {
			s.T.Fatalf("got %s at %d %s, want %s", message.Type, message.BlockNum, message.Message, kind)
		}
	}
}

func (s *Socket) AwaitClose() websocket.StatusCode {
	s.T.Helper()
	_, text, err := s.Read(s.Ctx)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		s.T.Fatalf("the connection stayed open: %v %.100s", err, text)
	}
	return websocket.CloseStatus(err)
}
