package socketio_test

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/api"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// narrowLink forwards one connection to a server, whose answers it passes on at
// the given rate. Like a real link's buffers, it holds what is still to pass.
func narrowLink(s *harness.Server, bytesPerSecond int) (base string) {
	listener, err := new(net.ListenConfig).Listen(s.T.Context(), "tcp", "127.0.0.1:0")
	must(s.T, err)
	far, err := new(net.Dialer).DialContext(s.T.Context(), "tcp", s.Address)
	must(s.T, err)
	const piece = 4096
	pieces := make(chan []byte, 1024)
	pgtest.Run(s.T, func(ctx context.Context) error {
		defer close(pieces)
		context.AfterFunc(ctx, func() { _, _ = far.Close(), listener.Close() })
		for {
			buffer := make([]byte, piece)
			n, err := far.Read(buffer)
			if err != nil {
				return nil
			}
			select {
			case pieces <- buffer[:n]:
			case <-ctx.Done():
			}
		}
	})
	pgtest.Run(s.T, func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _, _ = far.Close(), listener.Close() })
		near, err := listener.Accept()
		if err != nil {
			return nil
		}
		var upstream errgroup.Group
		defer upstream.Wait()
		defer near.Close()
		upstream.Go(func() error { _, err := io.Copy(far, near); return err })
		pace := rate.NewLimiter(rate.Limit(bytesPerSecond), piece)
		for data := range pieces {
			if pace.WaitN(ctx, len(data)) == nil {
				_, _ = near.Write(data)
			}
		}
		return nil
	})
	return listener.Addr().String() + "/wax"
}

// The client gives up after 45 s without a ping, or after a shorter --stall-timeout.
// Each backlog takes it over one and a half times as long.
func TestSlowStockClientStaysConnected(t *testing.T) {
	t.Parallel()
	stallTimeout, scale := 5*time.Second, 1
	if pgtest.Long() {
		stallTimeout, scale = 0, 9
	}
	// A trace has its memo three times.
	for name, tc := range map[string]struct{ events, memoBytes, handlerMs, bytesPerSecond int }{
		"a handler of 30 ms":      {270 * scale, 0, 30, 1 << 30},
		"64 KB/s":                 {170 * scale, 0, 0, 64_000},
		"64 KB/s of large events": {4, 43_000 * scale, 0, 64_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.NewChain(t)
			payment := sim.Transfer("alice", "bob", "1.00000000 WAX", strings.Repeat("m", tc.memoBytes))
			must(t, c.Commit(t.Context(), slices.Repeat(sim.Block{payment}, tc.events)))
			// The slow handler blocks its whole process.
			s, node := c.ServeInProcess(harness.Options{API: api.Options{StallTimeout: stallTimeout}}), harness.OwnBridge(t)
			ctx, cancel := context.WithTimeout(t.Context(), 3*pgtest.Patience)
			defer cancel()
			socket, err := node.Open(ctx, object{"client": "socketio", "base": narrowLink(s, tc.bytesPerSecond), "acks": true, "handlerMs": tc.handlerMs})
			must(t, err)
			socket.Expect(t, "connect")
			slow := (&harness.LegacyClient{NodeClient: socket, T: t}).Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "start_block": 1000})
			slow.ReadUntil(harness.HistoryEvent, c.From(0))
			c.Pay(1)
			slow.ReadUntil(harness.HistoryEvent, c.From(0))
		})
	}
}
