package schema

import (
	"context"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema/generated"
	"github.com/pgfeed/pgfeed/api/internal/graphql/schema/model"
	"github.com/pgfeed/pgfeed/reader"
)

// resolver runs a subscription for one batch at a time. So its channels are full
// and closed from the start, and no goroutine or queue lies between hub and socket.
type resolver struct{ kind string }

func (r resolver) Query() generated.QueryResolver               { return r }
func (r resolver) Subscription() generated.SubscriptionResolver { return r }

func (r resolver) Source(context.Context) (string, error) { return r.kind, nil }

func (resolver) Stream(ctx context.Context) (<-chan model.Message, error) {
	return batchOf[model.Message](ctx, func(*reader.Event) bool { return true })
}

func (resolver) Transactions(ctx context.Context) (<-chan model.Payload, error) {
	return batchOf[model.Payload](ctx, func(event *reader.Event) bool { return event.Type == "transaction" })
}

func (resolver) Events(ctx context.Context) (<-chan model.Payload, error) {
	return batchOf[model.Payload](ctx, func(event *reader.Event) bool { return event.Type == "event" })
}

type batchKey struct{}

func withBatch(ctx context.Context, events []*reader.Event) context.Context {
	return context.WithValue(ctx, batchKey{}, events)
}

func batchOf[T any](ctx context.Context, shows func(*reader.Event) bool) (<-chan T, error) {
	events := ctx.Value(batchKey{}).([]*reader.Event)
	messages := make(chan T, len(events))
	defer close(messages)
	for _, event := range events {
		if !shows(event) {
			continue
		}
		message, err := model.Of(event)
		if err != nil {
			return nil, err
		}
		messages <- message.(T)
	}
	return messages, nil
}
