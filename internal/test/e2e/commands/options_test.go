package commands_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestCompressionIsAnOptionOfBothSides(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(3)
	c.PayWithMemo(1, 300_000)
	for _, offered := range []bool{false, true} {
		s := c.Serve(map[bool][]string{true: {"--compress"}}[offered]...)
		harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitEntries(c.From(0))

		ctx, options := pgtest.Context(t), &websocket.DialOptions{HTTPClient: launch.HTTP, CompressionMode: websocket.CompressionContextTakeover}
		conn, response, err := websocket.Dial(ctx, "ws://"+s.Base()+"/stream", options)
		must(t, err)
		defer conn.CloseNow()
		if agreed := response.Header.Get("Sec-WebSocket-Extensions"); strings.Contains(agreed, "server_no_context_takeover") != offered {
			t.Errorf("with --compress=%t, the server agreed to %q", offered, agreed)
		}
		conn.SetReadLimit(-1)
		client := &harness.Socket{Conn: conn, T: t, Ctx: ctx}
		client.WriteText(`{"type":"subscribe","from":"oldest"}` + strings.Repeat(" ", 5000))
		var held ledger.Ledger
		client.Expect("subscribed")
		for range c.Chain {
			must(t, held.Apply(client.Expect("trace")))
		}
		must(t, held.Differs(c.From(0)))
	}
}

func TestSecretsComeFromFiles(t *testing.T) {
	t.Parallel()
	c, folder := harness.NewChain(t), t.TempDir()
	file := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
		return "@" + filepath.Join(folder, name)
	}
	s := harness.Serve(t, "memento", file("url", c.DB.URL+"\n"), "--token", file("tokens", "\uFEFFold\r\n\r\nnew \r\n"), "--token", "not+for-logs")
	for token, want := range map[string]int{"old": 200, "new": 200, "not%2Bfor-logs": 200, "": 401} {
		if status, _ := s.Get("/wax/status?access_token=" + token); status != want {
			t.Errorf("%q got %d", token, status)
		}
	}
	if log := s.Output(); strings.Contains(log, "for-logs") {
		t.Errorf("a token is in the log:\n%s", log)
	}
	harness.MustFail(t, "is empty", append(s.Args, "--token", file("empty", " \n"))...)
	harness.MustFail(t, "no such file", append(s.Args, "--queue-token", "@"+filepath.Join(folder, "absent"))...)
	if version := harness.MustRun(t, "--version"); !strings.HasPrefix(version, "pgfeed ") {
		t.Errorf("the version is %q", version)
	}
}

func TestMaxSubscribersCapsTheServer(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	s := c.Serve("--max-subscribers", "1")
	s.Socket("/stream?from=now").Expect("subscribed")
	if status, body := s.Get("/wax/events"); !strings.Contains(body, "too_many_subscribers") {
		t.Errorf("a second subscriber got %d %s", status, body)
	}
}
