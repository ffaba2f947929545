package commands_test

import (
	"net/http"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestTablesAreKeptFromOtherSites(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	harness.MustRun(t, "migrate", "--source", "table", "--database-url", db.URL)
	for mentions, flags := range map[string][]string{
		"--public": nil, "contradicts": {"--public", "--token", "t"}, "empty": {"--token", " "}, "app.example": {"--public", "--allow-origin", "app.example"},
	} {
		harness.MustFail(t, mentions, append([]string{"serve", "--source", "table", "--database-url", db.URL, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}, flags...)...)
	}

	s := harness.Serve(t, "table", db.URL, "--public", "--allow-origin", "https://App.example:443/, http://second.example")
	for _, tc := range []struct {
		headers []string
		want    int
	}{
		{nil, 200},
		{[]string{"Origin", "http://" + s.Address}, 200},
		{[]string{"Origin", "https://app.example"}, 200},
		{[]string{"Host", "localhost:8080"}, 200},
		{[]string{"Host", "second.example"}, 200},
		{[]string{"Origin", "http://app.example"}, 403},
		{[]string{"Origin", "null"}, 403},
		{[]string{"Origin", "http://rebound.example", "Host", "rebound.example"}, 403},
	} {
		if status, answer := s.Ask(http.MethodGet, "/events", "", tc.headers...); status != tc.want {
			t.Errorf("%v got %d %s", tc.headers, status, answer)
		}
	}
	if status := s.RefusedSocket("/stream", http.Header{"Origin": {"https://other.example"}}).StatusCode; status != http.StatusForbidden {
		t.Errorf("a WebSocket from another site got %d", status)
	}
}
