package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// ports are the sockets that a server listens on.
type ports struct {
	clients, scrapers net.Listener
	// peers is for WebRTC, and nil while queues are off.
	peers net.PacketConn
}

func (p *ports) open(ctx context.Context, flags *serveFlags) (err error) {
	var sockets net.ListenConfig
	if p.clients, err = sockets.Listen(ctx, "tcp", flags.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if p.scrapers, err = sockets.Listen(ctx, "tcp", flags.MetricsListen); err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	if flags.Queues.QueueToken != nil {
		address := net.UDPAddr{IP: p.clients.Addr().(*net.TCPAddr).IP, Port: int(flags.Queues.WebrtcPort)}
		if p.peers, err = sockets.ListenPacket(ctx, "udp", address.String()); err != nil {
			return fmt.Errorf("--webrtc-port: %w", err)
		}
	}
	if flags.Access.TLSCert != "" {
		files := &certificateFiles{chain: flags.Access.TLSCert, key: flags.Access.TLSKey}
		if _, err := files.load(nil); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		p.clients = tls.NewListener(p.clients, &tls.Config{GetCertificate: files.load})
	}
	return nil
}

func (p *ports) close() {
	for _, socket := range []io.Closer{p.clients, p.scrapers, p.peers} {
		if socket != nil {
			_ = socket.Close()
		}
	}
}

// certificateFiles lets a certificate be renewed without dropping every stream.
type certificateFiles struct {
	chain, key string

	mu         sync.Mutex
	loaded     *tls.Certificate
	modifiedAt time.Time
}

// load keeps the last good pair while the files are half replaced.
func (c *certificateFiles) load(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.chain)
	if err == nil && (c.loaded == nil || !info.ModTime().Equal(c.modifiedAt)) {
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(c.chain, c.key); err == nil {
			c.loaded, c.modifiedAt = &pair, info.ModTime()
		}
	}
	if c.loaded == nil {
		return nil, err
	}
	return c.loaded, nil
}
