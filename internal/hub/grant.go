package hub

import (
	"cmp"
	"context"
	"errors"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

type limitKey struct{}

// limit is what a context allows: whatever fits into one of the grants, or with a refusal nothing.
type limit struct {
	grants  []params.Lists
	refusal error
}

// WithGrants limits the subscriptions and pages that are asked for with a context, as package fanout describes.
func WithGrants(ctx context.Context, grants []params.Lists) context.Context {
	return context.WithValue(ctx, limitKey{}, limit{grants: grants})
}

// WithRefusal takes the place of grants that cannot be read.
func WithRefusal(ctx context.Context, refusal error) context.Context {
	return context.WithValue(ctx, limitKey{}, limit{refusal: refusal})
}

func forbidden(message string) error {
	return &reader.Error{Code: reader.CodeForbidden, Message: message}
}

// admission is a query as a grant allows it.
type admission struct {
	query driver.Query
	// sealer is nil unless the stream's cursors belong to its grant.
	sealer *sealer
	// isPresentOnly says that it must get nothing that was committed before its start.
	isPresentOnly bool
}

// admit holds a query to the grants of ctx.
func (h *Hub) admit(ctx context.Context, query driver.Query) (admission, error) {
	allowed, isLimited := ctx.Value(limitKey{}).(limit)
	_, isSealed := h.source.(driver.Sealer)
	switch {
	case !isLimited && isSealed && query.Start.Cursor.Seal != "":
		return admission{}, errOtherGrant
	case !isLimited || allowed.refusal != nil:
		return admission{query: query}, allowed.refusal
	}
	return inTurn(ctx, h, func(ctx context.Context) (admission, error) { return h.admitByFirst(ctx, allowed.grants, query) })
}

// admitByFirst finds the first grant that contains a query, and that its cursor belongs to.
func (h *Hub) admitByFirst(ctx context.Context, grants []params.Lists, query driver.Query) (_ admission, err error) {
	var key []byte
	if source, isSealed := h.source.(driver.Sealer); isSealed {
		if key, err = source.SealKey(ctx); err != nil {
			return admission{}, err
		}
	}
	refusal, wrongCursor := forbidden("the token grants nothing; its claim pgfeed must list at least one grant that has no empty list"), error(nil)
	for _, lists := range grants {
		var narrowed driver.Query
		grant, err := h.syntax.ParseGrant(lists)
		if err == nil {
			narrowed, err = grant.Narrow(ctx, h.source, query)
		}
		if coded, _ := errors.AsType[*reader.Error](err); coded != nil && coded.Code == reader.CodeForbidden {
			refusal = err
			continue
		}
		if err != nil || key == nil {
			return admission{query: narrowed}, err
		}
		seals := newSealer(key, grant)
		if wrongCursor = seals.check(query.Start); wrongCursor == nil {
			return admission{query: narrowed, sealer: seals, isPresentOnly: !grant.History}, nil
		}
	}
	if len(grants) > 1 {
		refusal = forbidden("none of the token's grants contains the subscription; a subscription must fit into one of them")
	}
	return admission{}, cmp.Or(wrongCursor, refusal)
}
