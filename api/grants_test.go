package api_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// tokenDialers take the token each as its protocol does: in the URL, in a header, or in the handshake.
var tokenDialers = map[string]harness.Dialer{
	"websocket": harness.DialWebSocket, "server-sent events": harness.DialEvents, "go client": harness.DialClient,
	"graphql-transport-ws": harness.DialGraphQL("graphql-transport-ws", "subscribe"), "graphql-ws": harness.DialGraphQL("graphql-ws", "start"),
	"pages": func(ctx context.Context, base string, request url.Values) harness.Stream {
		request, token := maps.Clone(request), request.Get("access_token")
		request.Del("access_token")
		// The route's own path becomes a harmless part of the fragment.
		return harness.DialPages(ctx, base+"/events?access_token="+token+"#", request)
	},
}

var signingSecrets = []string{"an earlier secret that is just as long", harness.SigningSecret}

// tokenFor signs one grant, which is written as a query string.
func tokenFor(t *testing.T, grant string) string {
	filters := object{}
	for name, values := range harness.ParseQuery(t, grant) {
		filters[name] = strings.Split(values[0], ",")
	}
	return harness.SignToken(t, time.Now().Add(time.Hour), filters)
}

func TestEveryWayInGivesOnlyTheGrant(t *testing.T) {
	t.Parallel()
	db := harness.NewTenants(t)
	db.Do("INSERT INTO orders (id, tenant, note) SELECT n, CASE n % 3 WHEN 0 THEN 7 ELSE 8 END, CASE n % 3 WHEN 0 THEN 'mine' ELSE 'theirs' END FROM generate_series(1, 30) n")
	s := harness.ServeInProcess(t, "table", db, harness.Options{
		API: api.Options{JWTSecrets: signingSecrets, Tokens: []string{"master"}, Compress: true}, Queues: true, HistoryRows: 2,
	})
	token := "access_token=" + tokenFor(t, "tables=orders&where.tenant=7&allow=history,old")
	hidesOthers := func(_ *ledger.Ledger, m ledger.Message) error {
		text, _, isSealed := strings.Cut(m.Cursor, ".")
		if !isSealed {
			return fmt.Errorf("the cursor of a %s has no seal", m.Type)
		}
		cursor, _ := base64.RawURLEncoding.DecodeString(text)
		seen := fmt.Sprintf("%s %s %s %s %s", m.Data, m.Old, m.Table, m.Reason, cursor)
		return harness.ErrorUnless(!strings.Contains(seen, "theirs") && !strings.Contains(seen, "payroll"), "it was shown %q", seen)
	}
	// A cursor from a stream of everything holds with any filter, and so serves as a forged one.
	foreign := harness.Follow(s, harness.DialWebSocket, "access_token=master&from=oldest&end_at=0").AwaitSubscribed().Held().Cursor

	var followers []*harness.Follower
	for name, dial := range tokenDialers {
		for _, start := range []string{"from=snapshot", "cursor=" + foreign} {
			f := &harness.Follower{T: t, Name: name, Dial: dial, Bases: []string{s.Base()}, Request: harness.ParseQuery(t, token+"&include=old,resets,schema&"+start), Check: hidesOthers}
			followers = append(followers, f.Start(0).AwaitLive())
		}
		for _, more := range []string{"tables=payroll", "where.tenant=7,8"} {
			if refusal := harness.Follow(s, dial, token+"&"+more).AwaitRefusal("forbidden"); strings.Contains(refusal.Message, "payroll") {
				t.Errorf("%s was told: %s", name, refusal.Message)
			}
		}
	}
	db.Do("INSERT INTO payroll VALUES (1, 7); ALTER TABLE payroll ADD x int; TRUNCATE payroll")
	db.Do("UPDATE orders SET tenant = 15 - tenant, note = CASE tenant WHEN 8 THEN 'mine' ELSE 'theirs' END WHERE id < 10")
	rows := db.RowsWhere("tenant = 7", "public.orders", "id")
	for _, f := range followers {
		f.Await(func() error { return cmp.Or(f.Failure, f.Ledger.Rows.Differs(rows)) })
	}

	socket := s.Socket("/stream?" + token)
	socket.WriteText(`{"type":"subscribe"}`)
	socket.Expect("subscribed")
	socket.WriteText(`{"type":"subscribe","where.tenant":[8]}`)
	if code := socket.Expect("error").Code; code != "forbidden" {
		t.Errorf("a second subscription got %s", code)
	}
	everything, nothing := "access_token="+harness.SignToken(t, time.Now().Add(time.Hour), object{}), "access_token="+harness.SignToken(t, time.Now().Add(time.Hour))
	for path, want := range map[string]int{
		"/wax/status?" + token: 200, "/wax/events?tables=payroll&" + everything: 200, "/wax/_queue?" + everything: 401,
		"/wax/status?" + nothing: 403, "/wax/events?" + nothing: 403, "/wax/events": 401,
	} {
		if status, body := s.Get(path); status != want {
			t.Errorf("%.30s got %d %s, want %d", path, status, body, want)
		}
	}
}

