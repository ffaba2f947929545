package clients_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/mr-tron/base58"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// stockGraphQL starts each stock client, all in one process.
func stockGraphQL(s *harness.Server, commands ...any) (clients []*harness.NodeClient) {
	node := harness.NewBridge(s.T)
	for _, name := range []string{"graphql", "apollo", "legacyGraphql"} {
		client, err := node.Open(pgtest.Context(s.T), append([]any{object{"client": name, "url": "ws://" + s.Base() + "/graphql"}}, commands...)...)
		must(s.T, err)
		clients = append(clients, client)
	}
	return clients
}

// Any error, or any result without data, fails this test.
func TestStockGraphQLClientsRecoverByThemselves(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	s := chain.Serve("--stall-timeout", "2s", "--query-timeout", "200ms")

	lock, err := chain.DB.Begin(t.Context())
	must(t, err)
	defer lock.Rollback(t.Context())
	_, err = lock.Exec(t.Context(), "LOCK checkpoints")
	must(t, err)
	clients := stockGraphQL(s, chain.AfterFirst("digest cursor"))
	// A connection is closed after its second refusal, so this many show that clients have come back.
	eventually(t, "subscriptions are refused", func() bool {
		refused, _ := launch.Metric(t.Context(), s.MetricsAddress, "pgfeed_refusals_total", `code="unavailable"`)
		return refused > float64(3*len(clients))
	})
	must(t, lock.Rollback(t.Context()))
	for _, client := range clients {
		client.Digests(t, chain.Chain[1:])
	}

	must(t, s.End(syscall.SIGTERM))
	chain.Stake()
	s.Start()
	for _, client := range clients {
		client.Digests(t, chain.Chain[2:])
	}
}

func TestLegacyClientSendsItsOperationBeforeItsToken(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	s := chain.Serve("--token", "secret")
	client, err := harness.NewBridge(t).Open(pgtest.Context(t),
		object{"client": "legacyGraphql", "url": "ws://" + s.Base() + "/graphql", "token": "secret"}, chain.AfterFirst("digest"))
	must(t, err)
	client.Digests(t, chain.Chain[1:])

	// That client sends its operations again only if the connection that it lost was acknowledged.
	ctx := pgtest.Context(t)
	conn, _, err := websocket.Dial(ctx, "ws://"+s.Base()+"/graphql", &websocket.DialOptions{HTTPClient: launch.HTTP, Subprotocols: []string{"graphql-ws"}})
	must(t, err)
	defer conn.CloseNow()
	must(t, s.Signal(syscall.SIGTERM))
	late := &harness.Socket{Conn: conn, T: t, Ctx: ctx}
	if message := late.ReadText(); gjson.Get(message, "type").Str != "connection_ack" || late.AwaitClose() != websocket.StatusGoingAway {
		t.Errorf("a shutdown during the handshake gave %s", message)
	}
	must(t, s.Wait(ctx))
}

func TestGraphQLSnippetsResumeExactly(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	s := chain.Serve()
	var programs []harness.Program
	for _, example := range harness.SnippetsBySource(t)["iota"] {
		if strings.HasPrefix(example.Name, "graphql.md") {
			example.Code = strings.ReplaceAll(example.Code, "127.0.0.1:8080/iota", s.Base())
			programs = append(programs, example.Start(t, s.Address, nil))
		}
	}
	if len(programs) != 2 {
		t.Fatalf("the manual has %d programs", len(programs))
	}
	awaitChain := func() {
		t.Helper()
		var want []string
		for _, transaction := range chain.Chain {
			if transaction.Sender == iotasim.Users[0] {
				want = append(want, base58.Encode(transaction.Digest))
			}
		}
		for _, program := range programs {
			eventually(t, fmt.Sprint("it prints ", want), func() bool { return strings.Contains(program.Output(), want[len(want)-1]) })
			if got := harness.Captures(t, `TransactionBlock (\w+)`, program.Output()); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	}

	awaitChain()
	must(t, s.End(syscall.SIGTERM))
	chain.Stake()
	s.Start()
	awaitChain()
}
