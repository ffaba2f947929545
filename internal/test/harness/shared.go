package harness

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// SignClaims makes a token as an identity provider would. It lasts an hour, unless the claims have exp.
func SignClaims(t *testing.T, claims object) string {
	all := jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, all).SignedString([]byte(SigningSecret))
	must(t, err)
	return token
}

// Shared is a WebSocket with named subscriptions. It keeps each one's messages until the test asks for them.
type Shared struct {
	*Socket
	unread map[string][]gjson.Result
	syncs  int64
}

// Shared gives the socket a token, unless that is empty.
func (s *Server) Shared(token string) *Shared {
	shared := &Shared{Socket: s.Socket("/stream"), unread: map[string][]gjson.Result{}}
	if token != "" {
		shared.Send(object{"type": "token", "token": token})
	}
	return shared
}

// Send gives the answer its own patience, since one socket may carry hundreds of requests.
func (s *Shared) Send(message object) {
	s.T.Helper()
	s.Ctx = pgtest.Context(s.T)
	text, err := json.Marshal(message)
	must(s.T, err)
	s.WriteText(string(text))
}

// Ask subscribes, and returns the answer.
func (s *Shared) Ask(name string, request object) gjson.Result {
	s.T.Helper()
	message := object{"type": "subscribe", "subscription": name}
	maps.Copy(message, request)
	s.Send(message)
	return s.Next(name)
}

// Subscribe is Ask for a request that must be served.
func (s *Shared) Subscribe(name string, request object) (cursor string) {
	s.T.Helper()
	answer := s.Ask(name, request)
	if answer.Get("type").Str != "subscribed" {
		s.T.Fatalf("%v got %s", request, answer.Raw)
	}
	return answer.Get("cursor").Str
}

// Unsubscribe drops the messages that the test has not asked for.
func (s *Shared) Unsubscribe(name string) {
	s.T.Helper()
	s.Send(object{"type": "unsubscribe", "subscription": name})
	for kind := ""; kind != "unsubscribed"; {
		kind = s.Next(name).Get("type").Str
	}
}

// Next returns a subscription's next message that is no progress. The socket's own have no name.
func (s *Shared) Next(name string) gjson.Result {
	s.T.Helper()
	for len(s.unread[name]) == 0 {
		if message := gjson.Parse(s.ReadText()); message.Get("type").Str != "progress" {
			own := message.Get("subscription").String()
			s.unread[own] = append(s.unread[own], message)
		}
	}
	next := s.unread[name][0]
	s.unread[name] = s.unread[name][1:]
	return next
}

// Sync returns a subscription's messages through all that has been committed, or through its error.
func (s *Shared) Sync(name string) (messages []gjson.Result) {
	s.T.Helper()
	s.syncs++
	s.Send(object{"type": "sync", "subscription": name, "id": s.syncs})
	for {
		message := s.Next(name)
		if message.Get("type").Str == "synced" && message.Get("id").Int() == s.syncs {
			return messages
		}
		if messages = append(messages, message); message.Get("type").Str == "error" {
			// The sync may yet be refused too.
			s.Unsubscribe(name)
			return messages
		}
	}
}

// Want syncs, and checks the messages. Each is spelled as its op with its row or its key, as its code, or as its type.
func (s *Shared) Want(name string, want ...string) {
	s.T.Helper()
	var got []string
	for _, m := range s.Sync(name) {
		row := m.Get("data")
		if row.Type == gjson.Null {
			row = m.Get("key")
		}
		got = append(got, strings.TrimSpace(cmp.Or(m.Get("op").Str, m.Get("code").Str, m.Get("type").Str)+" "+strings.ReplaceAll(row.Raw, `"`, "")))
	}
	if !slices.Equal(got, want) {
		s.T.Fatalf("%s got %q, want %q", name, got, want)
	}
}
