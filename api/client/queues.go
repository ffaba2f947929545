package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// A queue's URL is like http://localhost:8080/wax/_queue/deposits. Without its
// last segment, or its last two, it stands for the server's queues as a whole.

// QueueStatus describes a queue.
type QueueStatus struct {
	ID string `json:"id"`
	// Depth counts the items that wait or are leased. Parked ones are apart.
	Depth    int64 `json:"depth"`
	Leases   int64 `json:"leases"`
	Parked   int64 `json:"parked"`
	Watchers int64 `json:"watchers"`
	// OldestAge is that of the first item, in seconds.
	OldestAge float64 `json:"oldest_age"`
	// Position is how far the source has been added, and Lag how much has yet
	// to be, or -1 if that is not known.
	Position int64 `json:"position"`
	Lag      int64 `json:"lag"`
	// Full says that the queue has stopped filling for now, and Error that it has for good.
	Full  bool   `json:"full"`
	Error *Error `json:"error"`
}

// CreateQueue makes the queue that a URL names, or an anonymous one if it names
// none, and returns its id. The subscription and the settings come from the
// query string and from [Options.Request].
func CreateQueue(ctx context.Context, queueURL string, options Options) (id string, err error) {
	to, name, err := parseQueueTarget(queueURL, options)
	if err != nil {
		return "", err
	}
	if options.Cursor != "" {
		to.request.Set("cursor", options.Cursor)
	}
	method := http.MethodPut
	if name == "" {
		method = http.MethodPost
	}
	var created struct{ ID string }
	err = call(ctx, method, to, options, &created)
	return created.ID, err
}

// ListQueues describes the queue that a URL names, or all if it names none.
func ListQueues(ctx context.Context, queueURL string, options Options) ([]QueueStatus, error) {
	to, name, err := parseQueueTarget(queueURL, options)
	if err != nil {
		return nil, err
	}
	var answer struct {
		QueueStatus
		Queues []QueueStatus
	}
	if err := call(ctx, http.MethodGet, to, options, &answer); err != nil || name == "" {
		return answer.Queues, err
	}
	return []QueueStatus{answer.QueueStatus}, nil
}

// DeleteQueue removes a queue with all its items.
func DeleteQueue(ctx context.Context, queueURL string, options Options) error {
	to, err := parseOneQueue(queueURL, options)
	if err != nil {
		return err
	}
	return call(ctx, http.MethodDelete, to, options, nil)
}

func call(ctx context.Context, method string, to target, options Options, answer any) error {
	const patience, mostBytes = time.Minute, 16 << 20
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var body []byte
	if method == http.MethodPut || method == http.MethodPost {
		body, _ = json.Marshal(to.request) // Strings always marshal.
		to.header.Set("Content-Type", "application/json")
	}
	address := to.url
	if rest, isSocket := strings.CutPrefix(address, "ws"); isSocket {
		address = "http" + rest
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = to.header
	response, err := cmp.Or(options.HTTPClient, http.DefaultClient).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return refusal(response, fmt.Errorf("the server answered %q", response.Status))
	}
	if answer == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(response.Body, mostBytes)).Decode(answer)
}
