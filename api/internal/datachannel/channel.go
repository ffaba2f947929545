package datachannel

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/pion/datachannel"
	"github.com/pion/webrtc/v4"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/stall"
	"github.com/pgfeed/pgfeed/internal/params"
)

// pieceBytes is what every browser takes in one message.
const pieceBytes = 16 << 10

// Channel carries lines, cut into pieces at any point. One goroutine may read it while another writes.
type Channel struct {
	raw           datachannel.ReadWriteCloserDeadliner
	channel       *webrtc.DataChannel
	stallTimeout  func() time.Duration
	lines         *bufio.Scanner
	piece, unread []byte
	// isMidLine says that the last piece did not end its line.
	isMidLine bool

	// mu keeps the write deadline from moving once Close has set it.
	mu     sync.Mutex
	closed bool
}

// A watcher's messages are short. This also bounds a piece from one that does not cut them.
const maxLineBytes = 64 << 10

func newChannel(channel *webrtc.DataChannel, stallTimeout func() time.Duration) (*Channel, error) {
	raw, err := channel.DetachWithDeadline()
	if err != nil {
		return nil, err
	}
	c := &Channel{raw: raw, channel: channel, stallTimeout: stallTimeout, piece: make([]byte, maxLineBytes)}
	c.lines = bufio.NewScanner(pieces{c})
	c.lines.Buffer(nil, maxLineBytes)
	return c, nil
}

// pieces reads the channel's messages as one stream.
type pieces struct{ *Channel }

func (p pieces) Read(into []byte) (int, error) {
	for len(p.unread) == 0 {
		length, isText, err := p.raw.ReadDataChannel(p.piece)
		if err != nil {
			return 0, err
		}
		// A peer that sends has not stalled, even if it reads nothing.
		_ = p.setWriteDeadline(time.Now().Add(p.stallTimeout()))
		// A whole message, sent as text and without its newline, can mean only one thing.
		p.unread = p.piece[:length]
		if isText && !p.isMidLine && json.Valid(p.unread) {
			p.unread = append(p.unread, '\n')
		}
		if length > 0 {
			p.isMidLine = !bytes.HasSuffix(p.unread, []byte("\n"))
		}
	}
	length := copy(into, p.unread)
	p.unread = p.unread[length:]
	return length, nil
}

// Read returns the next line that is not blank. It is valid until the next call.
func (c *Channel) Read() ([]byte, error) {
	for c.lines.Scan() {
		if line := bytes.TrimSpace(c.lines.Bytes()); len(line) > 0 {
			return line, nil
		}
	}
	if err := c.lines.Err(); errors.Is(err, bufio.ErrTooLong) || errors.Is(err, io.ErrShortBuffer) {
		return nil, params.BadRequest("message", "it is over the limit of 64 KiB; end each one with a newline")
	}
	return nil, io.EOF
}

// Write begins a piece with each line, so that a short one arrives as a message of its own.
func (c *Channel) Write(buffer *frames.Buffer) error {
	out := stall.Writer{Target: c.raw, SetDeadline: c.setWriteDeadline, Timeout: c.stallTimeout()}
	for line := range bytes.Lines(bytes.Join(buffer.Unwritten(), nil)) {
		for piece := range slices.Chunk(line, pieceBytes) {
			if _, err := out.Write(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Channel) setWriteDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return io.ErrClosedPipe
	}
	return c.raw.SetWriteDeadline(deadline)
}

// Finish gives what was written a moment to arrive.
func (c *Channel) Finish(websocket.StatusCode, string) {
	drained := make(chan struct{})
	c.channel.OnBufferedAmountLow(sync.OnceFunc(func() { close(drained) }))
	if c.channel.BufferedAmount() > 0 {
		select {
		case <-drained:
		case <-time.After(time.Second):
		}
	}
}

// Close ends the reads and writes under way.
func (c *Channel) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	_ = c.raw.SetReadDeadline(time.Now())
	_ = c.raw.SetWriteDeadline(time.Now())
	_ = c.raw.Close()
}
