package pgtest

import (
	"context"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Link forwards TCP on loopback, and can swallow what passes as a dead network does.
type Link struct {
	// Address is where to connect in place of the target.
	Address string
	// era counts the calls of Sever. A connection lives in the era of its birth.
	era       atomic.Int64
	down      atomic.Bool
	swallowed atomic.Int64
}

// NewLink forwards to target until the test ends.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	l := &Link{Address: listener.Addr().String()}
	Run(t, func(ctx context.Context) error {
		var pumps sync.WaitGroup
		defer pumps.Wait()
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for {
			near, err := listener.Accept()
			if err != nil {
				return nil
			}
			pumps.Go(func() { l.forward(ctx, t.Context(), near, target) })
		}
	})
	return l
}

// Sever silences every connection for good, without closing any, and every new one until Mend.
func (l *Link) Sever() {
	l.down.Store(true)
	l.era.Add(1)
}

// Mend lets new connections work.
func (l *Link) Mend() { l.down.Store(false) }

// Swallowed counts the bytes that were dropped.
func (l *Link) Swallowed() int64 { return l.swallowed.Load() }

func (l *Link) forward(ctx, test context.Context, near net.Conn, target string) {
	defer func() { _ = near.Close() }()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	closeBoth := func() { _, _ = near.Close(), far.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()

	era, bornDown := l.era.Load(), l.down.Load()
	severed := func() bool { return bornDown || l.era.Load() != era }
	// A pool that is closed after the test would wait 15 s for each silent connection.
	defer context.AfterFunc(test, func() {
		if severed() {
			closeBoth()
		}
	})()
	var pumps sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
		pumps.Go(func() {
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
				if severed() {
					l.swallowed.Add(int64(len(data)))
					return len(data), nil
				}
				return to.Write(data)
			}), from)
			if !severed() {
				closeBoth()
			}
		})
	}
	pumps.Wait()
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

// Via returns the database's URL through a new link.
func (d *Database) Via() (string, *Link) {
	address, err := url.Parse(d.URL)
	Must(d.t, err)
	link := NewLink(d.t, address.Host)
	address.Host = link.Address
	return address.String(), link
}
