package schema

import (
	"context"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema/generated"
	"github.com/pgfeed/pgfeed/api/internal/graphql/schema/model"
	"github.com/pgfeed/pgfeed/internal/driver"
)

// resolver runs a subscription for one event at a time. So its channels are full
// and closed from the start, and no goroutine or queue lies between hub and socket.
type resolver struct{ kind string }

func (r resolver) Query() generated.QueryResolver               { return r }
func (r resolver) Subscription() generated.SubscriptionResolver { return r }

func (r resolver) Source(context.Context) (string, error) { return r.kind, nil }

func (resolver) Stream(ctx context.Context) (<-chan model.Message, error) {
	return messageOf[model.Message](ctx, func(*driver.Event) bool { return true })
}

func (resolver) Transactions(ctx context.Context) (<-chan model.Payload, error) {
	return messageOf[model.Payload](ctx, func(event *driver.Event) bool { return event.Type == "transaction" })
}

func (resolver) Events(ctx context.Context) (<-chan model.Payload, error) {
	return messageOf[model.Payload](ctx, func(event *driver.Event) bool { return event.Type == "event" })
}

type eventKey struct{}

func withEvent(ctx context.Context, event *driver.Event) context.Context {
	return context.WithValue(ctx, eventKey{}, event)
}

func messageOf[T any](ctx context.Context, shows func(*driver.Event) bool) (<-chan T, error) {
	event := ctx.Value(eventKey{}).(*driver.Event)
	messages := make(chan T, 1)
	defer close(messages)
	if !shows(event) {
		return messages, nil
	}
	message, err := model.Of(event)
	if err != nil {
		return nil, err
	}
	messages <- message.(T)
	return messages, nil
}
