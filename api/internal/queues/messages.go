package queues

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

const maxWait = 24 * time.Hour

// command is a watcher's message.
type command struct {
	kind        string
	batch       string
	most, bytes int
	wait        time.Duration
	// nack has the ids of an ack too.
	nack queue.Nack
	// confirm asks for an answer to an extend.
	confirm bool
}

func parseCommand(message []byte) (c command, err error) {
	fields, err := wire.FromJSON(message)
	if err != nil {
		return command{}, err
	}
	return commandOf(fields)
}

func commandOf(fields params.Values) (c command, err error) {
	if c.kind, err = fields.Text("type"); err != nil {
		return command{}, err
	}
	allowed := map[string]bool{"type": true}
	switch c.kind = strings.ToLower(c.kind); c.kind {
	case "pull":
		allowed["max"], allowed["max_bytes"], allowed["wait_ms"] = true, true, true
		err = c.parsePull(fields)
	case "ack", "nack", "extend":
		allowed["batch"], allowed["ids"], allowed["confirm"] = true, c.kind != "extend", c.kind == "extend"
		for _, name := range []string{"attempted", "delay_ms", "reason"} {
			allowed[name] = c.kind == "nack"
		}
		err = c.parseSettlement(fields)
	case "cancel", "nop":
	default:
		return command{}, params.BadRequest("type", "%.64q is not one of pull, ack, extend, nack, cancel, nop", c.kind)
	}
	for name := range fields {
		// A misspelt wait_ms would otherwise turn a waiting worker into a spinning one.
		if !allowed[name] {
			return command{}, params.BadName(name, "%s takes no such name", c.kind)
		}
	}
	return c, err
}

func (c *command) parsePull(fields params.Values) error {
	most, given, err := fields.Number("max")
	if err != nil {
		return err
	}
	c.most = int(min(most, 1<<30))
	if !given {
		c.most = 1
	}
	bytes, given, err := fields.Number("max_bytes")
	if c.bytes = int(min(bytes, 1<<30)); err != nil || given && bytes < 1 {
		return cmp.Or(err, error(params.BadRequest("max_bytes", "it must be at least 1")))
	}
	millis, _, err := fields.Number("wait_ms")
	if millis > maxWait.Milliseconds() {
		return params.BadRequest("wait_ms", "it must be at most %d", maxWait.Milliseconds())
	}
	c.wait = time.Duration(millis) * time.Millisecond
	return err
}

func (c *command) parseSettlement(fields params.Values) (err error) {
	if c.batch, err = fields.Text("batch"); err != nil {
		return err
	}
	if c.batch == "" {
		return params.BadRequest("batch", `it must be that of an "items" message`)
	}
	attempted, err := fields.Bool("attempted")
	if err != nil {
		return err
	}
	c.nack.Unattempted = fields.Has("attempted") && !attempted
	if c.confirm, err = fields.Bool("confirm"); err != nil {
		return err
	}
	if c.nack.IDs, err = parseIDs(fields); err != nil {
		return err
	}
	millis, given, err := fields.Number("delay_ms")
	if err != nil {
		return err
	}
	if given {
		// The watcher refuses one that is too long, and this keeps it from overflowing first.
		c.nack.Delay = new(time.Duration(min(millis, 1<<40)) * time.Millisecond)
	}
	c.nack.Reason, err = fields.Text("reason")
	return err
}

// parseIDs returns nil if there are none.
func parseIDs(request params.Values) (ids []int64, err error) {
	if texts, given := request["ids"]; given && strings.Trim(strings.Join(texts, ""), ", ") == "" {
		return nil, params.BadRequest("ids", "the list is empty; name at least one item")
	}
	texts, err := request.List("ids")
	for _, text := range texts {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, params.BadRequest("ids", "%.64q is not an item's id", text)
		}
		ids = append(ids, id)
	}
	return ids, err
}

// batchMessage encodes the answer to a pull.
func batchMessage(batch queue.Batch, lease time.Duration) [][]byte {
	switch {
	case len(batch.Items) > 0:
		return itemsParts(fmt.Sprintf(`{"type":"items","batch":"%s","lease_ms":%d,`, batch.ID, lease.Milliseconds()), batch.Items)
	case batch.Stall != nil:
		reason, _ := json.Marshal(batch.Stall.Message) // A string always marshals.
		return [][]byte{fmt.Appendf(nil, `{"type":"nop","stalled":true,"reason":%s}`, reason)}
	}
	return [][]byte{[]byte(`{"type":"nop"}`)}
}

// aboutBatch encodes "acked" or "extended", or with a refusal, "error".
func aboutBatch(kind string, c command, refusal *reader.Error) []byte {
	message := struct {
		Type  string  `json:"type"`
		Batch string  `json:"batch"`
		IDs   []int64 `json:"ids,omitempty"`
		*reader.Error
	}{kind, c.batch, c.nack.IDs, refusal}
	text, _ := json.Marshal(message) // These fields always marshal.
	return text
}
