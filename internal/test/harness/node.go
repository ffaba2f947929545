package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mr-tron/base58"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var NodeFolder = filepath.Join(pgtest.Root(), "internal", "test", "e2e", "testdata", "node")

func HasNode() bool {
	_, noNode := exec.LookPath("node")
	_, noModules := os.Stat(filepath.Join(NodeFolder, "node_modules"))
	_, noTools := os.Stat(filepath.Join(ClientFolder, "node_modules"))
	return noNode == nil && noModules == nil && noTools == nil
}

func NodeCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	if !HasNode() {
		pgtest.Missing(t, "Node.js, and `npm ci` in api/client/js and in internal/test/e2e/testdata/node")
	}
	command := exec.CommandContext(context.Background(), "node", args...)
	command.Dir = NodeFolder
	return command
}

// Bridge runs JavaScript clients for Go tests. Each connection to it is one
// client: lines to it are commands, and lines from it are what the client saw.
type Bridge struct{ Address string }

// NewBridge returns the one that the package's tests share, since its libraries take long to load.
func NewBridge(t *testing.T) Bridge { return stockBridge.get(t, NodeCommand(t, "bridge.js")) }

// OwnBridge is for a client that would hold up the others.
func OwnBridge(t *testing.T) Bridge { return StartBridge(t, NodeCommand(t, "bridge.js")) }

var stockBridge, clientBridge, browserBridge sharedBridge

// sharedBridge starts on first use, and runs until the package's tests have ended.
type sharedBridge struct {
	once    sync.Once
	process *launch.Process
	err     error
}

func (b *sharedBridge) get(t *testing.T, command *exec.Cmd) Bridge {
	b.once.Do(func() { b.process, b.err = startShared(command) })
	must(t, b.err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the bridge's log:\n%.4000s", b.process.Output())
		}
	})
	return awaitBridge(t, b.process)
}

func StartBridge(t *testing.T, command *exec.Cmd) Bridge {
	return awaitBridge(t, Background(t, command))
}

func awaitBridge(t *testing.T, process *launch.Process) Bridge {
	eventually(t, "the bridge listens", func() bool { return strings.Contains(process.Output(), "\n") })
	if !strings.HasPrefix(process.Output(), "127.0.0.1:") {
		t.Fatalf("the bridge failed; run `npm ci` in its folder:\n%s", process.Output())
	}
	address, _, _ := strings.Cut(process.Output(), "\n")
	return Bridge{Address: address}
}

type NodeClient struct {
	net.Conn
	lines *bufio.Reader
}

// Open ends the client when ctx ends.
func (b Bridge) Open(ctx context.Context, commands ...any) (*NodeClient, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", b.Address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client := &NodeClient{Conn: conn, lines: bufio.NewReader(conn)}
	for _, command := range commands {
		if err := client.Send(command); err != nil {
			return nil, err
		}
	}
	return client, nil
}

func (c *NodeClient) Send(command any) error { return json.NewEncoder(c).Encode(command) }

// ClientEvent is an event that a JavaScript client's handler was called for.
type ClientEvent struct {
	Event  string
	Value  json.RawMessage
	HasAck bool
}

func (c *NodeClient) Next() (seen ClientEvent, err error) {
	line, err := c.lines.ReadBytes('\n')
	if err != nil {
		return ClientEvent{}, err
	}
	err = json.Unmarshal(line, &seen)
	return seen, err
}

func (c *NodeClient) Expect(t *testing.T, event string) ClientEvent {
	t.Helper()
	seen, err := c.Next()
	must(t, err)
	if seen.Event != event {
		t.Fatalf("the client saw %s %.200s, want %s", seen.Event, seen.Value, event)
	}
	return seen
}

// StockClient starts one of the npm clients of bridge.js.
func StockClient(t *testing.T, client, url string, commands ...any) *NodeClient {
	t.Helper()
	opened, err := NewBridge(t).Open(pgtest.Context(t), append([]any{object{"client": client, "url": url}}, commands...)...)
	must(t, err)
	return opened
}

func (c *NodeClient) Result(t *testing.T, path string) gjson.Result {
	t.Helper()
	return gjson.GetBytes(c.Expect(t, "next").Value, path)
}

// Digests expects exactly these transactions next.
func (c *NodeClient) Digests(t *testing.T, want []iotasim.Transaction) {
	t.Helper()
	for _, transaction := range want {
		if got := c.Result(t, "data.transactions.digest").Str; got != base58.Encode(transaction.Digest) {
			t.Fatalf("got %q in place of transaction %d", got, transaction.Seq)
		}
	}
}
