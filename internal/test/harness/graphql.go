package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// graphQLTypes has the type of each native name that is not a list of strings.
var graphQLTypes = map[string]string{
	"cursor": "String", "from": "From",
	"irreversible": "Boolean", "confirmations": "Int", "start_block": "UInt53",
	"types": "[MessageType!]", "objects": "[IotaAddress!]", "senders": "[IotaAddress!]", "recipients": "[IotaAddress!]", "kinds": "[TransactionKind!]",
	"addresses":        "[IotaAddress!]",
	"start_checkpoint": "UInt53", "start_after": "String",
	"ops": "[ChangeOp!]", "after_seq": "UInt53", "generation": "String", "after_time": "DateTime",
	"include": "[Inclusion!]", "end_at": "Position",
}

const (
	everySourcesFields = `type: __typename cursor
		... on Subscribed { head final generation end_at: endAt } ... on Progress { head final live } ... on Fork { block_num: blockNum exact }`
	transactionFields = `digest tx_seq: txSeq effects { checkpoint { sequenceNumber } }`
)

var eventFields = map[string]string{
	"memento": `... on Trace { block_num: blockNum seq data }`,
	"iota": `... on TransactionBlock {` + transactionFields + `}
		... on Event { event_seq: eventSeq data: type { type: repr } transactionBlock {` + transactionFields + `} }`,
	"indexer": `... on Row { table block_num: blockNum seq data }`,
	"table":   `... on Change { table op key generation local_seq: localSeq received_at: receivedAt data }`,
}

// streamOperation passes a native request as variables of the same names.
func streamOperation(source, commonFields string, request url.Values) object {
	var definitions, arguments string
	variables := object{}
	var where []object
	for name, values := range request {
		if column, isWhere := strings.CutPrefix(name, "where."); isWhere {
			where = append(where, object{"name": column, "values": strings.Split(strings.Join(values, ","), ",")})
			continue
		}
		if name == "access_token" {
			continue
		}
		typed := cmp.Or(graphQLTypes[name], "[String!]")
		camel := regexp.MustCompile(`_.`).ReplaceAllStringFunc(name, func(s string) string { return strings.ToUpper(s[1:]) })
		definitions += fmt.Sprintf("$%s: %s ", name, typed)
		arguments += fmt.Sprintf("%s: $%s ", camel, name)
		variables[name] = graphQLValue(name, typed, values)
	}
	if where != nil {
		definitions, arguments, variables["where"] = definitions+"$where: [Where!]", arguments+"where: $where", where
	}
	if len(variables) > 0 {
		definitions, arguments = "("+definitions+")", "("+arguments+")"
	}
	return object{
		"query":     fmt.Sprintf("subscription%s { stream%s { %s %s } }", definitions, arguments, commonFields, eventFields[source]),
		"variables": variables,
	}
}

// graphQLValue leaves what it cannot convert for the server to refuse.
func graphQLValue(name, typed string, values []string) any {
	if on, err := strconv.ParseBool(values[0]); typed == "Boolean" && err == nil {
		return on
	}
	if number, err := strconv.ParseInt(values[0], 10, 64); (typed == "UInt53" || typed == "Int") && err == nil {
		return number
	}
	switch {
	case name == "from":
		return strings.ToUpper(values[0])
	case name == "types" || name == "kinds" || name == "ops" || name == "include":
		return strings.FieldsFunc(strings.ToUpper(strings.Join(values, ",")), func(r rune) bool { return r == ',' || r == ' ' })
	case strings.HasPrefix(typed, "["):
		return values
	}
	return values[0]
}

// nativeFromGraphQL turns the payload of a result or an error into the native message.
func nativeFromGraphQL(payload gjson.Result) []byte {
	message, fields := payload.Get("data.stream"), object{}
	keep := func(name, value gjson.Result) bool {
		fields[name.Str] = json.RawMessage(value.Raw)
		return true
	}
	if message.Exists() {
		message.ForEach(keep)
		message.Get("transactionBlock").ForEach(keep)
		fields["type"] = strings.TrimSuffix(strings.ToLower(message.Get("type").Str), "block")
		fields["op"] = strings.ToLower(message.Get("op").Str)
		fields["checkpoint"] = message.Get("[effects,transactionBlock.effects].0.checkpoint.sequenceNumber").Int()
	} else {
		failure := payload.Get("[errors.0,0,@this].0")
		failure.Get("extensions").ForEach(keep)
		fields["type"], fields["message"] = "error", failure.Get("message").Str
	}
	text, _ := json.Marshal(fields)
	return text
}

// DialGraphQL first asks which source it is, and reads only as fast as its user does.
func DialGraphQL(subprotocol, subscribe string) Dialer {
	return dialGraphQLFor(subprotocol, subscribe, everySourcesFields)
}

func dialGraphQLFor(subprotocol, subscribe, commonFields string) Dialer {
	return func(ctx context.Context, base string, request url.Values) Stream {
		return streamOf(func(emit func([]byte) error) error {
			conn, response, err := websocket.Dial(ctx, "ws://"+base+"/graphql",
				&websocket.DialOptions{HTTPClient: launch.HTTP, Subprotocols: []string{subprotocol}})
			if err != nil && response != nil && response.Body != nil {
				body, _ := io.ReadAll(response.Body)
				return cmp.Or(emit(body), err)
			}
			if err != nil {
				return err
			}
			defer conn.CloseNow()
			conn.SetReadLimit(-1)

			err = wsjson.Write(ctx, conn, object{"type": "connection_init", "payload": object{"token": request.Get("access_token")}})
			for err == nil {
				var text []byte
				if _, text, err = conn.Read(ctx); err != nil {
					break
				}
				switch message := gjson.ParseBytes(text); {
				case message.Get("type").Str == "connection_ack":
					err = wsjson.Write(ctx, conn, object{"type": subscribe, "id": "source", "payload": object{"query": "{ source }"}})
				case message.Get("id").Str != "source":
					err = emit(nativeFromGraphQL(message.Get("payload")))
				case message.Get("type").Str != "complete":
					operation := streamOperation(message.Get("payload.data.source").Str, commonFields, request)
					err = wsjson.Write(ctx, conn, object{"type": subscribe, "id": "stream", "payload": operation})
				}
			}
			return err
		})
	}
}
