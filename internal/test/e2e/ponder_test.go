package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	tillAddress = "0x000000000000000000000000000000000000feed"
	// anvilPayer is the first of the accounts that anvil funds.
	anvilPayer = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266"
	ponderFile = "preset: ponder\nschema: app\noldest: never\ntables:\n  - {name: payments, block: block_number, order: [log_index]}\n"
)

// anvil is a local chain with one contract, which logs what it is sent.
type anvil struct {
	t      *testing.T
	url    string
	random *rand.Rand
}

func (a anvil) try(method string, parameters ...any) (gjson.Result, error) {
	body, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": append([]any{}, parameters...)})
	request, _ := http.NewRequestWithContext(pgtest.Context(a.t), http.MethodPost, a.url, bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return gjson.GetBytes(answer, "result"), cmp.Or(err, unless(!gjson.GetBytes(answer, "error").Exists(), "%s got %s", method, answer))
}

func (a anvil) call(method string, parameters ...any) gjson.Result {
	a.t.Helper()
	result, err := a.try(method, parameters...)
	must(a.t, err)
	return result
}

func quantity(hex gjson.Result) int64 {
	number, _ := strconv.ParseInt(hex.Str, 0, 64)
	return number
}

func startAnvil(t *testing.T, folder string, random *rand.Rand) anvil {
	programs, _ := filepath.Glob(filepath.Join(folder, "node_modules", "@foundry-rs", "anvil-*", "bin", "anvil"))
	if len(programs) == 0 {
		t.Fatal("run `npm ci` in testdata/ponder")
	}
	address := freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	background(t, exec.CommandContext(context.Background(), programs[0], "--host", host, "--port", port, "--no-mining", "--silent"))
	a := anvil{t, "http://" + address, random}
	eventually(t, "anvil answers", func() bool { _, err := a.try("eth_chainId"); return err == nil })
	// The code copies its first word of input to memory, and logs it under the event's topic.
	topic := a.call("web3_sha3", fmt.Sprintf("0x%x", "Paid(uint256)")).Str
	a.call("anvil_setCode", tillAddress, "0x6000356000527f"+topic[2:]+"60206000a100")
	return a
}

func (a anvil) payment() object {
	return object{"from": anvilPayer, "to": tillAddress, "gas": "0x20000", "data": fmt.Sprintf("0x%064x", a.random.Uint64())}
}

// mine makes one block with up to three logs.
func (a anvil) mine() {
	for range a.random.IntN(4) {
		a.call("eth_sendTransaction", a.payment())
	}
	a.call("evm_mine")
}

// reorg replaces the last blocks with as many others, and puts one on top, since Ponder notices only a greater head.
func (a anvil) reorg() {
	depth, placed := 1+a.random.IntN(5), [][]any{}
	for block := range depth {
		for range a.random.IntN(3) {
			placed = append(placed, []any{a.payment(), block})
		}
	}
	a.call("anvil_reorg", depth, placed)
	a.call("evm_mine")
}

func (a anvil) logs() (entries []ledger.Entry) {
	for _, log := range a.call("eth_getLogs", object{"address": tillAddress, "fromBlock": "0x0", "toBlock": "latest"}).Array() {
		entries = append(entries, ledger.Entry{Block: quantity(log.Get("blockNumber")), Seq: quantity(log.Get("logIndex")), ID: "app.payments " + log.Get("transactionHash").Str})
	}
	return entries
}

func TestClientsOfRealPonderEndWithTheChainsLogs(t *testing.T) {
	if os.Getenv("PGFEED_TEST_PONDER") == "" {
		t.Skip("set PGFEED_TEST_PONDER=1, with Node.js 22 and `npm ci` in testdata/ponder")
	}
	folder, err := filepath.Abs(filepath.Join("testdata", "ponder"))
	must(t, err)
	pgtest.Seeds(t, 1, func(t *testing.T, random *rand.Rand) {
		db, chain := pgtest.New(t), startAnvil(t, folder, random)
		for range 50 {
			chain.mine()
		}
		var ponder *launch.Process
		startPonder := func() {
			host, port, _ := net.SplitHostPort(freeAddress(t))
			command := exec.CommandContext(context.Background(), filepath.Join(folder, "node_modules", ".bin", "ponder"),
				"start", "--config", "ponder.config.js", "--schema", "app", "--hostname", host, "--port", port)
			command.Dir, command.Env = folder, append(os.Environ(), "PONDER_TELEMETRY_DISABLED=1", "ANVIL_URL="+chain.url, "DATABASE_URL="+db.URL)
			process := background(t, command)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("Ponder's log:\n%s", process.Output())
				}
			})
			ponder = process
		}
		awaitPonder := func() {
			eventually(t, "Ponder follows the chain", func() bool { return strings.Contains(ponder.Output(), "Started live indexing") })
			head := quantity(chain.call("eth_blockNumber"))
			eventually(t, "Ponder has the head", func() bool {
				return db.Count("SELECT substr(latest_checkpoint, 27, 16)::bigint FROM app._ponder_checkpoint") == head
			})
		}
		startPonder()
		awaitPonder()

		file := filepath.Join(t.TempDir(), "ponder.yaml")
		must(t, os.WriteFile(file, []byte(ponderFile), 0o600))
		for _, command := range []string{"migrate", "doctor"} {
			mustRun(t, command, "--source", "indexer", "--indexer", file, "--database-url", db.URL)
		}
		flags := append(withQueues, "--indexer", file, "--public")
		steady, restarted := serve(t, "indexer", db.URL, flags...), serve(t, "indexer", db.URL, flags...)
		steady.manage(201, "PUT", "/work?from=oldest", "")
		stayed, away := follow(steady, dialWebSocket, "from=oldest"), follow(restarted, dialPages, "from=oldest")
		clients := []*follower{
			stayed, away, follow(restarted, dialEvents, "from=oldest&irreversible=true"), follow(restarted, dialClient, "from=oldest"),
			(&follower{t: t, dial: dialWebSocket, bases: []string{steady.base(), restarted.base()}, request: query(t, "from=oldest"), dropChance: 0.3}).start(1),
		}

		reorgs, resume := 0, func() {}
		for step := 1; step <= 160; step++ {
			switch {
			case step%40 == 0:
				// The chain goes on and forks while Ponder is down, and it then takes back all that was not final.
				_ = ponder.End([]os.Signal{syscall.SIGTERM, syscall.SIGKILL}[step/40%2])
				chain.mine()
				chain.reorg()
				reorgs++
				startPonder()
			case step%25 == 0:
				restarted.restart([]os.Signal{syscall.SIGTERM, syscall.SIGKILL}[step/25%2])
			case step%14 == 0:
				resume()
				resume = away.stall()
			case step%4 == 2:
				chain.reorg()
				reorgs++
			default:
				chain.mine()
			}
			awaitPonder()
		}
		resume()
		want, last := chain.logs(), quantity(chain.call("eth_blockNumber"))
		for steady.status().Final < last {
			chain.call("evm_mine")
			awaitPonder()
		}
		for _, client := range clients {
			client.holds(want)
		}
		drained := steady.drain("work", len(want))
		must(t, drained.Differs(want))
		forks := len(stayed.held().Forks)
		if forks == 0 || stayed.connects.Load() != 1 {
			t.Errorf("the client that stayed had %d forks and %d connections", forks, stayed.connects.Load())
		}
		t.Logf("%d logs in %d blocks, %d reorgs, and %d forks for the client that stayed", len(want), last, reorgs, forks)
	})
}
