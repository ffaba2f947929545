package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
)

// receipt is the arrival of one trace.
type receipt struct {
	seq int64
	// at is in Unix nanoseconds.
	at int64
}

// subscriber notes what arrives and when. Checking it is left until after the measurement.
type subscriber struct {
	socket   *socket
	protocol protocol
	receipts []receipt
	// delivered is shared with other subscribers, and may be read while they run.
	delivered *atomic.Int64

	subscribed, live bool
	// start is the cursor that came with the confirmation.
	start string
	// subscribeTime runs from the dial to the confirmation.
	subscribeTime time.Duration
}

// subscribe returns once the server has confirmed. The subscriber ends with ctx at the latest.
func subscribe(ctx context.Context, srv server, r request, delivered *atomic.Int64) (*subscriber, error) {
	path, messages := srv.protocol.open(r)
	began := time.Now()
	socket, err := dial(ctx, srv.address, path, srv.protocol)
	if err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	s := &subscriber{socket: socket, protocol: srv.protocol, delivered: delivered}
	if err := s.greet(messages); err != nil {
		socket.close()
		return nil, fmt.Errorf("subscribing: %w", err)
	}
	s.subscribeTime = time.Since(began)
	return s, nil
}

func (s *subscriber) greet(messages []string) error {
	for _, message := range messages {
		if err := s.socket.send(textOpcode, []byte(message)); err != nil {
			return err
		}
	}
	return s.receiveUntil(func() bool { return s.subscribed })
}

func (s *subscriber) receiveUntil(enough func() bool) error {
	for !enough() {
		message, err := s.socket.next()
		if err != nil {
			return err
		}
		// Centrifugo puts several messages in a frame, one on each line.
		for line := range bytes.Lines(message) {
			if err := s.note(line); err != nil {
				return err
			}
		}
	}
	return nil
}

// The first of these in a trace is its seq, whatever the envelope around it.
// A change's key stands for it.
var seqMarker, keyMarker = []byte(`global_sequence":"`), []byte(`"key":{"id":"`)

func (s *subscriber) note(message []byte) error {
	digits, _ := valueAfter(message, seqMarker)
	if digits == nil {
		digits, _ = valueAfter(message, keyMarker)
	}
	if digits == nil {
		return s.noteControl(bytes.TrimSpace(message))
	}
	seq, err := strconv.ParseInt(string(digits), 10, 64)
	s.receipts = append(s.receipts, receipt{seq: seq, at: s.socket.readAt})
	s.delivered.Add(1)
	return err
}

func (s *subscriber) noteControl(message []byte) error {
	switch {
	case s.protocol.ping != "" && string(message) == s.protocol.ping:
		return s.socket.send(textOpcode, []byte(s.protocol.pong))
	case !s.subscribed && bytes.Contains(message, []byte(s.protocol.subscribed)):
		cursor, _ := valueAfter(message, []byte(`"cursor":"`))
		s.subscribed, s.start = true, string(cursor)
	case bytes.Contains(message, []byte(`"live":true`)):
		s.live = true
	case bytes.Contains(message, []byte(`"error"`)):
		return fmt.Errorf("the server said %s", message)
	}
	return nil
}
