package e2e

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

const signingSecret = "a secret, of well over thirty-two bytes"

var withSigning = []string{"--jwt-secret", "an earlier secret that is just as long", "--jwt-secret", signingSecret}

func mint(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(mustRun(t, append([]string{"token", "--jwt-secret", signingSecret}, args...)...))
}

// signed makes a token as an application would, which lasts until the given time.
func signed(t *testing.T, until time.Time, grants ...object) string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": until.Unix(), "pgfeed": grants}).SignedString([]byte(signingSecret))
	must(t, err)
	return token
}

// ownWaysIn take the token each as its protocol does: in the URL, in a header, or in the handshake.
var ownWaysIn = map[string]dialer{
	"websocket": dialWebSocket, "server-sent events": dialEvents, "go client": dialClient,
	"graphql-transport-ws": dialGraphQL("graphql-transport-ws", "subscribe"), "graphql-ws": dialGraphQL("graphql-ws", "start"),
	"pages": func(ctx context.Context, base string, request url.Values) stream {
		request, token := maps.Clone(request), request.Get("access_token")
		request.Del("access_token")
		// The route's own path becomes a harmless part of the fragment.
		return dialPages(ctx, base+"/events?access_token="+token+"#", request)
	},
}

func TestEveryWayInGivesOnlyTheGrant(t *testing.T) {
	t.Parallel()
	db := newTenants(t)
	db.Do("INSERT INTO orders (id, tenant, note) SELECT n, CASE n % 3 WHEN 0 THEN 7 ELSE 8 END, CASE n % 3 WHEN 0 THEN 'mine' ELSE 'theirs' END FROM generate_series(1, 30) n")
	s := serve(t, "table", db.URL, slices.Concat(withSigning, withQueues, []string{"--token", "master", "--history-rows", "2", "--compress"})...)
	token := "access_token=" + mint(t, "tables=orders&where.tenant=7&allow=history,old")
	hidesOthers := func(_ *ledger.Ledger, m ledger.Message) error {
		text, _, isSealed := strings.Cut(m.Cursor, ".")
		if !isSealed {
			return fmt.Errorf("the cursor of a %s has no seal", m.Type)
		}
		cursor, _ := base64.RawURLEncoding.DecodeString(text)
		seen := fmt.Sprintf("%s %s %s %s %s", m.Data, m.Old, m.Table, m.Reason, cursor)
		return unless(!strings.Contains(seen, "theirs") && !strings.Contains(seen, "payroll"), "it was shown %q", seen)
	}
	// A cursor from a stream of everything holds with any filter, and so serves as a forged one.
	foreign := follow(s, dialWebSocket, "access_token=master&from=oldest&end_at=0").subscribed().held().Cursor

	var followers []*follower
	for name, dial := range ownWaysIn {
		for _, start := range []string{"from=snapshot", "cursor=" + foreign} {
			f := &follower{t: t, name: name, dial: dial, bases: []string{s.base()}, request: query(t, token+"&include=old,resets,schema&"+start), check: hidesOthers}
			followers = append(followers, f.start(0).awaitLive())
		}
		for _, more := range []string{"tables=payroll", "where.tenant=7,8"} {
			if refusal := follow(s, dial, token+"&"+more).refused("forbidden"); strings.Contains(refusal.Message, "payroll") {
				t.Errorf("%s was told: %s", name, refusal.Message)
			}
		}
	}
	db.Do("INSERT INTO payroll VALUES (1, 7); ALTER TABLE payroll ADD x int; TRUNCATE payroll")
	db.Do("UPDATE orders SET tenant = 15 - tenant, note = CASE tenant WHEN 8 THEN 'mine' ELSE 'theirs' END WHERE id < 10")
	rows := db.RowsWhere("tenant = 7", "public.orders", "id")
	for _, f := range followers {
		f.await(func() error { return cmp.Or(f.failure, f.ledger.Rows.Differs(rows)) })
	}

	socket := s.socket("/stream?" + token)
	socket.write(`{"type":"subscribe"}`)
	socket.expect("subscribed")
	socket.write(`{"type":"subscribe","where.tenant":[8]}`)
	if code := socket.expect("error").Code; code != "forbidden" {
		t.Errorf("a second subscription got %s", code)
	}
	everything, nothing := "access_token="+signed(t, time.Now().Add(time.Hour), object{}), "access_token="+signed(t, time.Now().Add(time.Hour))
	for path, want := range map[string]int{
		"/wax/status?" + token: 200, "/wax/events?tables=payroll&" + everything: 200, "/wax/_queue?" + everything: 401,
		"/wax/status?" + nothing: 403, "/wax/events?" + nothing: 403, "/wax/events": 401,
	} {
		if status, body := s.get(path); status != want {
			t.Errorf("%.30s got %d %s, want %d", path, status, body, want)
		}
	}
}

