// Package stall tells a client that is slow, which is served, from one that
// takes no bytes at all, which is dropped.
package stall

import (
	"io"
	"net/http"
	"slices"
	"time"
)

// A client must take this much within the timeout.
const pieceBytes = 64 << 10

// Writer gives each piece of a long write the whole timeout.
type Writer struct {
	Target      io.Writer
	SetDeadline func(time.Time) error
	Timeout     time.Duration
}

// Response returns a Writer for the body of an HTTP response.
func Response(w http.ResponseWriter, timeout time.Duration) Writer {
	return Writer{Target: w, SetDeadline: http.NewResponseController(w).SetWriteDeadline, Timeout: timeout}
}

func (w Writer) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := w.SetDeadline(time.Now().Add(w.Timeout)); err != nil {
			return written, err
		}
		n, err := w.Target.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
