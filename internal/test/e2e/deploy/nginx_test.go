package deploy_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const proxiedToken = "not-for-nginx-logs"

func TestNginxPassesEveryTransportOfTwoChains(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	waxDB, iotaDB := pgtest.New(t), pgtest.New(t)
	blocks, checkpoints := harness.NewMementoWorld(t, waxDB, random), harness.NewIOTAWorld(t, iotaDB, random)
	wax := harness.Serve(t, "memento", waxDB.URL, "--token", proxiedToken)
	iotaServer := harness.Serve(t, "iota", iotaDB.URL, "--token", proxiedToken, "--name", "iota")
	n := startNginx(t, wax.Address, iotaServer.Address)
	entrance := n.entranceWith(proxiedToken)

	chains := []*harness.Clients{harness.NewClients(t, "memento", blocks, random, entrance+"/wax"), harness.NewClients(t, "iota", checkpoints, random, entrance+"/iota")}
	for _, clients := range chains {
		clients.AddOnEachTransport(0)
		for range 20 {
			clients.World.Step()
		}
	}
	// Every client has to come back through whatever nginx answers meanwhile.
	wax.Restart(syscall.SIGKILL)
	for _, clients := range chains {
		t.Logf("%d events checked", clients.Verify())
		clients.Stop()
	}
	for _, line := range []string{`"/wax/stream" 101`, `"/wax/stream" 200`, `"/wax/events" 200`, `"/wax/socket.io/" 101`, `"/iota/graphql" 101`} {
		n.awaitLogged(line)
	}
	n.stopWithoutTrace(proxiedToken)
}

func TestNginxPassesQueues(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	direct := j.Serve()
	n := startNginx(t, direct.Address, harness.FreeAddress(t))
	s := n.before(direct)
	for name, watch := range harness.WatchTransports {
		s.Manage(201, "PUT", "/"+name, "")
		w := watch(s, name).Pull(2)
		j.Add(2)
		w.Ack(w.Want("1/1 2/1"))
		w.Close()
		s.Manage(204, "DELETE", "/"+name, "")
	}
	n.awaitLogged(`GET "/wax/_queue/websocket" 101`)
	n.awaitLogged(`POST "/wax/_queue/webrtc" 201`)
	n.stopWithoutTrace(harness.QueueToken)
}

func TestNginxRoutesIOTAsRootPaths(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	wax := harness.NewChain(t).Serve()
	s := startNginx(t, wax.Address, chain.Serve("--name", "iota").Address).before(wax)
	for path, want := range map[string]string{
		"/subscriptions": "iota", "/graphql/subscriptions": "iota", "/2025.1/subscriptions": "iota", "/graphql/stable/subscriptions": "iota",
		"/iota/graphql": "iota", "/wax/graphql": "memento", "/wax/subscriptions": "not_found", "/metrics": "404 Not Found",
	} {
		if status, body := s.Get(path + "?query={source}"); !strings.Contains(body, want) {
			t.Errorf("%s got %d %s, want %s", path, status, body, want)
		}
	}
	subscriber := harness.StockClient(t, "graphql", "ws://"+s.Address+"/subscriptions", chain.AfterFirst("digest"))
	subscriber.Digests(t, chain.Chain[1:])
}

func TestNginxPassesLargeRequests(t *testing.T) {
	t.Parallel()
	direct := harness.NewJobs(t).Serve()
	s := startNginx(t, direct.Address, harness.FreeAddress(t)).before(direct)
	largest := "{" + strings.Repeat(" ", 4<<20-2) + "}"
	if status, answer := s.Ask(http.MethodPost, "/events", largest); status != http.StatusOK {
		t.Errorf("4 MiB got %d %s", status, answer)
	}
	if status, answer := s.Ask(http.MethodPost, "/events", largest+" "); !strings.Contains(answer, "4 MiB") {
		t.Errorf("one byte more got %d %s", status, answer)
	}
	s.Manage(201, "PUT", "/large", "{"+strings.Repeat(" ", 20<<20-2)+"}")
	if status, answer := s.Get("/wax/events?ops=" + strings.Repeat("insert,", 8000)); status != http.StatusOK {
		t.Errorf("a long URL got %d %s", status, answer)
	}
}

