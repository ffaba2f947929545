package fanout

import (
	"context"
	"maps"
	"slices"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// WithVisitor says on whose behalf the calls with a context are made, as by a
// network address. Visitors take turns at the database, and may be capped.
func WithVisitor(ctx context.Context, visitor string) context.Context {
	return hub.WithVisitor(ctx, visitor)
}

// WithGrants limits the subscriptions that are asked for with a context.
// Each grant is a request of filters. A subscription is allowed by the first whose
// lists contain its own, and takes from it the filters that it leaves out.
// An empty grant allows everything, and no grant allows nothing.
//
// Of tables, a grant shows only the present, unless its list "allow" has "history", "old" or
// "context". A cursor then resumes only under the grant that it was given under.
func WithGrants(ctx context.Context, grants []reader.Request) context.Context {
	lists := make([]params.Lists, len(grants))
	for i, grant := range grants {
		var err error
		if lists[i], err = params.Values(grant).Lists(slices.Collect(maps.Keys(grant))...); err != nil {
			return hub.WithRefusal(ctx, filter.Unusable(err))
		}
	}
	return hub.WithGrants(ctx, lists)
}
