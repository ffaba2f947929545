package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func serveNotes(t *testing.T, options harness.Options) (*pgtest.Database, *harness.Server) {
	db := pgtest.New(t)
	db.Do("CREATE TABLE notes (id int PRIMARY KEY, body text)")
	harness.Track(t, db, "notes")
	return db, harness.ServeInProcess(t, "table", db, options)
}

func TestSubscriptionsOfOneSocketEndAlone(t *testing.T) {
	t.Parallel()
	db, s := serveNotes(t, harness.Options{Hub: fanout.Options{MaxSubscribers: 3}})
	socket := s.Shared("")
	socket.Subscribe("kept", nil)
	socket.Subscribe("replaced", nil)
	socket.Subscribe("replaced", object{"where": "id > 1"})
	socket.Subscribe("ending", object{"end_at": 1})
	if answer := socket.Ask("one more", nil); answer.Get("code").Str != "too_many_subscribers" {
		t.Errorf("one too many gets %s", answer.Raw)
	}
	db.Do("INSERT INTO notes VALUES (1)")
	if first, last := socket.Next("ending"), socket.Next("ending"); first.Get("op").Str != "insert" || last.Get("type").Str != "end" {
		t.Errorf("a stream with an end gets %s and %s", first.Raw, last.Raw)
	}
	db.Do("INSERT INTO notes VALUES (2)")
	socket.Want("replaced", "insert {id:2,body:null}")

	socket.Send(object{"type": "unsubscribe", "subscription": "replaced"})
	if answer := socket.Next("replaced").Raw; answer != `{"type":"unsubscribed","subscription":"replaced"}` {
		t.Errorf("unsubscribe gets %s", answer)
	}
	for _, request := range []object{{"tables": "nothing"}, {"from": object{}}, {"type": "subscribed"}} {
		if answer := socket.Ask("wrong", request); answer.Get("code").Str != "bad_request" {
			t.Errorf("%v gets %s", request, answer.Raw)
		}
	}
	socket.Send(object{"type": "sync", "subscription": "replaced", "id": "x"})
	if answer := socket.Next("replaced"); answer.Get("code").Str != "not_found" || answer.Get("id").Str != "x" {
		t.Errorf("a sync of nothing gets %s", answer.Raw)
	}
	socket.Want("kept", "insert {id:1,body:null}", "insert {id:2,body:null}")
}

func TestSocketTakesSoManySubscriptionsAtOnce(t *testing.T) {
	t.Parallel()
	_, s := serveNotes(t, harness.Options{})
	socket := s.Shared("")
	for i := range 257 {
		socket.Send(object{"type": "subscribe", "subscription": i})
	}
	if last, refused := socket.Next("255"), socket.Next("256"); last.Get("subscription").Raw != "255" || !strings.Contains(refused.Raw, "at most 256") {
		t.Errorf("the last two get %s and %s", last.Raw, refused.Raw)
	}
}

func TestTokenMustBeASocketsFirstMessage(t *testing.T) {
	t.Parallel()
	_, s := serveNotes(t, harness.Options{API: api.Options{Tokens: []string{"secret"}}})
	s.Shared("secret").Subscribe("a", nil)
	for _, first := range []string{`{"type":"subscribe"}`, `{"type":"subscribe","subscription":"a"}`, `{"type":"sync"}`, `{"type":"token"}`, `{"type":"token","token":"other"}`, "?"} {
		socket := s.Socket("/stream")
		if socket.WriteText(first); socket.Expect("error").Code != "unauthorized" {
			t.Errorf("%s is not refused for its token", first)
		}
		socket.AwaitClose()
	}
}

func TestSyncFollowsEveryEarlierCommit(t *testing.T) {
	t.Parallel()
	db, s := serveNotes(t, harness.Options{})
	socket := s.Shared("")
	socket.Subscribe("odd", object{"where": "body = 'odd'", "columns": "id", "include": "commits"})
	for id := 1; id < 100; id += 2 {
		db.Do("INSERT INTO notes VALUES ($1, 'odd')", id)
		socket.Want("odd", fmt.Sprintf("insert {id:%d}", id), "commit")
		db.Do("INSERT INTO notes VALUES ($1, 'even')", id+1)
		socket.Want("odd")
	}

	// A sync may come before its subscription has begun, and on a socket without names.
	plain := s.Socket("/stream?from=snapshot&where.id=1")
	plain.WriteText(`{"type":"sync","id":7}`)
	plain.Expect("subscribed")
	plain.Expect("change")
	plain.Expect("synced")
}

func TestSyncOnAChain(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	socket := c.ServeInProcess(harness.Options{}).Shared("")
	socket.Subscribe("a", object{"from": "oldest"})
	for got := 0; len(c.From(0)) < 20; c.Pay(1) {
		if got += len(socket.Sync("a")); got != len(c.From(0)) {
			t.Fatalf("%d of %d traces came before the answer", got, len(c.From(0)))
		}
	}
}

func TestReplayHoldsUpNoOtherSubscription(t *testing.T) {
	t.Parallel()
	db, s := serveNotes(t, harness.Options{})
	const rows = 10_000
	db.Do("INSERT INTO notes SELECT n, repeat('x', 5000) FROM generate_series(1, $1) n", rows)
	socket := s.Shared("")
	socket.Subscribe("live", object{"where": "id = 0"})
	socket.Want("live")
	socket.Subscribe("replay", object{"from": "snapshot"})
	db.Do("INSERT INTO notes VALUES (0)")
	// The test reads on only once the hub has the change.
	other := s.Shared("")
	other.Subscribe("a", nil)
	other.Want("a")
	for replayed := 0; gjson.Get(socket.ReadText(), `[subscription,op]`).Raw != `["live","insert"]`; replayed++ {
		if replayed > rows/2 {
			t.Fatal("the live change waits for the replay")
		}
	}
}