func TestNginxKeepsTheOriginCheck(t *testing.T) {
	t.Parallel()
	direct := harness.Serve(t, "table", harness.NewJobs(t).DB.URL, "--token", proxiedToken)
	s := startNginx(t, direct.Address, harness.FreeAddress(t)).before(direct)
	for origin, want := range map[string]int{"https://feed.example:8443": 200, "https://feed.example": 403, "https://other.example:8443": 403} {
		if status, answer := s.Ask(http.MethodGet, "/events?access_token="+proxiedToken, "", "Host", "feed.example:8443", "Origin", origin); status != want {
			t.Errorf("%s got %d %s", origin, status, answer)
		}
	}
}

func TestNginxNamesTheClient(t *testing.T) {
	t.Parallel()
	direct := harness.Serve(t, "table", harness.NewJobs(t).DB.URL, "--public", "--trusted-proxy", "127.0.0.1", "--max-subscribers-per-address", "1")
	s := startNginx(t, direct.Address, harness.FreeAddress(t)).before(direct)
	s.Socket("/stream?from=now").Expect("subscribed")
	if status, answer := s.Ask(http.MethodGet, "/events", "", "X-Forwarded-For", "192.0.2.1"); status == http.StatusOK {
		t.Errorf("a client that named another address got past its cap: %s", answer)
	}

	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a second loopback address")
	}
	neighbour := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	if answer := rawRequest(t, neighbour, s.Address, "GET /wax/events HTTP/1.0\r\nHost: localhost"); !strings.Contains(answer, "200 OK") {
		t.Errorf("a client at another address got:\n%s", answer)
	}
}

func TestNginxLogsNoTokenWhenThingsGoWrong(t *testing.T) {
	t.Parallel()
	n := startNginx(t, harness.NewJobs(t).Serve().Address, harness.FreeAddress(t))
	// Nothing listens for iota.
	for _, tc := range []struct{ request, want string }{
		{"GET /iota/events?access_token=%s HTTP/1.0", `"retry":true`},
		{"POST /iota/events?access_token=%s HTTP/1.0", "503 Service"},
		{"GET /iota/stream?access_token=%s HTTP/1.0\r\nAccept: text/event-stream", "retry: 2000"},
		{"GET /wax?access_token=%s HTTP/1.0", "Location: /wax/?"},
		{"GET /elsewhere HTTP/1.0\r\nReferer: https://feed.example/wax/?access_token=%s", "404 Not Found"},
		{"POST /wax/events?access_token=%s HTTP/1.0\r\nContent-Length: 30000000", "413 Request"},
		{"GET /wax/events?access_token=%s&ops=" + strings.Repeat("insert,", 10_000) + " HTTP/1.0", "414 Request"},
		{"GET /wax/events?access_token=%s&tables=a b HTTP/1.0", "400 Bad Request"},
	} {
		if answer := rawRequest(t, net.Dialer{}, n.plain, fmt.Sprintf(tc.request, proxiedToken)); !strings.Contains(answer, tc.want) {
			t.Errorf("%.80s got:\n%s", tc.request, answer)
		}
	}
	n.awaitLogged(":502")
	n.stopWithoutTrace(proxiedToken)
}

func TestEventSourceOutlivesARestartBehindNginx(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	s := c.Serve()
	n := startNginx(t, s.Address, harness.FreeAddress(t))
	must(t, s.End(syscall.SIGTERM))
	// The page's origin is not the stream's.
	browser := harness.InBrowser(t, "http://"+n.entranceWith(proxiedToken)+"/",
		`new EventSource("http://`+n.plain+`/wax/stream?from=oldest").onmessage = (message) => console.log(message.data)`)
	n.awaitLogged(`"/wax/stream"`)
	s.Start()
	eventually(t, "the browser has the chain", func() bool { return strings.Contains(browser.Output(), `"type":"trace"`) })
}

// rawRequest sends a request's head just as it is written, and returns the whole answer.
func rawRequest(t *testing.T, from net.Dialer, address, head string) string {
	t.Helper()
	conn, err := from.DialContext(t.Context(), "tcp", address)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(pgtest.Patience)))
	_, err = io.WriteString(conn, head+"\r\n\r\n")
	must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	answer, err := httputil.DumpResponse(response, true)
	must(t, err)
	return string(answer)
}
