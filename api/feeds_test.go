package api_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func TestHubsComeAndGoOnOneListener(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	hub := fanout.New(c.DB.Pool, memento.New(c.DB.Pool, memento.Options{}), fanout.Options{Logger: pgtest.Logger(t)})
	pgtest.Run(t, hub.Run)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server, err := api.NewServer(listener, api.Options{})
	must(t, err)
	pgtest.Run(t, server.Serve)
	s := &harness.Server{T: t, Address: listener.Addr().String()}
	want := func(path string, wantStatus int, mentions string) {
		t.Helper()
		if status, body := s.Get(path); status != wantStatus || !strings.Contains(body, mentions) {
			t.Errorf("%s gets %d and %s, want %d and %q", path, status, body, wantStatus, mentions)
		}
	}

	server.Expect("open", "it is being opened")
	_, err = server.Mount(hub, api.Options{Name: "closed", Tokens: []string{"secret"}})
	must(t, err)
	want("/open/status", http.StatusServiceUnavailable, "it is being opened")
	unmount, err := server.Mount(hub, api.Options{Name: "open"})
	must(t, err)
	if _, err := server.Mount(hub, api.Options{Name: "open"}); err == nil {
		t.Error("a second hub has taken the name")
	}
	want("/open/status", http.StatusOK, `"name":"open"`)
	want("/closed/status", http.StatusUnauthorized, "unauthorized")
	want("/other/status", http.StatusNotFound, "no feed has the name")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.Address+"/open/stream", nil)
	must(t, err)
	stream, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = stream.Body.Close() }()
	unmount()
	if last, err := io.ReadAll(stream.Body); err != nil || !strings.Contains(string(last), "shutting_down") {
		t.Errorf("its client gets %s, %v", last, err)
	}
	want("/open/status", http.StatusServiceUnavailable, "shutting_down")
	want("/closed/status?access_token=secret", http.StatusOK, `"name":"closed"`)
	_, err = server.Mount(hub, api.Options{Name: "open"})
	must(t, err)
	want("/open/status", http.StatusOK, `"name":"open"`)
}
