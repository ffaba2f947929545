package graphql

import (
	"cmp"
	"encoding/json"
	"time"
)

const initTimeout = 10 * time.Second

// initPayload has the places where clients put a token. The names match in any case.
type initPayload struct {
	credentials
	Headers credentials `json:"headers"`
}

type credentials struct {
	Token         string `json:"token"`
	AccessToken   string `json:"access_token"`
	Authorization string `json:"authorization"`
}

func (c credentials) shown() string { return cmp.Or(c.Token, c.AccessToken, c.Authorization) }

func (c *connection) initialise(payload json.RawMessage) error {
	if c.initDue == nil {
		return errSecondInit
	}
	var offered initPayload
	_ = json.Unmarshal(payload, &offered) // A payload may hold anything, and what is not a string is no token.
	if err := c.owed.Check(cmp.Or(offered.shown(), offered.Headers.shown())); err != nil {
		return err
	}
	c.initDue = nil
	return c.send(serverMessage{Type: "connection_ack"})
}
