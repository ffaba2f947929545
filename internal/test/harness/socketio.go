package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

const HistoryEvent = "transaction_history"

// LegacyClient is socket.io-client as today's programs use it.
type LegacyClient struct {
	*NodeClient
	T      *testing.T
	Ledger ledger.Ledger
}

func (b Bridge) Legacy(s *Server, acks bool) *LegacyClient {
	s.T.Helper()
	socket, err := b.Open(pgtest.Context(s.T), object{"client": "socketio", "base": s.Base(), "acks": acks})
	must(s.T, err)
	socket.Expect(s.T, "connect")
	return &LegacyClient{NodeClient: socket, T: s.T}
}

func (c *LegacyClient) Emit(event string, args ...any) *LegacyClient {
	must(c.T, c.Send(object{"emit": event, "args": append([]any{}, args...)}))
	return c
}

// ReadUntil checks the form of each event on the way to what the client should hold.
func (c *LegacyClient) ReadUntil(event string, want []ledger.Entry) {
	c.T.Helper()
	for c.Ledger.Differs(want) != nil {
		seen := c.Expect(c.T, event)
		blockIsString := gjson.GetBytes(seen.Value, "block_num").Type == gjson.String
		if blockIsString != (event == HistoryEvent) || seen.HasAck != (event == HistoryEvent) {
			c.T.Fatalf("%s came as %.100s, with ack %t", event, seen.Value, seen.HasAck)
		}
		message, err := ledger.Parse(nativeForm(event, seen.Value))
		must(c.T, err)
		must(c.T, c.Ledger.Apply(message))
	}
}

func socketIOArguments(request url.Values) object {
	arguments := object{}
	for name, values := range request {
		arguments[name] = values[0]
		if name == "accounts" {
			arguments[name] = values
		}
	}
	delete(arguments, "access_token")
	return arguments
}

// nativeForm turns what a socket.io client saw into the native message.
func nativeForm(event string, value []byte) []byte {
	if event == "error" {
		code, message, coded := strings.Cut(gjson.ParseBytes(value).Str, ": ")
		if !coded {
			code, message = "bad_request", code
		}
		return errorMessage(client.Error{Code: reader.Code(code), Message: message})
	}
	if gjson.GetBytes(value, "type").Str == "subscribed" {
		return value
	}
	fields := gjson.GetManyBytes(value, "type", "block_num", "cursor", "data", "data.trace.action_traces.0.receipt.global_sequence")
	return fmt.Appendf(nil, `{"type":%s,"block_num":%d,"cursor":%s,"data":%s,"seq":%d}`,
		fields[0].Raw, fields[1].Int(), fields[2].Raw, fields[3].Raw, fields[4].Int())
}

const SocketIOPath = "/socket.io/?EIO=4&transport=websocket"

// DialSocketIO reads only as fast as its user does, which the stock client cannot.
func DialSocketIO(ctx context.Context, base string, request url.Values) Stream {
	return streamOf(func(emit func([]byte) error) error {
		conn, err := openSocket(ctx, "ws://"+base+SocketIOPath, emit)
		if err != nil {
			return err
		}
		defer conn.CloseNow()
		arguments, _ := json.Marshal(socketIOArguments(request))
		answers := map[string]string{"0{": fmt.Sprintf(`40{"token":%q}`, request.Get("access_token")), "40": `421["startStreaming",` + string(arguments) + "]", "2": "3"}
		for err == nil {
			var packet []byte
			if _, packet, err = conn.Read(ctx); err != nil {
				break
			}
			switch kind := string(packet[:min(2, len(packet))]); kind {
			case "42":
				err = emit(nativeForm(gjson.GetBytes(packet[2:], "0").Str, []byte(gjson.GetBytes(packet[2:], "1").Raw)))
			case "44":
				err = emit(nativeForm("error", []byte(gjson.GetBytes(packet[2:], "message").Raw)))
			case "43":
				err = emit([]byte(gjson.GetBytes(packet[3:], "0").Raw))
			default:
				err = conn.Write(ctx, websocket.MessageText, []byte(answers[kind]))
			}
		}
		return err
	})
}

func stockSocketIO(t *testing.T) Dialer {
	clients := NewBridge(t)
	return func(ctx context.Context, base string, request url.Values) Stream {
		return streamOf(func(emit func([]byte) error) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			socket, err := clients.Open(ctx,
				object{"client": "socketio", "base": base, "options": object{"reconnection": false}},
				object{"emit": "startStreaming", "args": []any{socketIOArguments(request)}, "callback": true})
			for err == nil {
				var seen ClientEvent
				switch seen, err = socket.Next(); seen.Event {
				case "disconnect", "connect_error":
					return io.EOF
				case "startStreaming", "callback", "error":
					err = emit(nativeForm(seen.Event, seen.Value))
				}
			}
			return err
		})
	}
}
