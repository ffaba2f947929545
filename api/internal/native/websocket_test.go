package native_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestWebSocket(t *testing.T) {
	t.Parallel()

	rule(t, "progress marks the tip and finality", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(10)
		client := c.ServeInProcess(harness.Options{}).Socket("/stream?accounts=bob&start_block=1009")
		if m := client.Expect("subscribed"); m.Head != 1009 || m.Final != 1001 || m.Generation == "" {
			t.Errorf("subscribed is %+v", m)
		}
		client.Expect("trace")
		if m := client.Expect("progress"); !m.Live || m.Head != 1009 || m.Final != 1001 {
			t.Errorf("at the tip, progress is %+v", m)
		}
		c.Finalise()
		for final := int64(0); final != 1009; {
			final = client.Expect("progress").Final
		}
	})

	rule(t, "bad input names its cause and harms nobody else", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{})
		bystander := harness.Follow(s, harness.DialWebSocket, "from=oldest")
		subscribe := func(fields string) string { return `{"type":"subscribe",` + fields + `}` }
		for message, mentions := range map[string]string{
			`subscribe`:                              "not JSON",
			`[]`:                                     "one JSON object",
			`{"accounts":["bob"]}`:                   "type",
			subscribe(`"account":"bob"`):             `"account": unknown name`,
			subscribe(`"accounts":[]`):               "accounts: the list is empty",
			subscribe(`"accounts":[{"name":"bob"}]`): "accounts",
			subscribe(`"accounts":["x'; DROP TABLE y"]`):                    "accounts",
			subscribe(`"actions":["transfer"]`):                             "contract:action",
			subscribe(`"start_block":1.5`):                                  "start_block",
			subscribe(`"start_block":1e99`):                                 "start_block",
			subscribe(`"start_block":5,"from":"oldest"`):                    "contradicts",
			subscribe(`"from":"yesterday"`):                                 "from",
			subscribe(`"accounts":"` + strings.Repeat("a,", 100_001) + `"`): "100000",
			subscribe(`"accounts":"` + strings.Repeat("a", 5<<20) + `"`):    "4 MiB",
		} {
			client := s.Socket("/stream")
			client.WriteText(message)
			if m := client.Expect("error"); m.Code != "bad_request" || m.Retry || !strings.Contains(m.Message, mentions) {
				t.Errorf("%.60s got %+v, want %q", message, m, mentions)
			}
			client.AwaitClose()
		}
		if m := s.Socket("/stream?accounts=%zz").Expect("error"); !strings.Contains(m.Message, "query string") {
			t.Errorf("got %+v", m)
		}
		c.Pay(1)
		if bystander.AwaitEntries(c.From(0)).Connects.Load() != 1 {
			t.Error("the bystander lost its connection")
		}
	})

	rule(t, "the largest filter is served", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(12)
		accounts := []string{"bob"}
		for i := range 99_999 {
			accounts = append(accounts, fmt.Sprint("user", i))
		}
		message, err := json.Marshal(object{"type": "subscribe", "accounts": accounts, "from": "oldest"})
		must(t, err)
		client := c.ServeInProcess(harness.Options{}).Socket("/stream")
		client.WriteText(string(message))
		client.Expect("subscribed")
		for block := int64(1000); block < 1014; block++ {
			if block > c.Head {
				c.Pay(1)
			}
			if m := client.Expect("trace"); m.BlockNum != block {
				t.Fatalf("got block %d, want %d", m.BlockNum, block)
			}
		}
	})
}
