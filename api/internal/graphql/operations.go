package graphql

import (
	"encoding/json"
	"errors"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

const maxSubscriptions = 100

var errTooManySubscriptions = params.BadRequest("subscribe",
	"the connection has its limit of %d operations; complete one, or open another connection", maxSubscriptions)

// start answers a query, or starts a subscription. Its error ends the connection.
func (c *connection) start(id string, payload json.RawMessage) error {
	switch {
	case !c.initialised.Load():
		return errNoInit
	case id == "" || id == "null":
		return errMalformed
	case c.dialect == modern && c.isRunning(id):
		return errIDInUse
	}
	// The legacy subprotocol lets an operation replace the one with its id.
	c.stop(id)
	if err := c.session.Pace(); err != nil {
		return err
	}

	operation, err := c.prepare(payload)
	switch {
	case err != nil:
		return c.refuse(id, err)
	case operation.Request == nil:
		return c.sendAnswer(id, operation)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.running) == maxSubscriptions {
		return c.refuse(id, errTooManySubscriptions)
	}
	s := &subscription{connection: c, id: id, operation: operation, beforeData: c.dialect.beforeData(id)}
	c.running[id], s.stream = s, c.session.Subscribe(s)
	return nil
}

func (c *connection) isRunning(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running[id] != nil
}

func (c *connection) prepare(payload json.RawMessage) (*schema.Operation, error) {
	var params schema.Params
	if err := decode("payload", payload, &params); err != nil {
		return nil, err
	}
	return c.Schema.Prepare(c.session.Context(), params)
}

func (c *connection) sendAnswer(id string, query *schema.Operation) error {
	ctx := c.session.Context()
	data, err := query.Answer(ctx)
	if err != nil {
		return c.refuse(id, err)
	}
	if err := c.session.SendLarge(c.dialect.beforeData(id), data, afterData).Wait(ctx); err != nil {
		return err
	}
	return c.send(serverMessage{ID: json.RawMessage(id), Type: "complete"})
}

// stop frees a subscription's id and its slot.
func (c *connection) stop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.running[id]; s != nil {
		s.stream.Stop()
		delete(c.running, id)
	}
}

// report tells the client why a subscription has ended.
func (c *connection) report(s *subscription, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// One that was stopped meanwhile has nothing to report, and its id may be another's by now.
	if c.running[s.id] != s {
		return
	}
	s.stream.Stop()
	delete(c.running, s.id)
	var err error
	if errors.Is(cause, reader.ErrEnded) {
		err = c.send(serverMessage{ID: json.RawMessage(s.id), Type: "complete"})
	} else {
		err = c.refuse(s.id, cause)
	}
	if err != nil {
		c.session.End(err)
	}
}

// refuse ends one operation with a lasting error. Any other is returned, and ends the connection.
func (c *connection) refuse(id string, err error) error {
	coded, isCoded := errors.AsType[*reader.Error](err)
	if !isCoded || coded.Retry {
		return err
	}
	return c.send(c.dialect.failure(id, coded))
}
