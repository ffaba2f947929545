package graphql

import (
	"cmp"
	"context"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/api/internal/wsconn"
	"github.com/pgfeed/pgfeed/reader"
)

// A batch is one write, unless its output grows past this.
const maxWriteBytes = 256 << 10

// subscription is a running operation. It never completes: it is stopped, or it fails.
type subscription struct {
	id     string
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (c *connection) subscribe(ctx context.Context, id string, operation *schema.Operation) *subscription {
	ctx, cancel := context.WithCancel(ctx)
	s := &subscription{id: id, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		// One that was stopped has nothing to report, and its id may be another's by now.
		if s.err = c.stream(ctx, id, operation); ctx.Err() != nil {
			return
		}
		select {
		case c.failed <- s:
		case <-ctx.Done():
		}
	}()
	return s
}

// stream takes the next batch only when the last is written. So a slow client
// falls behind in the hub, where that loses nothing, and has no queue here.
func (c *connection) stream(ctx context.Context, id string, operation *schema.Operation) error {
	source, err := c.Hub.Subscribe(ctx, operation.Request)
	if err != nil {
		return err
	}
	defer source.Close()
	for beforeData := c.dialect.beforeData(id); ; {
		events, err := source.Next(ctx)
		if err != nil {
			return err
		}
		if err := c.write(ctx, beforeData, operation, events); err != nil {
			return err
		}
		if first := events[0].Type; first != reader.TypeSubscribed && first != reader.TypeProgress {
			c.conn.SentEvents()
		}
	}
}

func (c *connection) write(ctx context.Context, beforeData []byte, operation *schema.Operation, events []*reader.Event) error {
	c.rendering.Lock()
	defer c.rendering.Unlock()
	frames, bytes := wsconn.NewFrames(), 0
	err := operation.Render(ctx, events, func(data []byte) error {
		frames.Text(beforeData, data, afterData)
		if bytes += len(beforeData) + len(data); bytes < maxWriteBytes {
			return nil
		}
		full := frames
		frames, bytes = wsconn.NewFrames(), 0
		// A ping may get in between two writes, and then waits behind the first.
		defer c.conn.SentEvents()
		return c.conn.Send(full)
	})
	return cmp.Or(c.conn.Send(frames), err)
}
