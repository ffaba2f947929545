package fanout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
)

type grantsKey struct{}

// WithGrants limits the subscriptions and pages that are asked for with a context.
// Each grant is a request of filters. A subscription is allowed by the first whose
// lists contain its own, and takes from it the filters that it leaves out.
// An empty grant allows everything, and no grant allows nothing.
//
// Of tables, a grant shows only the present, unless its list "allow" has "history", "old" or
// "context". A cursor then resumes only under the grant that it was given under.
func WithGrants(ctx context.Context, grants []reader.Request) context.Context {
	return context.WithValue(ctx, grantsKey{}, grants)
}

func forbidden(message string) error {
	return &reader.Error{Code: reader.CodeForbidden, Message: message}
}

const nameAllow = "allow"

// grant is one of those that a context has.
type grant struct {
	filters reader.Request
	allowed reader.Allowance
}

func parseGrant(request reader.Request) (grant, error) {
	if len(request) == 0 {
		return grant{allowed: reader.Allowance{History: true, Old: true, Context: true}}, nil
	}
	g := grant{filters: maps.Clone(request)}
	delete(g.filters, nameAllow)
	words := map[string]*bool{"history": &g.allowed.History, "old": &g.allowed.Old, "context": &g.allowed.Context}
	// The only errors are for a list that is empty or far too long, and neither allows anything.
	lists, _ := request.Lists(nameAllow)
	for _, word := range lists[nameAllow] {
		isAllowed := words[strings.ToLower(word)]
		if isAllowed == nil {
			return grant{}, forbidden(fmt.Sprintf("the token's grant does not fit this server: allow: %.64q is not one of history, old, context", word))
		}
		*isAllowed = true
	}
	return g, nil
}

// String is the same for two grants that have the same values, in whatever order.
func (g grant) String() string {
	lists, _ := g.filters.Lists(slices.Collect(maps.Keys(g.filters))...) // The source has checked them.
	return fmt.Sprintf("%s %t %t %t", reader.NewSelection(lists), g.allowed.History, g.allowed.Old, g.allowed.Context)
}

// admission is a request as a grant allows it.
type admission struct {
	request reader.Request
	// sealer is nil unless the stream's cursors belong to its grant.
	sealer *sealer
	// isPresentOnly says that it must get nothing that was committed before its start.
	isPresentOnly bool
}

// admit holds a request to the grants of ctx.
func (h *Hub) admit(ctx context.Context, request reader.Request) (admission, error) {
	cursor, err := cursorOf(request)
	grants, isLimited := ctx.Value(grantsKey{}).([]reader.Request)
	_, isSealed := h.source.(reader.Sealer)
	switch {
	case err != nil:
		return admission{}, err
	case !isLimited && isSealed && cursor != nil && cursor.Seal != "":
		return admission{}, errOtherGrant
	case !isLimited:
		return admission{request: request}, nil
	}
	var admitted admission
	_, err = h.awaitRead(ctx, queryStart, func(ctx context.Context) (_ reader.Batch, err error) {
		admitted, err = h.admitByFirst(ctx, grants, request, cursor)
		return reader.Batch{}, err
	})
	if err != nil {
		return admission{}, err
	}
	return admitted, nil
}

func cursorOf(request reader.Request) (*reader.Cursor, error) {
	text, err := request.Text("cursor")
	if err != nil || text == "" {
		return nil, err
	}
	cursor, err := reader.ParseCursor(text)
	return &cursor, err
}

// admitByFirst finds the first grant that contains a request, and that its cursor belongs to.
func (h *Hub) admitByFirst(ctx context.Context, grants []reader.Request, request reader.Request, cursor *reader.Cursor) (_ admission, err error) {
	var key []byte
	if source, isSealed := h.source.(reader.Sealer); isSealed {
		if key, err = source.SealKey(ctx); err != nil {
			return admission{}, err
		}
	}
	refusal, wrongCursor := forbidden("the token grants nothing; its claim pgfeed must list at least one grant that has no empty list"), error(nil)
	for _, typed := range grants {
		g, narrowed, err := h.narrow(ctx, request, typed)
		if coded, _ := errors.AsType[*reader.Error](err); coded != nil && coded.Code == reader.CodeForbidden {
			refusal = err
			continue
		}
		if err != nil || key == nil {
			return admission{request: narrowed}, err
		}
		seals := newSealer(key, g)
		if wrongCursor = seals.check(cursor); wrongCursor == nil {
			return admission{request: narrowed, sealer: seals, isPresentOnly: !g.allowed.History}, nil
		}
	}
	if len(grants) > 1 {
		refusal = forbidden("none of the token's grants contains the subscription; a subscription must fit into one of them")
	}
	return admission{}, cmp.Or(wrongCursor, refusal)
}

// narrow returns a request with the filters that it leaves to a grant.
func (h *Hub) narrow(ctx context.Context, request, typed reader.Request) (g grant, narrowed reader.Request, err error) {
	g, err = parseGrant(typed)
	narrower, canNarrow := h.source.(reader.Narrower)
	switch {
	case err != nil || len(g.filters) == 0:
		narrowed = request
	case canNarrow:
		narrowed, err = narrower.Narrow(ctx, request, g.filters)
	default:
		err = forbidden("this source cannot be limited by a grant")
	}
	if source, isSealed := h.source.(reader.Sealer); isSealed && err == nil {
		err = source.CheckAllowed(request, g.allowed)
	}
	return g, narrowed, err
}
