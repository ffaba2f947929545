package graphql_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/graphql"
	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var must = pgtest.Must

type object = map[string]any

const (
	modern = "graphql-transport-ws"
	legacy = "graphql-ws"

	// quiet yields Subscribed, Progress, and then nothing.
	quiet = `subscription { stream(senders: "0xdead") { __typename } }`
)

// rig is a handler on a real hub, over an IOTA chain with one checkpoint.
type rig struct {
	*iotasim.Writer
	t       *testing.T
	hub     *fanout.Hub
	url     string
	stopHub func()
}

type settings struct {
	stallTimeout time.Duration
	tokens       access.Tokens
}

func newRig(t *testing.T, given settings, options fanout.Options) *rig {
	return newRigOn(t, given, options, func(source reader.Source) reader.Source { return source })
}

func newRigOn(t *testing.T, given settings, options fanout.Options, wrap func(reader.Source) reader.Source) *rig {
	r, db := &rig{t: t}, pgtest.New(t)
	var err error
	r.Writer, err = iotasim.New(t.Context(), db.Pool, iotasim.Of2026)
	must(t, err)
	r.commit(iotasim.Stake(iotasim.Users[0]))
	options.PollInterval, options.Heartbeat, options.Logger = 5*time.Millisecond, time.Hour, pgtest.Logger(t)
	r.hub = fanout.New(db.Pool, wrap(iotaindexer.New(db.Pool, iotaindexer.Options{})), options)
	r.stopHub = pgtest.Run(t, r.hub.Run)

	handler := graphql.Handler{Engine: session.NewEngine((*hub.Hub)(r.hub), cmp.Or(given.stallTimeout, time.Minute)), Tokens: given.tokens}
	t.Cleanup(func() { handler.Shutdown(t.Context()) })
	handler.Schema, _ = schema.Of("iota")
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *rig) commit(transactions ...iotasim.Transaction) {
	must(r.t, r.Commit(r.t.Context(), transactions))
}

// awaitFreeSlot waits until the hub is below its cap.
func (r *rig) awaitFreeSlot() {
	pgtest.Eventually(r.t, "a slot is free", func() bool {
		slot, err := (*hub.Hub)(r.hub).Reserve(r.t.Context())
		if err == nil {
			slot.Release()
		}
		return err == nil
	})
}

func (r *rig) fetch(method, suffix, body string, header http.Header) (status int, answer string) {
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+suffix, strings.NewReader(body))
	must(r.t, err)
	request.Header = header
	status, answer, err = launch.Do(request)
	must(r.t, err)
	return status, answer
}

type client struct {
	*websocket.Conn
	t   *testing.T
	ctx context.Context
}

func (r *rig) dial(subprotocol, suffix string, header http.Header) (*client, *http.Response) {
	ctx := pgtest.Context(r.t)
	conn, response, err := websocket.Dial(ctx, r.url+suffix,
		&websocket.DialOptions{HTTPClient: launch.HTTP, HTTPHeader: header, Subprotocols: strings.Fields(subprotocol)})
	if err != nil {
		return nil, response
	}
	conn.SetReadLimit(-1)
	r.t.Cleanup(func() { _ = conn.CloseNow() })
	return &client{conn, r.t, ctx}, response
}

func (r *rig) connect(subprotocol string) *client {
	c, _ := r.dial(subprotocol, "", nil)
	c.send(object{"type": "connection_init"})
	c.expect("connection_ack")
	return c
}

func (c *client) say(modernWord, legacyWord string) string {
	if c.Subprotocol() == legacy {
		return legacyWord
	}
	return modernWord
}

func (c *client) send(message any) { c.t.Helper(); must(c.t, wsjson.Write(c.ctx, c.Conn, message)) }

func (c *client) start(id any, query string) {
	c.t.Helper()
	c.send(object{"type": c.say("subscribe", "start"), "id": id, "payload": object{"query": query}})
}

func (c *client) stop(id any) { c.send(object{"type": c.say("complete", "stop"), "id": id}) }

func (c *client) expect(messageType string) gjson.Result {
	c.t.Helper()
	_, text, err := c.Read(c.ctx)
	must(c.t, err)
	if gjson.GetBytes(text, "type").Str != messageType {
		c.t.Fatalf("got %.300s, want %s", text, messageType)
	}
	return gjson.ParseBytes(text)
}

func (c *client) next() gjson.Result { c.t.Helper(); return c.expect(c.say("next", "data")) }

func (c *client) startQuiet(id any) {
	c.t.Helper()
	c.start(id, quiet)
	c.next()
	c.next()
}

func (c *client) fails(code, mentions string) (extensions gjson.Result) {
	c.t.Helper()
	failure := c.expect("error").Get(c.say("payload.0", "payload"))
	if failure.Get("extensions.code").Str != code || !strings.Contains(failure.Get("message").Str, mentions) {
		c.t.Errorf("got %s, want %s about %s", failure, code, mentions)
	}
	return failure.Get("extensions")
}

// closes skips whatever comes before the close.
func (c *client) closes(status websocket.StatusCode, mentions string) {
	c.t.Helper()
	var err error
	for err == nil {
		_, _, err = c.Read(c.ctx)
	}
	if websocket.CloseStatus(err) != status || !strings.Contains(err.Error(), mentions) {
		c.t.Errorf("got %v, want status %d about %s", err, status, mentions)
	}
}

// closesAtOnce expects no message before the close.
func (c *client) closesAtOnce(status websocket.StatusCode, mentions string) {
	c.t.Helper()
	if _, text, err := c.Read(c.ctx); websocket.CloseStatus(err) != status || !strings.Contains(err.Error(), mentions) {
		c.t.Errorf("got %.200s and %v, want status %d about %s", text, err, status, mentions)
	}
}

func onBothSubprotocols(t *testing.T, test func(t *testing.T, subprotocol string)) {
	t.Parallel()
	for _, subprotocol := range []string{modern, legacy} {
		t.Run(subprotocol, func(t *testing.T) {
			t.Parallel()
			test(t, subprotocol)
		})
	}
}
