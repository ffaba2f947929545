package client

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/segmentio/encoding/json"

	"github.com/pgfeed/pgfeed/reader"
)

type object = map[string]any

type queueAnswer struct {
	Type, Batch string
	Items       []json.RawMessage
	LeaseMillis int64 `json:"lease_ms"`
	Stalled     bool
	Reason      string
	Error
}

// exchange hands a watcher's answers to the calls that wait for them.
type exchange struct {
	*link

	mu sync.Mutex
	// calls has at most one for each batch. A pull is under "".
	calls map[string]chan queueAnswer
	// abandoned counts the pulls whose answers nobody wants any more.
	abandoned int
}

// call sends a message and returns its answer, which must have one of the given types. Only a pull may have a ctx that ends.
func (e *exchange) call(ctx context.Context, message object, batch string, types ...string) (queueAnswer, error) {
	defer e.wait()()
	answered := make(chan queueAnswer, 1)
	e.mu.Lock()
	e.calls[batch] = answered
	e.mu.Unlock()
	if err := e.send(message); err != nil {
		e.end(err)
	}
	select {
	case <-ctx.Done():
	case <-e.ctx.Done():
	case answer := <-answered:
		answered <- answer
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.calls, batch)
	switch {
	case len(answered) == 0 && e.ctx.Err() != nil:
		return queueAnswer{}, context.Cause(e.ctx)
	case len(answered) == 0:
		e.abandoned++
		return queueAnswer{}, context.Cause(ctx)
	}
	answer := <-answered
	if answer.Type == "error" {
		return queueAnswer{}, &answer.Error
	} else if !slices.Contains(types, answer.Type) {
		e.end(fmt.Errorf("the server answered %s with %.64q", message["type"], answer.Type))
		return queueAnswer{}, context.Cause(e.ctx)
	}
	return answer, nil
}

// run fails on any error but an expired lease, which leaves the connection open.
func (e *exchange) run() error {
	for {
		text, err := e.read()
		if err != nil {
			return err
		}
		var answer queueAnswer
		if err := json.Unmarshal(text, &answer); err != nil {
			return lastingError{fmt.Errorf("the server sent something that is not a pgfeed message: %w", err)}
		}
		if answer.Type == "error" && answer.Code != reader.CodeLeaseExpired {
			return &answer.Error
		}
		if !e.hand(answer) && len(answer.Items) > 0 {
			if err := e.send(object{"type": "nack", "batch": answer.Batch, "attempted": false}); err != nil {
				return err
			}
		}
	}
}

// hand reports whether a call has taken an answer. None waits for the news that a nack has come too late.
func (e *exchange) hand(answer queueAnswer) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	key, answersPull := answer.Batch, answer.Type == "items" || answer.Type == "nop"
	if answersPull && e.abandoned > 0 {
		e.abandoned--
		return false
	} else if answersPull && e.calls[""] != nil {
		key = ""
	}
	answered := e.calls[key]
	if answered == nil {
		return false
	}
	delete(e.calls, key)
	answered <- answer
	return true
}