func TestFirstGrantThatContainsASubscriptionAllowsIt(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	must(t, c.Commit(t.Context(), sim.Block{sim.Transfer("alice", "bob", "1 WAX", "a,b"), sim.Transfer("carol", "dave", "1 WAX", "a"), sim.Transfer("carol", "dave", "1 WAX", "a,b")}))
	s, all := c.ServeInProcess(harness.Options{API: api.Options{JWTSecrets: signingSecrets}}), c.From(0)
	token := "from=oldest&access_token=" + harness.SignToken(t, time.Now().Add(time.Hour),
		object{"tables": []string{"orders"}}, object{"accounts": []string{"alice"}}, object{"accounts": []string{"carol"}, "where.memo": []string{"a,b"}})
	for _, dial := range []harness.Dialer{harness.DialWebSocket, harness.DialSocketIO} {
		harness.Follow(s, dial, token).AwaitEntries(all[:1])
		harness.Follow(s, dial, token+"&accounts=carol").AwaitEntries(all[2:])
		harness.Follow(s, dial, token+"&accounts=alice&accounts=carol").AwaitRefusal("forbidden")
	}
}

func TestExpiryEndsAStreamWhichResumesWithANewToken(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	s := c.ServeInProcess(harness.Options{API: api.Options{JWTSecrets: signingSecrets}})
	grant := object{"accounts": []string{"alice"}}
	var minted atomic.Int64
	renewing := harness.Follow(s, func(ctx context.Context, base string, request url.Values) harness.Stream {
		return harness.DialClientWith(ctx, base, client.Options{Request: request, TokenFunc: func(context.Context) (string, error) {
			if minted.Add(1) == 2 {
				return "", errors.New("the application's backend is away")
			}
			return harness.SignToken(t, time.Now().Add(2*time.Second), grant), nil
		}})
	}, "from=oldest").AwaitSubscribed()

	dialers := maps.Clone(tokenDialers)
	dialers["socket.io"] = harness.DialSocketIO
	token := harness.SignToken(t, time.Now().Add(3*time.Second), grant)
	var endings errgroup.Group
	for name, dial := range dialers {
		endings.Go(func() error {
			for message, err := range dial(pgtest.Context(t), s.Base(), url.Values{"access_token": {token}}) {
				if message.Code == "token_expired" || websocket.CloseStatus(err) == 4403 && strings.Contains(err.Error(), "token_expired") {
					return nil
				}
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
			return fmt.Errorf("%s ended without a word", name)
		})
	}
	must(t, endings.Wait())
	if status, body := s.Get("/wax/stream?access_token=" + token); status != 401 || !strings.Contains(body, `"code":"token_expired"`) || !strings.Contains(body, `"retry":true`) {
		t.Errorf("an expired token got %d %s", status, body)
	}

	eventually(t, "the client has had further tokens", func() bool {
		c.Pay(1)
		return minted.Load() > 3
	})
	renewing.AwaitEntries(c.From(0))
	if renewing.Connects.Load() != 1 {
		t.Error("the client did not outlast its tokens")
	}
}

func TestEveryWayInResumesUnderItsGrantAlone(t *testing.T) {
	t.Parallel()
	db := harness.NewTenants(t)
	// A long row is compressed, for a client that asks for that.
	db.Do("INSERT INTO orders (id, tenant, note) VALUES (1, 7, repeat('long', 500))")
	s := harness.ServeInProcess(t, "table", db, harness.Options{API: api.Options{JWTSecrets: signingSecrets, Compress: true}})
	tokenOf := func(tenant string) string {
		return "access_token=" + tokenFor(t, "tables=orders&where.tenant="+tenant)
	}
	dialers := maps.Clone(tokenDialers)
	dialers["compressed websocket"] = func(ctx context.Context, base string, request url.Values) harness.Stream {
		return func(yield func(ledger.Message, error) bool) {
			conn, _, err := websocket.Dial(ctx, "ws://"+base+"/stream?"+request.Encode(), &websocket.DialOptions{CompressionMode: websocket.CompressionNoContextTakeover})
			if err != nil {
				yield(ledger.Message{}, err)
				return
			}
			defer conn.CloseNow()
			for more := true; more; {
				var message ledger.Message
				_, text, err := conn.Read(ctx)
				if err == nil {
					message, err = ledger.Parse(text)
				}
				more = yield(message, err) && err == nil
			}
		}
	}
	for name, dial := range dialers {
		t.Logf("by %s", name)
		var cursor string
		for message, err := range dial(pgtest.Context(t), s.Base(), harness.ParseQuery(t, tokenOf("7")+"&from=snapshot")) {
			if must(t, err); message.Type == "change" {
				cursor = "&cursor=" + message.Cursor
				break
			}
		}
		harness.Follow(s, dial, tokenOf("7")+cursor).AwaitLive().Stop()
		harness.Follow(s, dial, tokenOf("8")+cursor).AwaitRefusal("generation_changed")
		harness.Follow(s, dial, tokenOf("7")+"&from=oldest").AwaitRefusal("forbidden")
	}

	loop, err := harness.NewClientBridge(t).Begin(pgtest.Context(t), "mirror", s.Base(), object{"token": tokenFor(t, "tables=orders&ops=snapshot,insert")})
	if err == nil {
		err = loop.Advance(new(harness.MirrorState))
	}
	if !strings.Contains(fmt.Sprint(err), "ops: it asks for more") {
		t.Errorf("a mirror whose grant lacks updates and deletes got %v", err)
	}
}
