package forward

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/reader"
)

// Queue is where a forwarder gets its items: see [Remote] and [Inside].
type Queue interface {
	Status(ctx context.Context) (reader.QueueStatus, error)
	// Watch calls work for each watcher that it opens. It returns ctx's error, or one that another try cannot mend.
	Watch(ctx context.Context, onRetry func(err error, pause time.Duration), work func(Watcher) error) error
}

// Watcher is as [client.Watcher].
type Watcher interface {
	Pull(ctx context.Context, most int) (*Batch, error)
	Context() context.Context
}

// Batch is the items of one lease, oldest first.
type Batch struct {
	Items []Item
	// Length is how long the lease lasts.
	Length time.Duration
	Lease
}

// Lease is as [client.Batch].
type Lease interface {
	AckItems(ids ...int64) error
	NackWith(client.Nack) error
	Extend() error
}

// Item is a message, with its number in the queue.
type Item struct {
	Number  int64
	Attempt int
	destination.Message
}
