package graphql_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
)

func TestEachOperationTakesOnePlace(t *testing.T) {
	onBothSubprotocols(t, func(t *testing.T, subprotocol string) {
		r := newRig(t, settings{}, fanout.Options{MaxSubscribers: 2})
		c := r.connect(subprotocol)
		c.startQuiet("a")
		c.startQuiet(2)
		c.start("c", quiet)
		if _, response := r.dial(subprotocol, "", nil); response.StatusCode != http.StatusServiceUnavailable || response.Header.Get("Retry-After") == "" {
			t.Errorf("a full server answered %+v", response)
		}

		// The operation that found the server full gets the next place.
		c.stop(2)
		for range 2 {
			if got := c.next(); got.Get("id").Str != "c" {
				t.Errorf("got %s", got)
			}
		}

		// The id and the place are both free at once.
		c.stop("a")
		c.startQuiet("a")
		must(t, c.CloseNow())
		r.awaitFreeSlot()
	})
}

func TestIdleConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{stallTimeout: 2 * time.Second}, fanout.Options{MaxSubscribers: 3})
	finished := r.connect(modern)
	finished.startQuiet("1")
	finished.stop("1")
	finished.start("2", "{ source }")
	finished.next()
	finished.expect("complete")
	unsubscribed := r.connect(legacy)
	silent, _ := r.dial(modern, "", nil)
	if _, response := r.dial(modern, "", nil); response.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("a fourth connection got %d", response.StatusCode)
	}
	// A client that read only after the close would fail on answering the pings before it.
	var reading sync.WaitGroup
	reading.Go(func() { finished.closes(websocket.StatusNormalClosure, "--stall-timeout") })
	reading.Go(func() { unsubscribed.closes(websocket.StatusNormalClosure, "--stall-timeout") })
	silent.closes(4408, "connection_init")
	reading.Wait()
	r.connect(modern)
}

func TestOperationsArePacedAndCounted(t *testing.T) {
	t.Parallel()
	c, began := newRig(t, settings{}, fanout.Options{}).connect(modern), time.Now()
	for id := range 100 {
		c.startQuiet(id)
	}
	if took := time.Since(began); took < 7*time.Second {
		t.Errorf("100 subscriptions took only %v", took)
	}
	c.start(100, quiet)
	c.fails("bad_request", "100 operations")
	c.stop(0)
	c.startQuiet(100)
}

func TestAnErrorEndsOneOperation(t *testing.T) {
	onBothSubprotocols(t, func(t *testing.T, subprotocol string) {
		r := newRig(t, settings{}, fanout.Options{})
		must(t, r.EndEpoch(t.Context()))
		r.commit(iotasim.Stake(iotasim.Users[0]))
		must(t, r.Prune(t.Context(), 1))
		c := r.connect(subprotocol)
		c.startQuiet("survivor")

		c.start("1", `subscription { stream(startCheckpoint: 0) { cursor } }`)
		if got := c.fails("history_unavailable", "").Raw; got != `{"code":"history_unavailable","oldest":1,"retry":false}` {
			t.Errorf("got %s", got)
		}
		for query, mentions := range map[string]string{
			`subscription { stream(senders: []) { cursor } }`:                     "senders: the list is empty",
			`subscription { stream(startCheckpoint: -1) { cursor } }`:             "start_checkpoint",
			`subscription { events(cursor: "AQID") { __typename } }`:              "cursor",
			`subscription { events { ... on Event { yaml } } }`:                   `"yaml"`,
			`subscription { transactions(filter: {function: "x"}) {__typename} }`: "functions",
		} {
			c.start("1", query)
			c.fails("bad_request", mentions)
		}
		r.commit(iotasim.Pay(iotasim.Address("dead")))
		if got := c.next(); got.Get("id").Str != "survivor" {
			t.Errorf("got %s", got)
		}
	})
}

func TestShutdownEndsNoOperation(t *testing.T) {
	onBothSubprotocols(t, func(t *testing.T, subprotocol string) {
		r := newRig(t, settings{}, fanout.Options{})
		c := r.connect(subprotocol)
		c.startQuiet("1")
		c.startQuiet("2")
		r.stopHub()
		c.closesAtOnce(websocket.StatusGoingAway, "shutting_down")
	})
}

func TestBreachesOfTheSubprotocolClose(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{}, fanout.Options{})
	for _, test := range []struct {
		message  string
		status   websocket.StatusCode
		mentions string
	}{
		{`{"type":`, 4400, "not a message"},
		{`{"type":"start","id":"2"}`, 4400, "not a message"},
		{`{"type":"subscribe"}`, 4400, "not a message"},
		{fmt.Sprintf(`{"type":"subscribe","id":"%129s"}`, ""), 4400, "128 bytes"},
		{strings.Repeat(" ", 4<<20+1), 4400, "4 MiB"},
		{`{"type":"subscribe","id":"1"}`, 4409, "running"},
		{`{"type":"connection_init"}`, 4429, "twice"},
	} {
		c := r.connect(modern)
		c.startQuiet("1")
		c.send(object{"type": "ping"})
		c.expect("pong")
		must(t, c.Write(c.ctx, websocket.MessageText, []byte(test.message)))
		c.closes(test.status, test.mentions)
	}
	c, _ := r.dial("", "", nil)
	c.closes(4406, modern)

	c = r.connect(legacy)
	c.startQuiet("replaced")
	c.startQuiet("replaced")
	c.send(object{"type": "connection_terminate"})
	c.closes(websocket.StatusNormalClosure, "")
}

func TestOnlyAClientThatTakesNothingIsDropped(t *testing.T) {
	t.Parallel()
	const stallTimeout, transactions = time.Second, 120
	r := newRig(t, settings{stallTimeout: stallTimeout}, fanout.Options{MaxSubscribers: 2})
	large := iotasim.Pay(iotasim.Users[1])
	large.BCS = bytes.Repeat([]byte("large"), 20_000)
	for range transactions / 2 {
		r.commit(large, large)
	}
	stalled, slow := r.connect(modern), r.connect(modern)
	for _, c := range []*client{stalled, slow} {
		c.start("1", `subscription { stream(startCheckpoint: 1) { ... on TransactionBlock { txSeq bcs } } }`)
		c.next()
	}
	for seq := range int64(transactions) {
		time.Sleep(3 * stallTimeout / transactions)
		if got := slow.next().Get("payload.data.stream.txSeq").Int(); got != seq+1 {
			t.Fatalf("got transaction %d, want %d", got, seq+1)
		}
	}
	r.awaitFreeSlot()
	stalled.closes(-1, "")
}
