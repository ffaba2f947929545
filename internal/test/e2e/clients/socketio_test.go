package clients_test

import (
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestStockClientReconnectsAfterAShutdown(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(3)
	s := c.Serve()
	socket := harness.NewBridge(t).Legacy(s, true).Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "start_block": 1000})
	socket.ReadUntil(harness.HistoryEvent, c.From(0))
	s.Restart(syscall.SIGTERM)
	c.Pay(2)
	if ending := socket.Expect(t, "disconnect").Value; !gjson.GetBytes(ending, "reconnects").Bool() {
		t.Fatalf("the client will not come back after %s", ending)
	}
	for seen := (harness.ClientEvent{}); seen.Event != "connect"; {
		var err error
		seen, err = socket.Next()
		must(t, err)
	}
	socket.Emit(harness.HistoryEvent, object{"accounts": []string{"bob"}, "start_block": 1000, "cursor": socket.Ledger.Cursor}).ReadUntil(harness.HistoryEvent, c.From(0))
}
