package indexers_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	// A till is a contract that logs Paid(payee, amount) for what it is sent.
	firstTill = "0x000000000000000000000000000000000000feed"
	newTill   = "0x000000000000000000000000000000000000cafe"
	oldTill   = "0x000000000000000000000000000000000000beef"
	// anvilPayer is the first of the accounts that anvil funds.
	anvilPayer = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266"
	// The depositor's address has letters, so its EIP-55 form has capitals.
	depositor = "0xabcdefabcdefabcdefabcdefabcdefabcdefabcd"
)

// anvil is a local chain with three tills.
type anvil struct {
	t      *testing.T
	url    string
	random *rand.Rand
	// open has the tills that are being paid.
	open   []string
	reorgs int
}

func startAnvil(t *testing.T, random *rand.Rand) *anvil {
	programs, _ := filepath.Glob(filepath.Join(installed(t, "anvil"), "node_modules", "@foundry-rs", "anvil-*", "bin", "anvil"))
	if len(programs) == 0 {
		t.Fatal("npm has installed no anvil for this platform")
	}
	address := harness.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	harness.Background(t, exec.CommandContext(context.Background(), programs[0], "--host", host, "--port", port, "--no-mining", "--silent"))
	a := &anvil{t: t, url: "http://" + address, random: random, open: []string{firstTill}}
	eventually(t, "anvil answers", func() bool { _, err := a.try("eth_chainId"); return err == nil })
	// The code logs its second word of input, under the event's topic and its first word.
	topic := a.call("web3_sha3", fmt.Sprintf("0x%x", "Paid(address,uint256)")).Str
	for _, till := range []string{firstTill, newTill, oldTill} {
		a.call("anvil_setCode", till, "0x6020356000526000357f"+topic[2:]+"60206000a200")
	}
	return a
}

func (a *anvil) try(method string, parameters ...any) (gjson.Result, error) {
	body, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": append([]any{}, parameters...)})
	request, _ := http.NewRequestWithContext(pgtest.Context(a.t), http.MethodPost, a.url, bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	_, answer, err := launch.Do(request)
	return gjson.Get(answer, "result"), cmp.Or(err, harness.ErrorUnless(!gjson.Get(answer, "error").Exists(), "%s got %s", method, answer))
}

func (a *anvil) call(method string, parameters ...any) gjson.Result {
	a.t.Helper()
	result, err := a.try(method, parameters...)
	must(a.t, err)
	return result
}

func quantity(hex gjson.Result) int64 {
	number, _ := strconv.ParseInt(hex.Str, 0, 64)
	return number
}

func (a *anvil) head() int64 { return quantity(a.call("eth_blockNumber")) }

func (a *anvil) payment(till, payee string) object {
	return object{"from": anvilPayer, "to": till, "gas": "0x20000", "data": fmt.Sprintf("0x%024x%s%064x", 0, payee[2:], a.random.Uint64())}
}

func (a *anvil) anyPayment() object {
	return a.payment(a.open[a.random.IntN(len(a.open))], []string{depositor, anvilPayer}[a.random.IntN(2)])
}

// mine makes so many blocks, each with up to three logs.
func (a *anvil) mine(blocks int) {
	for range blocks {
		for range a.random.IntN(4) {
			a.call("eth_sendTransaction", a.anyPayment())
		}
		a.seal()
	}
}

// deposit makes a block in which each open till pays the depositor.
func (a *anvil) deposit() {
	for _, till := range a.open {
		a.call("eth_sendTransaction", a.payment(till, depositor))
	}
	a.seal()
}

// seal makes a block of what has been sent, which may be nothing.
func (a *anvil) seal() { a.call("evm_mine") }

// reorg replaces up to five blocks with as many others, and puts one on top, since indexers notice only a greater head.
func (a *anvil) reorg() {
	depth, placed := 1+a.random.IntN(5), [][]any{}
	for block := range depth {
		for range a.random.IntN(3) {
			placed = append(placed, []any{a.anyPayment(), block})
		}
	}
	a.call("anvil_reorg", depth, placed)
	a.seal()
	a.reorgs++
}

type paidLog struct {
	block              int64
	transaction, payee string
}

func (a *anvil) logs(tills []string) (logs []paidLog) {
	for _, log := range a.call("eth_getLogs", object{"address": tills, "fromBlock": "0x0", "toBlock": "latest"}).Array() {
		logs = append(logs, paidLog{quantity(log.Get("blockNumber")), log.Get("transactionHash").Str, "0x" + log.Get("topics.1").Str[26:]})
	}
	return logs
}
