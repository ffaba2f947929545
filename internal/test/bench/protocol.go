package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
)

// request is a subscription, in the words of pgfeed's own protocol.
type request struct {
	Type     string   `json:"type,omitempty"`
	Accounts []string `json:"accounts,omitempty"`
	From     string   `json:"from,omitempty"`
	Progress string   `json:"progress,omitempty"`
}

func (r request) json() string {
	text, _ := json.Marshal(r) // Strings always marshal.
	return string(text)
}

// protocol is all that differs between the servers, as a client sees them.
type protocol struct {
	// open returns where to connect and what to send first.
	open func(request) (path string, messages []string)
	// subscribed is part of the answer that confirms a subscription.
	subscribed string
	// ping is a message that must be answered with pong, if the protocol has one.
	ping, pong  string
	deflate     bool
	subprotocol string
	// isSSE takes server-sent events in place of a WebSocket.
	isSSE, isTLS bool
}

var nativeProtocol = protocol{
	open: func(r request) (string, []string) {
		r.Type = "subscribe"
		return "/memento/stream", []string{r.json()}
	},
	subscribed: `"type":"subscribed"`,
}

var sseProtocol = protocol{
	open:       func(r request) (string, []string) { return "/memento/stream?accounts=" + r.Accounts[0], nil },
	subscribed: nativeProtocol.subscribed,
	isSSE:      true,
}

var tableProtocol = tableStream("tables=docs")

// tableStream always asks the source table for one query string.
func tableStream(query string) protocol {
	return protocol{
		open:       func(request) (string, []string) { return "/table/stream?" + query, nil },
		subscribed: nativeProtocol.subscribed,
	}
}

var indexerProtocol = protocol{
	open:       func(r request) (string, []string) { return "/indexer/stream?from=" + cmp.Or(r.From, "now"), nil },
	subscribed: nativeProtocol.subscribed,
}

// tenantProtocol takes a request's accounts for tenants.
var tenantProtocol = protocol{
	open: func(r request) (string, []string) {
		return "/table/stream?tables=orders&where.tenant=" + strings.Join(r.Accounts, ","), nil
	},
	subscribed: nativeProtocol.subscribed,
}

var quietProtocol = protocol{
	open: func(r request) (string, []string) {
		r.Progress = "quiet"
		return nativeProtocol.open(r)
	},
	subscribed: nativeProtocol.subscribed,
}

var graphQLProtocol = protocol{
	open: func(r request) (string, []string) {
		const query = `subscription($accounts: [String!]) { stream(accounts: $accounts) { __typename cursor ... on Trace { data } } }`
		return "/memento/graphql", []string{
			`{"type":"connection_init"}`,
			fmt.Sprintf(`{"id":"1","type":"subscribe","payload":{"query":%q,"variables":%s}}`, query, r.json()),
		}
	},
	subprotocol: "graphql-transport-ws",
	subscribed:  `"Subscribed"`,
}

func (p protocol) deflated() protocol {
	p.deflate = true
	return p
}

var socketIOProtocol = protocol{
	open: func(r request) (string, []string) {
		// Connect to the namespace, then emit an event that asks for an acknowledgement.
		return "/memento/socket.io/?EIO=4&transport=websocket", []string{"40", `421["startStreaming",` + r.json() + "]"}
	},
	subscribed: `"type":"subscribed"`,
	ping:       "2",
	pong:       "3",
}

// The floor and Centrifugo are measured with one account for each subscriber.
var (
	floorProtocol = protocol{
		open: func(r request) (string, []string) {
			if r.From != "" {
				return "/history?" + url.Values{"account": r.Accounts}.Encode(), nil
			}
			return "/stream/" + r.Accounts[0], nil
		},
		subscribed: `"type":"subscribed"`,
	}
	centrifugoProtocol = protocol{
		open: func(r request) (string, []string) {
			return "/connection/websocket", []string{`{"id":1,"connect":{}}`, fmt.Sprintf(`{"id":2,"subscribe":{"channel":%q}}`, r.Accounts[0])}
		},
		subscribed: `"subscribe":`,
		ping:       "{}",
		pong:       "{}",
	}
)
