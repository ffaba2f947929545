package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
)

// ports are the sockets that a server listens on.
type ports struct {
	clients, scrapers net.Listener
	// peers is for WebRTC, and nil while queues are off.
	peers net.PacketConn
}

func (p *ports) open(ctx context.Context, flags *serveFlags, hasWorkers bool) (err error) {
	var sockets net.ListenConfig
	if p.clients, err = sockets.Listen(ctx, "tcp", flags.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if p.scrapers, err = sockets.Listen(ctx, "tcp", flags.MetricsListen); err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	if hasWorkers {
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
