package memento

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
)

// Whatever is stored becomes one line of JSON, with the keys that encoding/json finds in it.
func FuzzTraceAndItsKeys(f *testing.F) {
	f.Add(mementosim.Transfer("alice", "bob", "1 WAX", `"receiver":"eve"`).JSON())
	f.Add([]byte("{\"trace\":{\"action_traces\":[{\"receipt\":{\"receiver\":\"\\u0061\"},\n\"act\":{\"account\":\"\xff\"}},{\"receipt\":null}]}}"))
	f.Add([]byte(strings.Repeat("[", 30_000) + strings.Repeat("]", 30_000)))
	f.Add([]byte(`{"trace":`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		event := newTraceEvent(position{}, stored, &keyMaker{})
		if !json.Valid(event.JSON) || !utf8.Valid(event.JSON) || bytes.ContainsAny(event.JSON, "\r\n") {
			t.Fatalf("the message is %.200q", event.JSON)
		}

		// Spelling it again removes repeated names, on which parsers may differ.
		var tree map[string]any
		if json.Unmarshal(event.Data, &tree) != nil {
			return
		}
		respelled, _ := json.Marshal(tree)
		keys := newTraceEvent(position{}, respelled, &keyMaker{}).Keys
		trace, _ := tree["trace"].(map[string]any)
		actions, _ := trace["action_traces"].([]any)
		for _, action := range actions {
			members, _ := action.(map[string]any)
			receipt, _ := members["receipt"].(map[string]any)
			if receiver, named := receipt["receiver"].(string); named && !slices.Contains(keys, receiver) {
				t.Errorf("%q is not among the keys %q", receiver, keys)
			}
		}
	})
}
