package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestTokenIsNeededOnEveryProtocol(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(2)
	var log harness.Log
	s := c.ServeInProcess(harness.Options{API: api.Options{Tokens: []string{"old", "not+for-logs"}}, Log: &log})
	for _, path := range []string{"/stream", "/events", "/status"} {
		for shown, want := range map[string]int{"": 401, "Bearer not+for": 401, "Bearer old": 200, "bearer  not+for-logs": 200} {
			if status, _ := s.Ask(http.MethodHead, path, "", "Authorization", shown); status != want {
				t.Errorf("%s with %q got %d", path, shown, status)
			}
		}
	}
	for _, path := range []string{"/stream?from=now", "/stream?access_token=wrong", "/socket.io/?EIO=4&transport=websocket&access_token=wrong"} {
		if status := s.RefusedSocket(path, nil).StatusCode; status != http.StatusUnauthorized {
			t.Errorf("%s got %d", path, status)
		}
	}
	s.Socket("/stream?from=now&access_token=not+for-logs").Expect("subscribed")
	for _, dial := range []harness.Dialer{harness.DialWebSocket, harness.DialEvents, harness.DialClient} {
		harness.Follow(s, dial, "from=oldest&access_token=old").AwaitEntries(c.From(0))
		harness.Follow(s, dial, "from=oldest&access_token=older").AwaitRefusal("unauthorized")
	}

	node := harness.NewBridge(t)
	for token, want := range map[string]string{"old": "connect", "older": "connect_error", "": "connect_error"} {
		client, err := node.Open(pgtest.Context(t), object{"client": "socketio", "base": s.Base(), "options": object{"auth": object{"token": token}}})
		must(t, err)
		client.Expect(t, want)
	}
	if status, _ := s.Get("/readyz"); status != http.StatusOK || strings.Contains(log.String(), "for-logs") {
		t.Errorf("readyz is %d, and the log is:\n%s", status, log.String())
	}
}
