package faults_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// unfinishedRequests returns, for each kind, 3 MB that a client can send without ever finishing.
var unfinishedRequests = sync.OnceValue(func() map[string][]byte {
	const size = 3_000_000
	filler := strings.Repeat("a", size)
	var headers strings.Builder
	for i := 0; headers.Len() < size; i++ {
		fmt.Fprintf(&headers, "%x:\r\n", i)
	}
	// The frame is one byte short, and its mask is zero.
	frame := string(binary.BigEndian.AppendUint64([]byte{0x81, 0xff}, size+1)) + "\x00\x00\x00\x00" + filler
	graphQL := func(query string) string {
		return strings.TrimSuffix(upgradeRequest("/graphql"+query), "\r\n") + "Sec-WebSocket-Protocol: graphql-ws\r\n\r\n"
	}
	post := " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000001\r\n\r\n"
	return map[string][]byte{
		"head":                    []byte("GET /wax/stream?accounts=" + filler),
		"short headers":           []byte("GET /wax/stream HTTP/1.1\r\n" + headers.String()),
		"head after a request":    []byte("GET /wax/status?access_token=secret HTTP/1.1\r\nHost: localhost\r\n\r\nGET /" + filler),
		"body":                    []byte("POST /wax/events?access_token=secret" + post + filler),
		"body after a large head": []byte("POST /wax/events?a=" + filler + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n"),
		"socket.io message":       []byte(upgradeRequest(harness.SocketIOPath) + frame),
		"GraphQL message":         []byte(graphQL("") + frame),
		"GraphQL with large head": []byte(graphQL("?a=" + filler)),
		"message after the token": []byte(upgradeRequest("/stream?access_token=secret") + frame),
	}
})

// floodTarget is a server with a token, which may speak TLS.
type floodTarget struct {
	*harness.Server
	tls *tls.Config
}

func newFloodTarget(c *harness.MementoChain, secure bool) floodTarget {
	s := floodTarget{Server: &harness.Server{T: c.T, Address: harness.FreeAddress(c.T), MetricsAddress: harness.FreeAddress(c.T)}}
	args := []string{"serve", "--source", "memento", "--database-url", c.DB.URL, "--name", "wax", "--token", "secret", "--listen", s.Address, "--metrics-listen", s.MetricsAddress}
	if secure {
		files := harness.NewCertificate(c.T)
		args = append(args, "--tls-cert", files.ChainFile, "--tls-key", files.KeyFile)
		s.tls = &tls.Config{RootCAs: files.Roots, ServerName: harness.CertifiedName, CurvePreferences: []tls.CurveID{tls.X25519}}
	}
	s.Process = harness.Background(c.T, harness.Pgfeed(c.T, args...))
	must(c.T, s.AwaitHTTP(c.T.Context(), "http://"+s.MetricsAddress+"/metrics"))
	return s
}

// send leaves the connection open until ctx ends.
func (s floodTarget) send(ctx context.Context, request []byte) (net.Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	// Thousands of connections must not fill the kernel's memory either.
	if err := raw.(*net.TCPConn).SetWriteBuffer(64 << 10); err != nil {
		return nil, err
	}
	conn := raw
	if s.tls != nil {
		conn = tls.Client(raw, s.tls)
	}
	_, err = conn.Write(request)
	return conn, err
}

// page asks for bob's first event as a real client does.
func (s floodTarget) page(ctx context.Context, query, body string) error {
	conn, err := s.send(ctx, fmt.Appendf(nil,
		"POST /wax/events?from=oldest&limit=1&access_token=secret&%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", query, len(body), body))
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	answer, _ := io.ReadAll(response.Body)
	return harness.ErrorUnless(strings.Contains(string(answer), `"type":"trace"`), "got %s %.200s", response.Status, answer)
}

// peakBytes is the most memory that the server has had. The race detector's own does not count.
func (s floodTarget) peakBytes() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Pid))
	if err != nil || harness.RaceFlags() != nil {
		return s.Metric("go_memstats_sys_bytes")
	}
	kibibytes, err := strconv.ParseFloat(harness.Captures(s.T, `VmHWM:\s*(\d+)`, string(status))[0], 64)
	must(s.T, err)
	return kibibytes * 1024
}

// It runs alone, since it takes the whole machine for a while.
func TestUnfinishedRequestsShareOneBudget(t *testing.T) {
	type flood struct {
		kinds       []string
		connections int
		secure      bool
	}
	every := slices.Sorted(maps.Keys(unfinishedRequests()))
	floods := map[string]flood{
		"150 heads":                  {[]string{"head"}, 150, false},
		"4000 heads":                 {[]string{"head"}, 4000, false},
		"100 of every kind over TLS": {every, 100, true},
	}
	if pgtest.Long() {
		for _, kind := range every {
			for _, f := range []flood{{nil, 150, false}, {nil, 150, true}, {nil, 4000, false}, {nil, 4000, true}} {
				floods[fmt.Sprintf("%d of %s, TLS %t", f.connections, kind, f.secure)] = flood{[]string{kind}, f.connections, f.secure}
			}
		}
	}
	for name, f := range floods {
		t.Run(name, func(t *testing.T) {
			if f.connections > 1000 {
				pgtest.Slow(t, "a smaller flood of the same kind runs too")
			}
			c := harness.NewChain(t)
			c.Pay(1)
			s, ctx := newFloodTarget(c, f.secure), pgtest.Context(t)
			var sending sync.WaitGroup
			for range f.connections {
				for _, kind := range f.kinds {
					// The server may drop any of them.
					sending.Go(func() { _, _ = s.send(ctx, unfinishedRequests()[kind]) })
				}
			}
			must(t, s.page(ctx, "accounts=bob", ""))
			sending.Wait()
			must(t, s.page(ctx, harness.RepeatedAccounts(100_000), ""))
			must(t, s.page(ctx, "", `{"accounts":"bob"}`+strings.Repeat(" ", 4_000_000)))

			peak := s.peakBytes()
			t.Logf("the server reached %.0f MB", peak/1e6)
			if peak > 300e6 {
				t.Error("that is over 300 MB")
			}
			must(t, s.End(syscall.SIGTERM))
		})
	}
}

// Together these are more than the budget holds.
func TestBurstOfLargeRequestsIsServed(t *testing.T) {
	c := harness.NewChain(t)
	c.Pay(1)
	s, ctx := newFloodTarget(c, false), pgtest.Context(t)
	body := `{"accounts":"bob"}` + strings.Repeat(" ", 2_000_000)
	var burst errgroup.Group
	for range 20 {
		burst.Go(func() error { return s.page(ctx, "", body) })
	}
	must(t, burst.Wait())
}
