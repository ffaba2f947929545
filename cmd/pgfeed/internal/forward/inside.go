package forward

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
)

// pullWait is how long a pull waits before it tells of any stall.
const pullWait = 10 * time.Second

// Inside is a queue of this server. Its forwarder never gives up, since the queue may yet be made or resumed.
type Inside struct {
	Store *queue.Store
	Name  string
}

// Status is as in [Queue].
func (in Inside) Status(ctx context.Context) (reader.QueueStatus, error) {
	status, err := in.Store.Status(ctx, in.Name)
	return status, passing(err)
}

// passing makes any refusal one to try again after.
func passing(err error) error {
	refusal, ok := errors.AsType[*reader.Error](err)
	if !ok {
		return err
	} else if refusal.Code == reader.CodeNotFound {
		return &reader.Error{Code: refusal.Code, Retry: true, Message: "the queue does not exist; run `pgfeed apply`"}
	}
	return &reader.Error{Code: refusal.Code, Retry: true, Message: refusal.Message}
}

// Watch is as in [Queue].
func (in Inside) Watch(ctx context.Context, onRetry func(error, time.Duration), work func(Watcher) error) error {
	for pauses := pause.Growing(time.Second); ; {
		began := time.Now()
		w, err := in.Store.Watch(ctx, in.Name)
		if err == nil {
			err = work(insideWatcher{w, onRetry})
			// The items that it still holds have failed only if their sends have said so.
			w.Dismiss()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(began) > pullWait {
			pauses.Reset()
		}
		period := pauses.NextBackOff()
		onRetry(passing(err), period)
		pause.For(ctx, period)
	}
}

type insideWatcher struct {
	*queue.Watcher
	onStall func(error, time.Duration)
}

func (w insideWatcher) Pull(ctx context.Context, most int) (*Batch, error) {
	pulled, err := w.Watcher.Pull(ctx, most, pullWait)
	if pulled.Stall != nil {
		w.onStall(pulled.Stall, pullWait)
	}
	if len(pulled.Items) == 0 {
		return nil, cmp.Or(err, ctx.Err())
	}
	batch := &Batch{Items: make([]Item, len(pulled.Items)), Length: w.AckTimeout(), Lease: &insideLease{watcher: w.Watcher, batch: pulled.ID}}
	for i, item := range pulled.Items {
		message := destination.Message{ID: item.EventID, Body: concat(item.JSON())}
		if item.Group != nil {
			message.Key = new(string(item.Group))
		}
		batch.Items[i] = Item{item.ID, item.Attempt, message}
	}
	return batch, nil
}

func concat(head, message, tail []byte) []byte { return slices.Concat(head, message, tail) }

// insideLease does one thing at a time, since an extension fails if some of its items are acked meanwhile.
type insideLease struct {
	mu      sync.Mutex
	watcher *queue.Watcher
	batch   string
}

func (l *insideLease) AckItems(ids ...int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watcher.AckItems(l.watcher.Context(), l.batch, ids)
}

func (l *insideLease) NackWith(details client.Nack) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watcher.NackWith(l.watcher.Context(), l.batch, queue.Nack(details))
}

func (l *insideLease) Extend() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watcher.Extend(l.watcher.Context(), l.batch)
}
