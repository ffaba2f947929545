package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Server serves a source under the name wax.
type Server struct {
	// Store is nil unless the server is in this process, and has queues.
	Store                   *queue.Store
	T                       *testing.T
	Address, MetricsAddress string

	// Process and Args are those of "pgfeed serve", which keeps its addresses through restarts.
	*launch.Process
	Args []string
	// Stop takes their place for a server in the test's own process. It returns when that has shut down.
	Stop func()
}

func Serve(t *testing.T, source, databaseURL string, flags ...string) *Server {
	t.Helper()
	s := &Server{T: t, Address: FreeAddress(t), MetricsAddress: FreeAddress(t)}
	s.Args = append([]string{
		"serve", "--source", source, "--database-url", databaseURL, "--name", "wax",
		"--listen", s.Address, "--metrics-listen", s.MetricsAddress,
	}, flags...)
	s.Start()
	return s
}

func (s *Server) Start() {
	s.T.Helper()
	process := Background(s.T, Pgfeed(s.T, s.Args...))
	s.Process = process
	s.T.Cleanup(func() {
		err := process.End(syscall.SIGTERM)
		if err != nil && !strings.Contains(err.Error(), "killed") {
			s.T.Errorf("the server ended with %v", err)
		}
		if s.T.Failed() {
			s.T.Logf("the server's log:\n%s", process.Output())
		}
	})
	must(s.T, process.AwaitHTTP(s.T.Context(), "http://"+s.Address+"/readyz"))
}

func (s *Server) Restart(signal os.Signal) {
	s.T.Helper()
	_ = s.End(signal)
	s.Start()
}

// Base is the server without a scheme, as transports take it.
func (s *Server) Base() string { return s.Address + "/wax" }

func (s *Server) Get(path string) (status int, body string) {
	s.T.Helper()
	status, body, err := launch.Get(pgtest.Context(s.T), "http://"+s.Address+path)
	must(s.T, err)
	return status, body
}

func (s *Server) Status() (status struct {
	Head, Final, Oldest int64
	Wake, Generation    string
	Lag                 float64
},
) {
	s.T.Helper()
	_, body := s.Get("/wax/status")
	must(s.T, json.Unmarshal([]byte(body), &status))
	return status
}

func (s *Server) Metric(name string, labels ...string) float64 {
	s.T.Helper()
	value, err := launch.Metric(s.T.Context(), s.MetricsAddress, name, labels...)
	must(s.T, err)
	return value
}

func (s *Server) AwaitMetric(want float64, name string, labels ...string) {
	s.T.Helper()
	eventually(s.T, name+strings.Join(labels, " ")+" has the value wanted", func() bool { return s.Metric(name, labels...) == want })
}

// Ask makes a request with headers, given as names and values in turn.
func (s *Server) Ask(method, path, body string, headers ...string) (status int, answer string) {
	s.T.Helper()
	request, err := http.NewRequestWithContext(pgtest.Context(s.T), method, "http://"+s.Base()+path, strings.NewReader(body))
	must(s.T, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	status, answer, err = launch.Do(request)
	must(s.T, err)
	return status, answer
}

// RestartWith starts the server again with other flags than the ones that it was given.
func (s *Server) RestartWith(databaseURL string, flags ...string) {
	s.T.Helper()
	s.Args = append(s.Args[:slices.Index(s.Args, s.MetricsAddress)+1], flags...)
	s.Args[slices.Index(s.Args, "--database-url")+1] = databaseURL
	s.Restart(syscall.SIGTERM)
}

func (s *Server) AwaitReadiness(want int) {
	s.T.Helper()
	eventually(s.T, fmt.Sprint("readyz is ", want), func() bool {
		status, _ := s.Get("/readyz")
		return status == want
	})
}

// RestartUnready restarts a server that is expected to stall.
func (s *Server) RestartUnready() {
	s.T.Helper()
	must(s.T, s.End(syscall.SIGTERM))
	process := Background(s.T, Pgfeed(s.T, s.Args...))
	s.Process = process
	s.T.Cleanup(func() {
		if s.T.Failed() {
			s.T.Logf("the server's log:\n%s", process.Output())
		}
	})
	must(s.T, process.AwaitHTTP(s.T.Context(), "http://"+s.Address+"/healthz"))
}

func (s *Server) WantPolling(reason string) {
	s.T.Helper()
	s.AwaitMetric(1, "pgfeed_wake_mode", `mode="poll"`)
	if s.Status().Wake != "poll" || strings.Count(s.Output(), reason) != 1 {
		s.T.Errorf("it should poll, and say once that %s:\n%s", reason, s.Output())
	}
}
