package access

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Bearer is what a signed token says of its holder. A nil one has no limits.
type Bearer struct {
	subject string
	grants  []params.Lists
	// claims is the token's JSON if it has no claim pgfeed, and otherwise empty.
	claims    string
	expiresAt time.Time
}

// ErrExpired refuses a token, or ends its streams.
var ErrExpired = &reader.Error{
	Code: reader.CodeTokenExpired, Retry: true, Message: "the token has expired; get a new one, and resume from your last cursor",
}

type bearerKey struct{}

// Limit returns a context in which the hub holds the bearer to its grants or to the access rules, and takes its subject for the visitor.
func (b *Bearer) Limit(ctx context.Context) context.Context {
	if b == nil {
		return ctx
	}
	if ctx = context.WithValue(ctx, bearerKey{}, b); b.claims != "" {
		ctx = hub.WithClaims(ctx, b.claims)
	} else {
		ctx = hub.WithGrants(ctx, b.grants)
	}
	if visitor := b.Visitor(); visitor != "" {
		ctx = hub.WithVisitor(ctx, visitor)
	}
	return ctx
}

// BearerOf returns the bearer that has limited a context, or nil.
func BearerOf(ctx context.Context) *Bearer {
	bearer, _ := ctx.Value(bearerKey{}).(*Bearer)
	return bearer
}

// Visitor names the subject so that it cannot be taken for an address. It is "" if there is none.
func (b *Bearer) Visitor() string {
	if b == nil || b.subject == "" {
		return ""
	}
	return "subject " + b.subject
}

// HasExpired reads the clock only if there is a bearer.
func (b *Bearer) HasExpired() bool { return b != nil && !time.Now().Before(b.expiresAt) }

// parseGrants reads the claim "pgfeed". Whatever is in doubt is refused, since a filter that was dropped would allow more.
func parseGrants(claim any) (grants []params.Lists, err error) {
	list, isList := claim.([]any)
	if !isList && claim != nil {
		return nil, badClaim("it must be a list of grants")
	}
	for _, element := range list {
		fields, isObject := element.(map[string]any)
		if !isObject {
			return nil, badClaim("each grant must be an object of filters")
		}
		values, err := wire.FromObject(fields)
		if err != nil || len(values) < len(fields) {
			return nil, badClaim("each filter must be a list of strings or numbers, and none may be null")
		}
		grant, err := listsOf(values)
		if err != nil {
			return nil, err
		}
		// An empty list contains no subscription. That of allow must stay, or the grant might pass for the empty one.
		if !slices.ContainsFunc(slices.Collect(maps.Keys(grant)), func(name string) bool { return name != driver.NameAllow && len(grant[name]) == 0 }) {
			grants = append(grants, grant)
		}
	}
	return grants, nil
}

// listsOf takes each value of where as it is, so that a tenant named "a,b" is not granted two others.
func listsOf(values params.Values) (params.Lists, error) {
	lists := params.Lists(maps.Clone(values))
	for name, texts := range values {
		if params.IsWhere(name) || name == params.NameCondition {
			continue
		}
		split, _ := values.Lists(name)
		if lists[name] = split[name]; len(split[name]) != len(texts) {
			return nil, badClaim(fmt.Sprintf("each string in %.64q must be one value", name))
		}
	}
	return lists, nil
}

func badClaim(cause string) error { return unauthorized("its claim pgfeed is wrong: " + cause) }

func unauthorized(cause string) error {
	return &reader.Error{Code: reader.CodeUnauthorized, Message: "the token is refused: " + cause}
}
