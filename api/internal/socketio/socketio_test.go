package socketio_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestSocketIOOnTheWire(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(2)
	s := c.ServeInProcess(harness.Options{})
	if status, body := s.Get("/wax/socket.io/?EIO=4&transport=polling"); status != http.StatusBadRequest || body != `{"code":0,"message":"Transport unknown"}`+"\n" {
		t.Errorf("polling got %d %s", status, body)
	}

	socket := s.Socket(harness.SocketIOPath)
	exchange := func(send, pattern string) {
		t.Helper()
		if send != "" {
			socket.WriteText(send)
		}
		if packet := socket.ReadText(); !regexp.MustCompile("^" + pattern + "$").MatchString(packet) {
			t.Fatalf("got %.200s, want %s", packet, pattern)
		}
	}
	exchange("", `0\{"sid":"\w+","upgrades":\[\],"pingInterval":25000,"pingTimeout":20000,"maxPayload":1000000\}`)
	exchange("40/admin,", `44/admin,\{"message":"Invalid namespace"\}`)
	exchange("40", `40\{"sid":"\w+"\}`)
	socket.WriteText(`42["some_other_event",1]`)
	trace := `42%d\["transaction_history",\{"block_num":"100%[1]d","type":"trace","data":\{"block_num":"100%[1]d".*\},"cursor":"[\w-]+"\}\]`
	exchange(`42["transaction_history",{"accounts":["bob"],"start_block":1000}]`, fmt.Sprintf(trace, 0))
	exchange("430[]", fmt.Sprintf(trace, 1))

	for _, malformed := range []string{"", "9", "4", "42", "42{}", "42[1]", `42["a"`, `451-["a"]`, "40"} {
		other := s.Socket(harness.SocketIOPath)
		other.ReadText()
		other.WriteText("40")
		other.ReadText()
		other.WriteText(malformed)
		other.AwaitClose()
	}
	c.ForkAt(1001)
	exchange("", `422\["transaction_history",\{"block_num":"1001","type":"fork","data":null,"cursor":"[\w-]+"\}\]`)
}

