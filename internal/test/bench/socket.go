package main

import (
	"bufio"
	"bytes"
	"compress/flate"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const readBufferBytes = 64 << 10

// socket is a WebSocket client that does as little as it can, because it
// shares the machine with the server. It allocates nothing for a message.
type socket struct {
	conn net.Conn
	in   *bufio.Reader
	// readAt is when the last bytes came, in Unix nanoseconds.
	readAt    int64
	bytesRead int
	// release stops watching the context.
	release func() bool

	// events is nil unless it reads server-sent events.
	events *bufio.Reader

	fragments []byte
	inflater  io.ReadCloser
	inflated  bytes.Buffer
}

// dial returns a socket that closes when ctx ends.
func dial(ctx context.Context, address, path string, p protocol) (*socket, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// Thousands of closed sockets would otherwise hold their ports through the next runs.
	_ = conn.(*net.TCPConn).SetLinger(0)
	s := &socket{conn: conn, release: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	if p.isTLS {
		s.conn = tls.Client(conn, trustingTLS)
	}
	s.in = bufio.NewReaderSize(s, readBufferBytes)
	open := s.upgrade
	if p.isSSE {
		open = s.askForEvents
	}
	if err := open(address, path, p); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *socket) askForEvents(address, path string, _ protocol) error {
	if _, err := io.WriteString(s.conn, "GET "+path+" HTTP/1.1\r\nHost: "+address+"\r\n\r\n"); err != nil {
		return err
	}
	response, err := http.ReadResponse(s.in, nil) //nolint:bodyclose // The body ends with the connection.
	if err == nil {
		s.events = bufio.NewReaderSize(response.Body, readBufferBytes)
	}
	return err
}

func (s *socket) upgrade(address, path string, p protocol) error {
	request := "GET " + path + " HTTP/1.1\r\nHost: " + address + "\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
	if p.subprotocol != "" {
		request += "Sec-WebSocket-Protocol: " + p.subprotocol + "\r\n"
	}
	if p.deflate {
		request += "Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover; client_no_context_takeover\r\n"
	}
	if _, err := io.WriteString(s.conn, request+"\r\n"); err != nil {
		return err
	}
	response, err := http.ReadResponse(s.in, nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("the server answered the upgrade with %s", response.Status)
	}
	if p.deflate && !strings.Contains(response.Header.Get("Sec-WebSocket-Extensions"), "permessage-deflate") {
		return errors.New("the server declined permessage-deflate")
	}
	return nil
}

// Read fills the buffer. It looks at the clock once for all the messages that came together.
func (s *socket) Read(buffer []byte) (int, error) {
	count, err := s.conn.Read(buffer)
	s.readAt, s.bytesRead = time.Now().UnixNano(), s.bytesRead+count
	return count, err
}

// next returns a message, which lasts until the next call.
func (s *socket) next() ([]byte, error) {
	if s.events != nil {
		return s.events.ReadSlice('\n')
	}
	s.fragments = s.fragments[:0]
	for compressed := false; ; {
		first, payload, err := readFrame(s.in)
		if err != nil {
			return nil, err
		}
		switch first & opcodeBits {
		case closeOpcode:
			return nil, fmt.Errorf("the server closed the stream: %q", payload)
		case pingOpcode:
			if err := s.send(pongOpcode, payload); err != nil {
				return nil, err
			}
			continue
		}
		if first == finalBit|textOpcode {
			return payload, nil
		}
		compressed = compressed || first&compressedBit != 0
		s.fragments = append(s.fragments, payload...)
		switch {
		case first&finalBit == 0:
		case compressed:
			return s.inflate()
		default:
			return s.fragments, nil
		}
	}
}

// deflateEnding is the four bytes that a sender strips, and an empty last block.
const deflateEnding = "\x00\x00\xff\xff" + "\x01\x00\x00\xff\xff"

func (s *socket) inflate() ([]byte, error) {
	s.fragments = append(s.fragments, deflateEnding...)
	compressed := bytes.NewReader(s.fragments)
	if s.inflater == nil {
		s.inflater = flate.NewReader(compressed)
	} else if err := s.inflater.(flate.Resetter).Reset(compressed, nil); err != nil {
		return nil, err
	}
	s.inflated.Reset()
	_, err := s.inflated.ReadFrom(s.inflater)
	return s.inflated.Bytes(), err
}

func (s *socket) send(opcode byte, payload []byte) error {
	_, err := s.conn.Write(clientFrame(opcode, payload))
	return err
}

func (s *socket) close() {
	s.release()
	_ = s.conn.Close()
}
