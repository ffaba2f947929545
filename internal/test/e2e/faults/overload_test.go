package faults_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// rawClient sends some bytes and reads nothing.
func rawClient(s *harness.Server, text string) {
	s.T.Helper()
	conn, err := new(net.Dialer).DialContext(s.T.Context(), "tcp", s.Address)
	must(s.T, err)
	s.T.Cleanup(func() { _ = conn.Close() })
	must(s.T, conn.(*net.TCPConn).SetReadBuffer(4096))
	_, err = io.WriteString(conn, text)
	must(s.T, err)
}

func upgradeRequest(path string) string {
	return "GET /wax" + path + " HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
}

func TestOverloadIsBoundedAndPasses(t *testing.T) {
	t.Parallel()
	overload(t, 40, 200, 20)
}

// It runs alone, since it takes the whole machine for a while.
func TestOverloadByThousandsIsBoundedAndPasses(t *testing.T) {
	pgtest.Slow(t, "a smaller overload runs too")
	overload(t, 200, 1000, 100)
}

// overload has clients that replay, that never read, and that never speak.
func overload(t *testing.T, replays, deaf, silent int) {
	const bufferBytes = 16 << 20
	c := harness.NewChain(t)
	payments := slices.Repeat(sim.Block{sim.Transfer("carol", "dave", "1.00000000 WAX", "")}, 100)
	must(t, c.Commit(t.Context(), slices.Repeat([]sim.Block{payments}, 20)...))
	s := c.Serve("--buffer", fmt.Sprint(bufferBytes), "--stall-timeout", "4s")
	live := harness.Follow(s, harness.DialWebSocket, "accounts=bob").AwaitLive()
	goroutines, files, from := s.Metric("go_goroutines"), s.Metric("process_open_fds"), c.Head+1

	for range deaf {
		rawClient(s, upgradeRequest("/stream?from=oldest"))
	}
	for range silent {
		rawClient(s, "GET /wax/stream HTTP/1.1\r\nHost: loc")
		rawClient(s, upgradeRequest("/stream"))
		rawClient(s, "POST /wax/nothing HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n")
	}
	storm := s.Socket("/stream")
	for range 500 {
		storm.WriteText(`{"type":"subscribe","accounts":["nobody"]}`)
	}
	var readers []*harness.Follower
	for range replays {
		readers = append(readers, harness.Follow(s, harness.DialWebSocket, "from=oldest"))
	}

	var heap float64
	eventually(t, "every replay has got on", func() bool {
		c.Pay(1)
		live.AwaitEntries(c.From(from))
		heap = max(heap, s.Metric("go_memstats_heap_inuse_bytes"))
		readers = slices.DeleteFunc(readers, func(f *harness.Follower) bool {
			if len(f.Held().Entries) < 30 {
				return false
			}
			f.Stop()
			return true
		})
		return len(readers) == 0
	})
	// This is the bound that the manual states.
	if bound := 2 * (2*bufferBytes + (replays+deaf+3*silent)*(160<<10)); heap > float64(bound) {
		t.Errorf("the heap reached %.0f MiB, and its bound is %d MiB", heap/(1<<20), bound>>20)
	}
	t.Logf("the heap reached %.0f MiB", heap/(1<<20))

	// The clients that never read or speak are still connected, and the server has to drop them.
	_ = storm.CloseNow()
	s.AwaitMetric(1, "pgfeed_places_taken")
	s.AwaitMetric(0, "pgfeed_catch_up_bytes")
	const poolGrowth = 7
	eventually(t, "goroutines and sockets are back at their baseline", func() bool {
		return s.Metric("go_goroutines") <= goroutines+2 && s.Metric("process_open_fds") <= files+poolGrowth
	})
	if live.Connects.Load() != 1 {
		t.Error("the live subscriber lost its connection")
	}
}

func TestOneAddressCannotTakeTheServer(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	direct := c.Serve("--max-subscribers-per-address", "2")
	first := direct.Socket("/stream?from=now")
	direct.Socket("/socket.io/?EIO=4&transport=websocket")
	for _, path := range []string{"/stream", "/graphql"} {
		if response := direct.RefusedSocket(path, http.Header{"X-Forwarded-For": {"192.0.2.1"}}); response.StatusCode != http.StatusTooManyRequests {
			t.Errorf("a third subscription at %s got %d", path, response.StatusCode)
		}
	}
	_ = first.CloseNow()
	direct.AwaitMetric(1, "pgfeed_places_taken")
	direct.Socket("/stream?from=now").Expect("subscribed")

	proxied := c.Serve("--max-requests-per-address", "1", "--trusted-proxy", "10.0.0.0/8, 127.0.0.1")
	status := func(forwardedFor string) int {
		status, _ := proxied.Ask(http.MethodGet, "/status", "", "X-Forwarded-For", forwardedFor)
		return status
	}
	// What a client puts in the header itself, and the low half of an IPv6 address, make no difference.
	forged := 0
	eventually(t, "the address is refused", func() bool {
		forged++
		return status(fmt.Sprintf("198.51.100.%d, 2001:db8::%[1]d, 10.1.1.1", forged%250)) == http.StatusTooManyRequests
	})
	if forged > 50 || status("2001:db8:1::1") != http.StatusOK {
		t.Errorf("it took %d requests, or another address is refused too", forged)
	}
	eventually(t, "an EventSource is told to retry", func() bool {
		status, answer := proxied.Ask(http.MethodGet, "/status", "", "X-Forwarded-For", "2001:db8::1", "Accept", "text/event-stream")
		return status == http.StatusOK && strings.HasPrefix(answer, "retry:")
	})
}
