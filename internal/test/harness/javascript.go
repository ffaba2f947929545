package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var ClientFolder = filepath.Join(pgtest.Root(), "api", "client", "js")

// nodeWithClient runs in the client's folder, where a script can import "pgfeed" and "ws".
func nodeWithClient(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	command := NodeCommand(t, args...)
	command.Dir = ClientFolder
	return command
}

// ClientBridge runs the loops of the JavaScript client, as api/client/js/test/bridge.js describes.
type ClientBridge struct{ Bridge }

func NewClientBridge(t *testing.T) ClientBridge {
	return ClientBridge{clientBridge.get(t, nodeWithClient(t, "test/bridge.js"))}
}

func javaScriptClient(t *testing.T) Dialer { return NewClientBridge(t).Dialer(nil) }

// SharedSocketClient puts all the streams of one server on one WebSocket.
func SharedSocketClient(t *testing.T) Dialer {
	return NewClientBridge(t).Dialer(object{"transport": "websocket"})
}

// MessagesAhead is how many messages a dialer asks for at once. With a round trip for each, it could not keep up with a soak's writer.
const MessagesAhead = 64

func (b ClientBridge) Dialer(options object) Dialer {
	return func(ctx context.Context, base string, request url.Values) Stream {
		return streamOf(func(emit func([]byte) error) error {
			connection, hangUp := context.WithCancel(ctx)
			defer hangUp()
			loop, err := b.Begin(connection, "stream", base+"?"+request.Encode(), options)
			for taken := 0; err == nil; taken++ {
				if taken%MessagesAhead == 0 {
					if _, err := loop.Write(bytes.Repeat([]byte("\"next\"\n"), MessagesAhead)); err != nil {
						return err
					}
				}
				var seen ClientEvent
				if seen, err = loop.Next(); err != nil || seen.Event == "done" {
					break
				}
				if seen.Event == "error" {
					return emit(seen.Value)
				}
				var text string
				if err = json.Unmarshal(seen.Value, &text); err == nil {
					err = emit([]byte(text))
				}
			}
			return err
		})
	}
}

// ClientLoop is one call of stream, mirror or watch.
type ClientLoop struct{ *NodeClient }

func (b ClientBridge) Begin(ctx context.Context, loop, address string, options object) (ClientLoop, error) {
	client, err := b.Open(ctx, object{"loop": loop, "url": address, "options": options})
	return ClientLoop{client}, err
}

func (b ClientBridge) MustWatch(t *testing.T, address string, options object) ClientLoop {
	t.Helper()
	begun, err := b.Begin(pgtest.Context(t), "watch", address, options)
	must(t, err)
	return begun
}

func (l ClientLoop) Call(method string) (ClientEvent, error) {
	if err := l.Send(method); err != nil {
		return ClientEvent{}, err
	}
	return l.Next()
}

// Advance decodes what the loop yields next.
func (l ClientLoop) Advance(into any) error {
	seen, err := l.Call("next")
	if err != nil {
		return err
	}
	if seen.Event != "value" {
		return fmt.Errorf("the loop ended with %s %s", seen.Event, seen.Value)
	}
	return json.Unmarshal(seen.Value, into)
}

// Do makes a call whose answer must be of the given kind.
func (l ClientLoop) Do(t *testing.T, method, event string) json.RawMessage {
	t.Helper()
	must(t, l.Send(method))
	return l.Expect(t, event).Value
}

// MirrorState is what a mirror of the table accounts has yielded.
type MirrorState struct {
	Rows    map[string]object
	Rebuilt bool
	Changed []string
}
