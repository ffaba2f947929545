package wsconn

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/api/internal/stall"
)

// socket is the connection under the WebSocket library. The library's close
// frame and our frames take turns on it, whole.
type socket struct {
	net.Conn
	leastTimeout time.Duration
	allowance    func() time.Duration
	// heardAt is when the client last sent a frame, in Unix nanoseconds.
	heardAt atomic.Int64
	// copying is set during writeCopied.
	copying atomic.Bool

	// peeking makes Read return at once. It belongs to the reading goroutine.
	peeking bool

	// writing guards all that follows.
	writing sync.Mutex
	direct  direct
	// begun is a buffer of which tryWrite has left a part. Nothing else may go out before that.
	begun *frames.Buffer
}

func (s *socket) stallTimeout() time.Duration {
	if s.allowance == nil {
		return s.leastTimeout
	}
	return s.leastTimeout + s.allowance()
}

func (s *socket) heard() {
	now := time.Now()
	s.heardAt.Store(now.UnixNano())
	// A TLS write cannot be resumed, so its deadline has to move before it passes.
	if s.copying.Load() {
		_ = s.SetWriteDeadline(now.Add(s.stallTimeout()))
	}
}

func (s *socket) silence() time.Duration { return time.Since(time.Unix(0, s.heardAt.Load())) }

func (s *socket) Read(into []byte) (int, error) {
	if s.peeking {
		return s.direct.read(into)
	}
	return s.Conn.Read(into)
}

func (s *socket) tryWrite(buffer *frames.Buffer) (done bool) {
	locked := s.writing.TryLock()
	if !locked {
		return false
	}
	defer s.writing.Unlock()
	s.direct.write(buffer)
	done = len(buffer.Unwritten()) == 0
	if !done {
		s.begun = buffer
	}
	return done
}

// Write is how the library sends its own frames.
func (s *socket) Write(frame []byte) (int, error) {
	err := s.write(&net.Buffers{frame})
	if err != nil {
		return 0, err
	}
	return len(frame), nil
}

func (s *socket) write(data io.WriterTo) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	write := s.writeCopied
	if _, plain := s.Conn.(*net.TCPConn); plain {
		write = s.writeVectors
	}
	if begun := s.begun; begun != nil {
		s.begun = nil
		if err := write(begun); err != nil {
			return err
		}
	}
	return write(data)
}

// writeVectors comes back from a blocked write now and then, to see whether the client has stalled.
func (s *socket) writeVectors(data io.WriterTo) error {
	// A deadline that has passed would fail the writes that never wait.
	defer func() { _ = s.SetWriteDeadline(time.Time{}) }()
	const checksPerTimeout = 8
	for tookBytesAt := time.Now(); ; {
		if err := s.SetWriteDeadline(time.Now().Add(s.stallTimeout() / checksPerTimeout)); err != nil {
			return err
		}
		written, err := data.WriteTo(s.Conn)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if written > 0 {
			tookBytesAt = time.Now()
		}
		if min(time.Since(tookBytesAt), s.silence()) >= s.stallTimeout() {
			return err
		}
	}
}

const tlsRecordBytes = 16 << 10

var recordPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, tlsRecordBytes) }}

// writeCopied serves TLS, which has no vectors and cannot go on after a timeout.
func (s *socket) writeCopied(data io.WriterTo) error {
	s.copying.Store(true)
	defer s.copying.Store(false)
	records := recordPool.Get().(*bufio.Writer)
	records.Reset(stall.Writer{Target: s.Conn, SetDeadline: s.SetWriteDeadline, Timeout: s.stallTimeout()})
	defer recordPool.Put(records)
	defer records.Reset(nil)
	if _, err := data.WriteTo(records); err != nil {
		return err
	}
	return records.Flush()
}

// hijacker hands the library a socket in place of the bare connection.
type hijacker struct {
	http.ResponseWriter
	conn *Conn
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	s := &h.conn.socket
	s.Conn = conn
	s.direct.attach(conn)
	// The two buffers of net/http would be most of an idle connection's heap. Large
	// reads go past a buffer anyway. The library writes only control frames, and
	// each must fit to go out whole.
	const controlFrameBytes = 2 + 125
	small := bufio.NewReadWriter(buffered.Reader, bufio.NewWriterSize(s, controlFrameBytes))
	if buffered.Reader.Buffered() == 0 {
		small.Reader = bufio.NewReaderSize(s, 256)
	}
	h.conn.parking.incoming = small.Reader
	return s, small, nil
}
