package deploy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestNginxLeavesTheMementoAPIItsQueries(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	direct := c.Serve()
	n := startNginx(t, direct.Address, harness.FreeAddress(t))
	s := n.before(direct)

	const query = `{"query":"{source}"}`
	if status, answer := s.Ask(http.MethodGet, "/get_transaction", ""); status != http.StatusBadGateway {
		t.Errorf("without the API, its route got %d %s", status, answer)
	}
	if status, answer := s.Ask(http.MethodPost, "/graphql", query); !strings.Contains(answer, "memento") {
		t.Errorf("without the API, GraphQL got %d %s", status, answer)
	}

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", n.mementoAPI)
	must(t, err)
	api := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "the API got %s%s", r.URL, body)
	})}}
	api.Start()
	defer api.Close()

	for _, path := range []string{
		"/health", "/is_healthy", "/get_transaction?trx_id=ab", "/get_transaction_status", "/get_account_history/?account=bob",
		"/get_pos", "/get_balance_delta", "/graphql?query=q", "/graphql/",
	} {
		if status, answer := s.Ask(http.MethodGet, path, ""); answer != "the API got /wax"+path {
			t.Errorf("%s got %d %s", path, status, answer)
		}
	}
	if status, answer := s.Ask(http.MethodPost, "/graphql", query); answer != "the API got /wax/graphql"+query {
		t.Errorf("a GraphQL query got %d %s", status, answer)
	}
	for path, want := range map[string]string{"/": "<html", "/healthz": "ok", "/status": `"head"`, "/_queue/get_paid": "queues are off"} {
		if status, answer := s.Ask(http.MethodGet, path, ""); !strings.Contains(answer, want) {
			t.Errorf("%s got %d %.200s", path, status, answer)
		}
	}
	for _, dial := range []harness.Dialer{harness.DialWebSocket, harness.DialEvents, harness.DialPages, harness.DialSocketIO, harness.DialGraphQL("graphql-transport-ws", "subscribe")} {
		harness.Follow(s, dial, "accounts=bob&start_block=1000").AwaitEntries(c.From(0)).Stop()
	}
}
