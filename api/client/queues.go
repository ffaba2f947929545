package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/pgfeed/pgfeed/reader"
)

// A queue's URL is like http://localhost:8080/wax/_queue/deposits. Without its
// last segment, or its last two, it stands for the server's queues as a whole.

// QueueStatus describes a queue.
type QueueStatus = reader.QueueStatus

// CreateQueue makes the queue that a URL names, or an anonymous one if it names
// none, and returns its id. The subscription and the settings come from the
// query string and from [Options.Request]. If the queue exists, the error has
// [reader.CodeConflict], and Same if it is as asked.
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
	if err := call(ctx, method, to, options, http.StatusCreated, &created); err != nil {
		return "", err
	}
	if created.ID == "" || name != "" && created.ID != name {
		return "", errForeignBody
	}
	return created.ID, nil
}

// UpdateQueue replaces the filters and settings that the query string and [Options.Request]
// name. A name whose values in Request are nil is removed, or takes its default. [Options.Add] and
// [Options.Remove] change a list without sending it, and the status then leaves out a large filter.
// Whatever commits after it returns is queued by the new filter.
func UpdateQueue(ctx context.Context, queueURL string, options Options) (QueueStatus, error) {
	return changeQueue(ctx, http.MethodPatch, queueURL, "", options)
}

// ResumeQueue restarts the filling of a queue that has lost its position, from the
// start in the query string, [Options.Request] or [Options.Cursor]. With from=next, it
// gets all that follows what was lost, and nothing twice. Its items stay.
func ResumeQueue(ctx context.Context, queueURL string, options Options) (QueueStatus, error) {
	return changeQueue(ctx, http.MethodPost, queueURL, "/resume", options)
}

func changeQueue(ctx context.Context, method, queueURL, route string, options Options) (status QueueStatus, err error) {
	to, name, err := parseNamedQueue(queueURL, options)
	if err != nil {
		return QueueStatus{}, err
	}
	if options.Cursor != "" {
		to.request.Set("cursor", options.Cursor)
	}
	to.url, to.lists = to.url+route, map[string]url.Values{"add": options.Add, "remove": options.Remove}
	if err = call(ctx, method, to, options, http.StatusOK, &status); err == nil && status.ID != name {
		err = errForeignBody
	}
	return status, err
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
	switch err := call(ctx, http.MethodGet, to, options, http.StatusOK, &answer); {
	case err != nil:
		return nil, err
	case name == "" && answer.Queues != nil:
		return answer.Queues, nil
	case name != "" && answer.ID == name:
		return []QueueStatus{answer.QueueStatus}, nil
	}
	return nil, errForeignBody
}

// PeekQueue returns up to limit of a queue's first items, leased or not, and
// changes nothing. Large items make the list end early.
func PeekQueue(ctx context.Context, queueURL string, limit int, options Options) ([]Item, error) {
	return listItems(ctx, queueURL, "/items?limit="+strconv.Itoa(limit), options)
}

// ParkedItems returns up to 100 of a queue's parked items whose ids follow one.
func ParkedItems(ctx context.Context, queueURL string, afterID int64, options Options) ([]Item, error) {
	return listItems(ctx, queueURL, "/parked?after="+strconv.FormatInt(afterID, 10), options)
}

func listItems(ctx context.Context, queueURL, route string, options Options) ([]Item, error) {
	to, err := parseOneQueue(queueURL, options)
	if err != nil {
		return nil, err
	}
	to.url += route
	var answer struct{ Items []json.RawMessage }
	if err := call(ctx, http.MethodGet, to, options, http.StatusOK, &answer); err != nil {
		return nil, err
	}
	if answer.Items == nil {
		return nil, errForeignBody
	}
	return decodeItems(answer.Items)
}

// RetryParked puts the parked items with the given ids at the end of their queue, or all if there are no ids. It returns how many.
func RetryParked(ctx context.Context, queueURL string, ids []int64, options Options) (int64, error) {
	return changeParked(ctx, http.MethodPost, queueURL, "/parked/retry", ids, options)
}

// DiscardParked deletes the parked items with the given ids, of which there must be some. It returns how many.
func DiscardParked(ctx context.Context, queueURL string, ids []int64, options Options) (int64, error) {
	return changeParked(ctx, http.MethodDelete, queueURL, "/parked", ids, options)
}

// DiscardAllParked deletes all of a queue's parked items, and returns how many.
func DiscardAllParked(ctx context.Context, queueURL string, options Options) (int64, error) {
	return changeParked(ctx, http.MethodDelete, queueURL, "/parked?all=true", nil, options)
}

func changeParked(ctx context.Context, method, queueURL, route string, ids []int64, options Options) (int64, error) {
	to, err := parseOneQueue(queueURL, options)
	if err != nil {
		return 0, err
	}
	to.url += route
	for _, id := range ids {
		to.request.Add("ids", strconv.FormatInt(id, 10))
	}
	var answer struct{ Retried, Discarded *int64 }
	err = call(ctx, method, to, options, http.StatusOK, &answer)
	count := cmp.Or(answer.Retried, answer.Discarded)
	if err != nil || count == nil {
		return 0, cmp.Or(err, errForeignBody)
	}
	return *count, nil
}

// DeleteQueue removes a queue with all its items.
func DeleteQueue(ctx context.Context, queueURL string, options Options) error {
	to, err := parseOneQueue(queueURL, options)
	if err != nil {
		return err
	}
	return call(ctx, http.MethodDelete, to, options, http.StatusNoContent, nil)
}
