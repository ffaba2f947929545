package queues

import (
	"encoding/json"
	"testing"

	"github.com/pgfeed/pgfeed/api/internal/wire"
)

func FuzzCommand(f *testing.F) {
	for _, text := range []string{`{"type":"pull","max":"5","wait_ms":9007199254740991}`, `{"type":"ACK","batch":"\"\u0000"}`, `{"type":"nop"}`, `[]`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		c, err := parseCommand(message)
		if err != nil && wire.Reportable(t.Context(), err) == nil {
			t.Fatalf("%v cannot be told to a watcher", err)
		}
		if err == nil && (c.most < 0 || c.wait < 0 || c.wait > maxWait || !json.Valid(aboutBatch(c.batch, nil))) {
			t.Errorf("%q was taken as %+v", message, c)
		}
	})
}