func TestStockClient(t *testing.T) {
	t.Parallel()

	rule(t, "it follows history into live and a deep fork", func(t *testing.T, c *harness.MementoChain) {
		c.FinalityLag = 40
		c.Pay(60)
		s, clients := c.ServeInProcess(harness.Options{}), harness.NewBridge(t)
		// A start below the oldest block starts at the oldest, and unknown arguments are ignored.
		request := object{"accounts": []string{"bob"}, "start_block": 5, "client": "v1"}
		acking, silent := clients.Legacy(s, true).Emit(harness.HistoryEvent, request), clients.Legacy(s, false).Emit(harness.HistoryEvent, request)
		modern := clients.Legacy(s, false).Emit("startStreaming", object{"accounts": []string{"bob"}, "start_block": 1000})

		for _, write := range []func(){func() {}, func() { c.Pay(2) }, func() { c.ForkAt(1030); c.Pay(35) }} {
			write()
			acking.ReadUntil(harness.HistoryEvent, c.From(0))
			silent.ReadUntil(harness.HistoryEvent, c.From(0))
			modern.ReadUntil("startStreaming", c.From(0))
		}
		if forks := acking.Ledger.Forks; len(forks) != 1 || forks[0] != 1030 {
			t.Errorf("forks at %v, want 1030", forks)
		}
	})

	rule(t, "it says no start in several ways", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(20)
		s, clients := c.ServeInProcess(harness.Options{}), harness.NewBridge(t)
		var sockets []*harness.LegacyClient
		for _, none := range []any{0, nil, ""} {
			sockets = append(sockets, clients.Legacy(s, true).Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "start_block": none}))
		}
		final := clients.Legacy(s, true).Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "irreversible": true})
		s.AwaitMetric(4, "pgfeed_subscribers")
		c.Pay(1)
		c.Finalise()
		for _, socket := range sockets {
			socket.ReadUntil(harness.HistoryEvent, c.From(1020))
		}
		final.ReadUntil(harness.HistoryEvent, c.From(1012))
	})

	rule(t, "it replaces its request", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(5)
		s := c.ServeInProcess(harness.Options{})
		socket := harness.NewBridge(t).Legacy(s, true).Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "start_block": 1000})
		socket.ReadUntil(harness.HistoryEvent, c.From(0))
		socket.Ledger = ledger.Ledger{}
		socket.Emit(harness.HistoryEvent, object{"accounts": []string{"alice"}, "start_block": 1003}).ReadUntil(harness.HistoryEvent, c.From(1003))
		// If the first still ran, each of these would come twice.
		c.Pay(3)
		socket.ReadUntil(harness.HistoryEvent, c.From(1003))
		s.AwaitMetric(1, "pgfeed_subscribers")
	})

	rule(t, "it gets each error", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(20)
		s, clients, bob := c.ServeInProcess(harness.Options{}), harness.NewBridge(t), []string{"bob"}
		sockets := map[*harness.LegacyClient]string{}
		for _, tc := range []struct {
			event, want string
			args        []any
		}{
			{harness.HistoryEvent, "Invalid arguments", nil},
			{harness.HistoryEvent, "Invalid arguments", []any{"bob"}},
			{harness.HistoryEvent, "Invalid accounts", []any{object{}}},
			{harness.HistoryEvent, "Invalid accounts", []any{object{"accounts": []string{}}}},
			{harness.HistoryEvent, "Invalid accounts", []any{object{"accounts": []int{1}}}},
			{harness.HistoryEvent, "Invalid start_block", []any{object{"accounts": bob, "start_block": "soon"}}},
			{harness.HistoryEvent, "Invalid start_block", []any{object{"accounts": bob, "start_block": -1}}},
			{harness.HistoryEvent, "Invalid irreversible", []any{object{"accounts": bob, "irreversible": "yes"}}},
			{harness.HistoryEvent, "Invalid cursor", []any{object{"accounts": bob, "cursor": "nonsense"}}},
			{"startStreaming", "Invalid arguments", []any{object{"accounts": bob, "startBlock": 1000}}},
			{"startStreaming", "history_unavailable: block 5 ", []any{object{"accounts": bob, "start_block": 5}}},
		} {
			sockets[clients.Legacy(s, true).Emit(tc.event, tc.args...)] = tc.want
		}
		for socket, want := range sockets {
			if got := gjson.ParseBytes(socket.Expect(t, "error").Value).Str; !strings.HasPrefix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if ending := socket.Expect(t, "disconnect").Value; gjson.GetBytes(ending, "reason").Str != "io server disconnect" {
				t.Errorf("after %q the socket ended with %s", want, ending)
			}
		}
	})

	// The client gives up after pingInterval + pingTimeout without a ping, and the
	// server after the stall timeout without an answer. The spell outlasts both.
	rule(t, "it survives an idle spell", func(t *testing.T, c *harness.MementoChain) {
		stallTimeout, spell := 2*time.Second, 5*time.Second
		if pgtest.Long() {
			stallTimeout, spell = 0, 90*time.Second
		}
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{API: api.Options{StallTimeout: stallTimeout}})
		socket, err := harness.NewBridge(t).Open(t.Context(), object{"client": "socketio", "base": s.Base(), "acks": true})
		must(t, err)
		socket.Expect(t, "connect")
		idle := (&harness.LegacyClient{NodeClient: socket, T: t}).Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "start_block": 1000})
		idle.ReadUntil(harness.HistoryEvent, c.From(0))

		must(t, socket.SetReadDeadline(time.Now().Add(spell)))
		if seen, err := socket.Next(); err == nil {
			t.Fatalf("while idle the client saw %s %s", seen.Event, seen.Value)
		}
		must(t, socket.SetReadDeadline(time.Now().Add(pgtest.Patience)))
		c.Pay(1)
		idle.ReadUntil(harness.HistoryEvent, c.From(0))
	})
}
