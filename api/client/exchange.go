package client

import (
	"encoding/json"
	"fmt"
	"slices"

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

// exchange sends a message and returns its answer, which must have one of the given types.
// It passes over the news that the lease of another batch than the given one had expired.
func (l *link) exchange(message object, batch string, types ...string) (queueAnswer, error) {
	if err := l.send(message); err != nil {
		return queueAnswer{}, err
	}
	for {
		switch answer, err := l.nextAnswer(); {
		case err != nil || slices.Contains(types, answer.Type):
			return answer, err
		case answer.Type != "error":
			return queueAnswer{}, fmt.Errorf("the server answered %s with %.64q", message["type"], answer.Type)
		case answer.Batch == batch:
			return queueAnswer{}, &answer.Error
		}
	}
}

// nextAnswer fails on any error but an expired lease, which leaves the connection open.
func (l *link) nextAnswer() (queueAnswer, error) {
	text, err := l.receive()
	if err != nil {
		return queueAnswer{}, err
	}
	var answer queueAnswer
	if err := json.Unmarshal(text, &answer); err != nil {
		return queueAnswer{}, lastingError{fmt.Errorf("the server sent something that is not a pgfeed message: %w", err)}
	}
	if answer.Type == "error" && answer.Code != reader.CodeLeaseExpired {
		return queueAnswer{}, &answer.Error
	}
	return answer, nil
}
