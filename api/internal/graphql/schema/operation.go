package schema

import (
	"bytes"
	"context"

	"github.com/99designs/gqlgen/graphql"
	"github.com/99designs/gqlgen/graphql/executor"

	"github.com/pgfeed/pgfeed/reader"
)

// Operation is a query or a subscription that has passed every check.
type Operation struct {
	// Request is what a subscription asks of the source, and nil for a query.
	Request reader.Request

	executor *executor.Executor
	checked  *graphql.OperationContext
}

// Answer returns the data of a query.
func (o *Operation) Answer(ctx context.Context) (data []byte, err error) {
	err = o.Render(ctx, nil, func(answer []byte) error {
		data = answer
		return nil
	})
	return data, err
}

// Render calls emit with the data for each event that a subscription shows.
// Unless it returns an error, it has left out none.
func (o *Operation) Render(ctx context.Context, events []*reader.Event, emit func(data []byte) error) (err error) {
	defer recoverInto(&err)
	// The executor would take a context that ends for the end of the events.
	next, running := o.executor.DispatchOperation(withBatch(context.WithoutCancel(ctx), events), o.checked)
	for response := next(running); response != nil; response = next(running) {
		if len(response.Errors) > 0 {
			return badQuery(response.Errors[0])
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// The executor writes the next response over this one.
		if err := emit(bytes.Clone(response.Data)); err != nil {
			return err
		}
	}
	return nil
}
