package queues

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/reader"
)

const maxWait = 24 * time.Hour

// command is a watcher's message.
type command struct {
	kind  string
	batch string
	most  int
	wait  time.Duration
}

func parseCommand(message []byte) (c command, err error) {
	fields, err := wire.FromJSON(message)
	if err != nil {
		return command{}, err
	}
	if c.kind, err = fields.Text("type"); err != nil {
		return command{}, err
	}
	allowed := map[string]bool{"type": true}
	switch c.kind = strings.ToLower(c.kind); c.kind {
	case "pull":
		allowed["max"], allowed["wait_ms"] = true, true
		err = c.parsePull(fields)
	case "ack", "nack", "extend":
		allowed["batch"] = true
		if c.batch, err = fields.Text("batch"); err == nil && (c.batch == "" || len(c.batch) > 64) {
			err = reader.BadRequest("batch", `it must be that of an "items" message`)
		}
	case "nop":
	default:
		return command{}, reader.BadRequest("type", "%.64q is not one of pull, ack, extend, nack, nop", c.kind)
	}
	for name := range fields {
		// A misspelt wait_ms would otherwise turn a waiting worker into a spinning one.
		if !allowed[name] {
			return command{}, reader.BadRequest(fmt.Sprintf("%.64q", name), "%s takes no such name", c.kind)
		}
	}
	return c, err
}

func (c *command) parsePull(fields reader.Request) error {
	most, given, err := fields.Number("max")
	if err != nil {
		return err
	}
	if c.most = int(min(most, 1<<30)); !given {
		c.most = 1
	}
	millis, _, err := fields.Number("wait_ms")
	if millis > maxWait.Milliseconds() {
		return reader.BadRequest("wait_ms", "it must be at most %d", maxWait.Milliseconds())
	}
	c.wait = time.Duration(millis) * time.Millisecond
	return err
}

var nopMessage = []byte(`{"type":"nop"}`)

// itemsParts returns an object that begins as given and ends with the items. It copies none of them.
func itemsParts(opening string, items []queue.Item) [][]byte {
	parts := append(make([][]byte, 0, 2*len(items)+2), []byte(opening+`"items":[`))
	for i, item := range items {
		separator := ","[:min(i, 1)]
		parts = append(parts, fmt.Appendf(nil, `%s{"id":%d,"attempt":%d,`, separator, item.ID, item.Attempt), item.Message[1:])
	}
	return append(parts, []byte("]}"))
}

func batchMessage(batch queue.Batch) [][]byte {
	if len(batch.Items) == 0 {
		return [][]byte{nopMessage}
	}
	return itemsParts(`{"type":"items","batch":"`+batch.ID+`",`, batch.Items)
}

// aboutBatch encodes "acked", or with a refusal, "error".
func aboutBatch(batch string, refusal *reader.Error) []byte {
	message := struct {
		Type  string `json:"type"`
		Batch string `json:"batch"`
		*reader.Error
	}{"acked", batch, refusal}
	if refusal != nil {
		message.Type = "error"
	}
	text, _ := json.Marshal(message) // These fields always marshal.
	return text
}
