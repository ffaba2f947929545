package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// Stream is one connection's messages, in the native form. It ends with an error.
type Stream = iter.Seq2[ledger.Message, error]

// Dialer connects to a server's base, such as 127.0.0.1:8080/wax.
type Dialer func(ctx context.Context, base string, request url.Values) Stream

type Transport struct {
	Name string
	// Prepare returns the dialer, with whatever it needs running until the test ends.
	Prepare func(*testing.T) Dialer
	// OnlyMemento marks socket.io, and buffered a client that reads ahead without limit.
	OnlyMemento, Buffered bool
	NeedsNode             bool
}

func needsNothing(dial Dialer) func(*testing.T) Dialer {
	return func(*testing.T) Dialer { return dial }
}

var Transports = []Transport{
	{Name: "websocket", Prepare: needsNothing(DialWebSocket)},
	{Name: "server-sent events", Prepare: needsNothing(DialEvents)},
	{Name: "pages", Prepare: needsNothing(DialPages), Buffered: true},
	{Name: "go client", Prepare: needsNothing(DialClient)},
	{Name: "javascript client", Prepare: javaScriptClient, NeedsNode: true},
	{Name: "javascript client on a shared socket", Prepare: SharedSocketClient, Buffered: true, NeedsNode: true},
	{Name: "socket.io by hand", Prepare: needsNothing(DialSocketIO), OnlyMemento: true},
	{Name: "socket.io-client", Prepare: stockSocketIO, OnlyMemento: true, Buffered: true, NeedsNode: true},
	{Name: "graphql-transport-ws by hand", Prepare: needsNothing(DialGraphQL("graphql-transport-ws", "subscribe"))},
	{Name: "graphql-ws by hand", Prepare: needsNothing(DialGraphQL("graphql-ws", "start"))},
}

// streamOf turns a function that emits JSON messages into a stream.
func streamOf(produce func(emit func([]byte) error) error) Stream {
	errEnough := errors.New("enough")
	return func(yield func(ledger.Message, error) bool) {
		err := produce(func(text []byte) error {
			message, err := ledger.Parse(text)
			if err == nil && !yield(message, nil) {
				return errEnough
			}
			return err
		})
		if !errors.Is(err, errEnough) {
			yield(ledger.Message{}, cmp.Or(err, io.EOF))
		}
	}
}

// openSocket passes on the body of a refused handshake as a message.
func openSocket(ctx context.Context, address string, emit func([]byte) error) (*websocket.Conn, error) {
	conn, response, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: launch.HTTP})
	if err != nil && response != nil && response.Body != nil && emit != nil {
		body, _ := io.ReadAll(response.Body)
		return nil, cmp.Or(emit(body), err)
	}
	if err == nil {
		conn.SetReadLimit(-1)
	}
	return conn, err
}

func DialWebSocket(ctx context.Context, base string, request url.Values) Stream {
	return streamOf(func(emit func([]byte) error) error {
		conn, err := openSocket(ctx, "ws://"+base+"/stream?"+request.Encode(), emit)
		if err != nil {
			return err
		}
		defer conn.CloseNow()
		for err == nil {
			var text []byte
			if _, text, err = conn.Read(ctx); err == nil {
				err = emit(text)
			}
		}
		return err
	})
}

func DialEvents(ctx context.Context, base string, request url.Values) Stream {
	return streamOf(func(emit func([]byte) error) error {
		// As an EventSource does, it resumes by header and leaves the URL alone.
		query := maps.Clone(request)
		query.Del("cursor")
		get, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+base+"/stream?"+query.Encode(), nil)
		if err != nil {
			return err
		}
		get.Header.Set("Last-Event-ID", request.Get("cursor"))
		response, err := launch.HTTP.Do(get)
		if err != nil {
			return err
		}
		defer response.Body.Close()

		var id []byte
		for lines := bufio.NewReader(response.Body); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return err
			}
			field, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(": "))
			switch {
			case response.StatusCode != http.StatusOK:
				err = emit(line)
			case string(field) == "id":
				id = value
			case string(field) == "data" && !bytes.Contains(value, id):
				err = emit(fmt.Appendf(nil, `{"type":"error","message":"the id %s is not the cursor"}`, id))
			case string(field) == "data":
				err, id = emit(value), nil
			}
			if err != nil {
				return err
			}
		}
	})
}

func DialPages(ctx context.Context, base string, request url.Values) Stream {
	return streamOf(func(emit func([]byte) error) error {
		request = maps.Clone(request)
		request.Set("limit", "7")
		for first := true; ; first = false {
			body, _ := json.Marshal(request)
			post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+base+"/events", bytes.NewReader(body))
			if err != nil {
				return err
			}
			status, answer, err := launch.Do(post)
			if err != nil {
				return err
			}
			if status != http.StatusOK {
				return emit([]byte(answer))
			}
			var page struct {
				Events      []json.RawMessage
				Cursor      string
				Head, Final int64
				Live        bool
			}
			if err := json.Unmarshal([]byte(answer), &page); err != nil {
				return err
			}
			messages := append(page.Events, fmt.Appendf(nil, `{"type":"progress","cursor":%q,"final":%d,"live":%t}`, page.Cursor, page.Final, page.Live))
			if first && len(page.Events) == 0 {
				messages = append(messages, fmt.Appendf(nil, `{"type":"subscribed","cursor":%q}`, page.Cursor))
			}
			for _, message := range messages {
				if err := emit(message); err != nil {
					return err
				}
			}
			request.Set("cursor", page.Cursor)
			// Small pages end in awkward places, but each waits its turn among a soak's replays, so they could never catch up.
			if page.Head-page.Final > 200 {
				request.Set("limit", "700")
			}
			if len(page.Events) == 0 {
				time.Sleep(retryPause)
			}
		}
	})
}

func DialClient(ctx context.Context, base string, request url.Values) Stream {
	return DialClientWith(ctx, base, client.Options{Request: request})
}

func DialClientWith(ctx context.Context, base string, options client.Options) Stream {
	options.HTTPClient = launch.HTTP
	return streamOf(func(emit func([]byte) error) error {
		for event, err := range client.Stream(ctx, base, options) {
			if refusal, ok := errors.AsType[*client.Error](err); ok {
				return emit(errorMessage(*refusal))
			}
			if err != nil {
				return err
			}
			if err := emit(event.JSON); err != nil {
				return err
			}
		}
		return nil
	})
}

func errorMessage(refusal client.Error) []byte {
	text, _ := json.Marshal(refusal)
	return append([]byte(`{"type":"error",`), text[1:]...)
}
