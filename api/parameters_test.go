package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestEveryRouteTakesAsManyParametersAsFilterValues(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(2)
	s := c.ServeInProcess(harness.Options{API: api.Options{Tokens: []string{"secret"}, QueueTokens: []string{"secret"}}, Queues: true})
	many := harness.RepeatedAccounts(10_001) + "&access_token=secret"

	socket := s.Socket("/stream?" + many + "&from=oldest")
	socket.Expect("subscribed")
	socket.Expect("trace")
	if packet := s.Socket("/socket.io/?" + many + "&EIO=4&transport=websocket").ReadText(); !strings.HasPrefix(packet, "0{") {
		t.Errorf("socket.io began with %s", packet)
	}
	for _, tc := range []struct {
		method, path string
		status       int
		mentions     string
	}{
		{http.MethodHead, "/stream?" + many, 200, ""},
		{http.MethodGet, "/status?" + many, 200, `"head"`},
		{http.MethodGet, "/status?" + many + "s", 401, "wrong"},
		{http.MethodGet, "/graphql?" + many + "&query={source}", 200, "memento"},
		{http.MethodPut, "/_queue/many?" + many, 201, "many"},
		{http.MethodGet, "/events?" + harness.RepeatedAccounts(100_000) + "&from=oldest&limit=1&access_token=secret", 200, `"type":"trace"`},
		{http.MethodGet, "/events?" + harness.RepeatedAccounts(100_001) + "&access_token=secret", 400, "100000"},
		{http.MethodGet, "/events?" + strings.Repeat("a&", 200_000) + "access_token=secret", 400, "100000"},
	} {
		if status, answer := s.Ask(tc.method, tc.path, ""); status != tc.status || !strings.Contains(answer, tc.mentions) {
			t.Errorf("%s %.30s of %d bytes got %d %.200s", tc.method, tc.path, len(tc.path), status, answer)
		}
	}
}
