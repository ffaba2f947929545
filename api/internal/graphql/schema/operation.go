package schema

import (
	"context"

	"github.com/99designs/gqlgen/graphql"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
)

// Operation is a query or a subscription that has passed every check.
type Operation struct {
	// Request is what a subscription asks of the source, and nil for a query.
	Request params.Values
	// StartsNowUnseen says that a subscription starts now, and has no message that tells when that is.
	StartsNowUnseen bool

	schema  *Schema
	checked *graphql.OperationContext
	shape   shape
}

// Answer returns the data of a query.
func (o *Operation) Answer(ctx context.Context) (data []byte, err error) { return o.execute(ctx) }

// Render returns a subscription's data for an event, or nil if it does not show that event.
// Operations of one shape share the result, so nobody may change it.
func (o *Operation) Render(event *driver.Event) (data []byte, err error) {
	return o.schema.results.get(o.shape, event, func() ([]byte, error) {
		return o.execute(withEvent(context.Background(), event))
	})
}

func (o *Operation) execute(ctx context.Context) (data []byte, err error) {
	defer recoverInto(&err)
	// The executor would take a context that has ended for the end of the results.
	next, running := o.schema.executor.DispatchOperation(context.WithoutCancel(ctx), o.checked)
	switch response := next(running); {
	case response == nil:
		return nil, nil
	case len(response.Errors) > 0:
		return nil, badQuery(response.Errors[0])
	default:
		return response.Data, nil
	}
}