func TestFirstGrantThatContainsASubscriptionAllowsIt(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	must(t, c.Commit(t.Context(), sim.Block{sim.Transfer("alice", "bob", "1 WAX", "a,b"), sim.Transfer("carol", "dave", "1 WAX", "a"), sim.Transfer("carol", "dave", "1 WAX", "a,b")}))
	s, all := c.serve(withSigning...), c.from(0)
	token := "from=oldest&access_token=" + signed(t, time.Now().Add(time.Hour),
		object{"tables": []string{"orders"}}, object{"accounts": []string{"alice"}}, object{"accounts": []string{"carol"}, "where.memo": []string{"a,b"}})
	for _, dial := range []dialer{dialWebSocket, dialSocketIO} {
		follow(s, dial, token).holds(all[:1])
		follow(s, dial, token+"&accounts=carol").holds(all[2:])
		follow(s, dial, token+"&accounts=alice&accounts=carol").refused("forbidden")
	}
}

func TestExpiryEndsAStreamWhichResumesWithANewToken(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.pay(1)
	s := c.serve(withSigning...)
	grant := object{"accounts": []string{"alice"}}
	var minted atomic.Int64
	renewing := follow(s, func(ctx context.Context, base string, request url.Values) stream {
		return dialClientWith(ctx, base, client.Options{Request: request, TokenFunc: func(context.Context) (string, error) {
			if minted.Add(1) == 2 {
				return "", errors.New("the application's backend is away")
			}
			return signed(t, time.Now().Add(2*time.Second), grant), nil
		}})
	}, "from=oldest").subscribed()

	ways := maps.Clone(ownWaysIn)
	ways["socket.io"] = dialSocketIO
	token := signed(t, time.Now().Add(3*time.Second), grant)
	var endings errgroup.Group
	for name, dial := range ways {
		endings.Go(func() error {
			for message, err := range dial(pgtest.Context(t), s.base(), url.Values{"access_token": {token}}) {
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
	if status, body := s.get("/wax/stream?access_token=" + token); status != 401 || !strings.Contains(body, `"code":"token_expired"`) || !strings.Contains(body, `"retry":true`) {
		t.Errorf("an expired token got %d %s", status, body)
	}
	mustFail(t, string(reader.CodeTokenExpired), "tail", s.base(), "--token", token)

	eventually(t, "the client has had further tokens", func() bool {
		c.pay(1)
		return minted.Load() > 3
	})
	renewing.holds(c.from(0))
	if renewing.connects.Load() != 1 {
		t.Error("the client did not outlast its tokens")
	}
}

func TestCapsGoByTheSubject(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	c.pay(1)
	s := c.serve(append(withSigning, "--max-subscribers-per-address", "1")...)
	tokenOf := func(subject string) string { return "access_token=" + mint(t, "accounts=alice", "--subject", subject) }
	follow(s, dialWebSocket, tokenOf("ann")+"&from=now").subscribed()
	follow(s, dialSocketIO, tokenOf("bob")).subscribed()
	follow(s, dialGraphQL("graphql-ws", "start"), tokenOf("127.0.0.1")).subscribed()
	for subject, want := range map[string]int{"ann": 429, "bob": 429, "127.0.0.1": 429, "carol": 200} {
		if status, body := s.get("/wax/events?" + tokenOf(subject)); status != want {
			t.Errorf("%s got %d %s", subject, status, body)
		}
	}
}

func TestTokenCommandRefusesWhatIsNoGrant(t *testing.T) {
	t.Parallel()
	mustFail(t, "from is not a filter", "token", "--jwt-secret", signingSecret, "ws://host/wax/stream?tables=orders&from=oldest")
	mustFail(t, "where.tenant: the list is empty", "token", "--jwt-secret", signingSecret, "tables=orders&where.tenant=")
	mustFail(t, "write allow=old,context", "token", "--jwt-secret", signingSecret, "tables=orders&include=old")
	mustFail(t, "--jwt-secret", "token", "tables=orders")
	mustFail(t, "needs at least 32", "token", "--jwt-secret", "short", "tables=orders")
}

func TestEveryWayInResumesUnderItsGrantAlone(t *testing.T) {
	t.Parallel()
	db := newTenants(t)
	// A long row is compressed, for a client that asks for that.
	db.Do("INSERT INTO orders (id, tenant, note) VALUES (1, 7, repeat('long', 500))")
	s := serve(t, "table", db.URL, append(withSigning, "--compress")...)
	tokenOf := func(tenant string) string { return "access_token=" + mint(t, "tables=orders&where.tenant="+tenant) }
	ways := maps.Clone(ownWaysIn)
	ways["compressed websocket"] = func(ctx context.Context, base string, request url.Values) stream {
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
	for name, dial := range ways {
		t.Logf("by %s", name)
		var cursor string
		for message, err := range dial(pgtest.Context(t), s.base(), query(t, tokenOf("7")+"&from=snapshot")) {
			if must(t, err); message.Type == "change" {
				cursor = "&cursor=" + message.Cursor
				break
			}
		}
		follow(s, dial, tokenOf("7")+cursor).awaitLive().stop()
		follow(s, dial, tokenOf("8")+cursor).refused("generation_changed")
		follow(s, dial, tokenOf("7")+"&from=oldest").refused("forbidden")
	}

	loop, err := newClientBridge(t).begin(pgtest.Context(t), "mirror", s.base(), object{"token": mint(t, "tables=orders&ops=snapshot,insert")})
	if err == nil {
		err = loop.advance(new(books))
	}
	if !strings.Contains(fmt.Sprint(err), "ops: it asks for more") {
		t.Errorf("a mirror whose grant lacks updates and deletes got %v", err)
	}
}

func TestServerRefusesWhatIsNoSecret(t *testing.T) {
	t.Parallel()
	j, file := newJobs(t), filepath.Join(t.TempDir(), "secret")
	const comment = "# The key with which the shop's backend signs its tokens"
	for _, test := range []struct{ flag, text, mentions string }{
		{"--jwt-secret", "-----BEGIN PUBLIC KEY-----\nhush\n-----END PUBLIC KEY-----\n", "PEM"},
		{"--jwt-secret", strings.Repeat("hush", 16) + "\nhushhushhushhushhushhu==\n", "line 2 looks like the rest"},
		{"--jwt-secret", "hush", "it has 4 bytes"},
		{"--token", comment, "only comments"},
	} {
		must(t, os.WriteFile(file, []byte(test.text), 0o600))
		output := mustFail(t, test.mentions, "serve", "--source", "table", "--database-url", j.db.URL, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", test.flag, "@"+file)
		if strings.Contains(output, "hush") {
			t.Errorf("a secret is shown: %s", output)
		}
	}

	must(t, os.WriteFile(file, []byte(comment+"\r\n\""+signingSecret+"\" \r\n"), 0o600))
	s := serve(t, "table", j.db.URL, "--jwt-secret", "@"+file, "--token", "Zq7H1,x", "--queue-token", "'Wd4K9,y' ")
	forged, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix(), "pgfeed": []object{{}}}).SignedString([]byte(comment))
	must(t, err)
	for path, want := range map[string]int{
		"status?access_token=" + mint(t, "tables=jobs"): 200, "status?access_token=" + forged: 401,
		"status?access_token=Zq7H1,x": 200, "status?access_token=x": 401, "_queue?access_token=Wd4K9,y": 200, "_queue?access_token=y": 401,
	} {
		if status, body := s.get("/wax/" + path); status != want {
			t.Errorf("%.40s got %d %s, want %d", path, status, body, want)
		}
	}
}
