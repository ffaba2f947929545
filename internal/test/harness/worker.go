package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/coder/websocket"
	"github.com/pion/ice/v4"
	"github.com/pion/webrtc/v4"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Worker is a watcher that a test drives by hand.
type Worker struct {
	t       *testing.T
	Write   func([]byte) error
	Receive func() ([]byte, error)
	Close   func()
}

type QueueItem struct {
	ledger.Message
	ID      int64
	Attempt int
	Group   string
}

type QueueMessage struct {
	Type, Batch, Code, Message string
	Items                      []QueueItem
}

var WatchTransports = map[string]func(*Server, string) *Worker{"websocket": (*Server).Watch, "webrtc": (*Server).WatchByWebRTC}

func (s *Server) Watch(name string) *Worker {
	s.T.Helper()
	return s.Socket("/_queue/" + name + "?access_token=" + QueueToken).Worker()
}

func (s *Socket) Worker() *Worker {
	return &Worker{
		t: s.T, Close: func() { _ = s.CloseNow() },
		Write: func(text []byte) error { return s.Write(s.Ctx, websocket.MessageText, text) },
		Receive: func() ([]byte, error) {
			_, text, err := s.Read(s.Ctx)
			return text, err
		},
	}
}

func (s *Server) WatchByWebRTC(name string) *Worker {
	s.T.Helper()
	var settings webrtc.SettingEngine
	settings.SetIncludeLoopbackCandidate(true)
	settings.SetInterfaceFilter(func(name string) bool { return name == "lo" || name == "lo0" })
	settings.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	settings.DetachDataChannels()
	peer, err := webrtc.NewAPI(webrtc.WithSettingEngine(settings)).NewPeerConnection(webrtc.Configuration{})
	must(s.T, err)
	hangUp := func() { _ = peer.GracefulClose() }
	s.T.Cleanup(hangUp)
	ctx, opened := pgtest.Context(s.T), make(chan struct{})
	context.AfterFunc(ctx, hangUp)
	channel, err := peer.CreateDataChannel("queue", nil)
	must(s.T, err)
	channel.OnOpen(func() { close(opened) })

	offer, err := peer.CreateOffer(nil)
	must(s.T, err)
	must(s.T, peer.SetLocalDescription(offer))
	status, answer := s.Ask(http.MethodPost, "/_queue/"+name, offer.SDP, "Authorization", "Bearer "+QueueToken, "Content-Type", "application/sdp")
	if status != http.StatusCreated {
		s.T.Fatalf("the offer got %d %s", status, answer)
	}
	must(s.T, peer.SetRemoteDescription(webrtc.SessionDescription{Type: webrtc.SDPTypeAnswer, SDP: answer}))
	select {
	case <-opened:
	case <-ctx.Done():
		s.T.Fatal("the channel did not open")
	}
	raw, err := channel.Detach()
	must(s.T, err)

	lines := bufio.NewReader(&pieceReader{raw: raw})
	return &Worker{
		t: s.T, Close: hangUp,
		Write: func(text []byte) (err error) {
			// A message may be cut anywhere.
			for piece := range slices.Chunk(append(text, '\n'), 11) {
				_, err = raw.Write(piece)
			}
			return err
		},
		Receive: func() ([]byte, error) { return lines.ReadBytes('\n') },
	}
}

// pieceReader fails on a piece that is over the protocol's 16 KiB.
type pieceReader struct {
	raw    io.Reader
	piece  [16 << 10]byte
	unread []byte
}

func (r *pieceReader) Read(into []byte) (int, error) {
	if len(r.unread) == 0 {
		length, err := r.raw.Read(r.piece[:])
		if err != nil {
			return 0, err
		}
		r.unread = r.piece[:length]
	}
	length := copy(into, r.unread)
	r.unread = r.unread[length:]
	return length, nil
}

func (w *Worker) Send(format string, args ...any) *Worker {
	w.t.Helper()
	must(w.t, w.Write(fmt.Appendf(nil, format, args...)))
	return w
}

func (w *Worker) Next() (message QueueMessage) {
	w.t.Helper()
	text, err := w.Receive()
	must(w.t, err)
	must(w.t, json.Unmarshal(text, &message))
	return message
}

// Expect takes a type of message, or the code of an error.
func (w *Worker) Expect(kind string) QueueMessage {
	w.t.Helper()
	message := w.Next()
	if message.Type != kind && message.Code != kind {
		w.t.Fatalf("got %.300v, want %s", message, kind)
	}
	return message
}

func (w *Worker) Pull(most int) *Worker {
	w.t.Helper()
	return w.Send(`{"type":"pull","max":%d,"wait_ms":50000}`, most)
}

func (w *Worker) WantNothing() {
	w.t.Helper()
	w.Send(`{"type":"pull","max":10}`).Expect("nop")
}

// Want checks the next batch's items as in "1/1 2/1": each id and attempt.
func (w *Worker) Want(items string) (batch string) {
	w.t.Helper()
	message, got := w.Expect("items"), []byte(nil)
	for _, item := range message.Items {
		got = fmt.Appendf(got, " %d/%d", item.ID, item.Attempt)
	}
	if string(got) != " "+items {
		w.t.Fatalf("the batch has%s, want %s", got, items)
	}
	return message.Batch
}

func (w *Worker) Tell(kind, batch string) *Worker {
	w.t.Helper()
	return w.Send(`{"type":%q,"batch":%q}`, kind, batch)
}

func (w *Worker) Ack(batch string) {
	w.t.Helper()
	if acked := w.Tell("ack", batch).Expect("acked"); acked.Batch != batch {
		w.t.Fatalf("%s was acked, not %s", acked.Batch, batch)
	}
}
