package forward

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/reader"
)

// Remote is a queue on some server.
type Remote struct {
	URL    string
	Client client.Options
}

// Check has the client read the URL, in a call that is cancelled before it connects.
func (r Remote) Check() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := client.PeekQueue(ctx, r.URL, 1, client.Options{}); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Status is as in [Queue].
func (r Remote) Status(ctx context.Context) (reader.QueueStatus, error) {
	queues, err := client.ListQueues(ctx, r.URL, r.Client)
	if err != nil {
		return reader.QueueStatus{}, destination.WithoutURL(err)
	}
	return queues[0], nil
}

// Watch is as in [Queue].
func (r Remote) Watch(ctx context.Context, onRetry func(error, time.Duration), work func(Watcher) error) error {
	r.Client.OnRetry = onRetry
	return destination.WithoutURL(client.WatchWith(ctx, r.URL, r.Client, func(w *client.Watcher) error { return work(remoteWatcher{w}) }))
}

type remoteWatcher struct{ *client.Watcher }

func (w remoteWatcher) Pull(ctx context.Context, most int) (*Batch, error) {
	pulled, err := w.Watcher.Pull(ctx, most)
	if pulled == nil {
		return nil, err
	}
	batch := &Batch{Items: make([]Item, len(pulled.Items)), Length: pulled.Lease, Lease: pulled}
	for i, item := range pulled.Items {
		batch.Items[i] = Item{item.ID, item.Attempt, destination.Message{ID: item.EventID, Key: item.Group, Body: item.JSON}}
	}
	return batch, nil
}
