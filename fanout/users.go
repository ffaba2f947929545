package fanout

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/rules"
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

// Rule says what some users may see of one table. The first rule for a table whose When holds is their grant.
//
// When and Where are conditions that may use claims, as in ":sub", and subqueries on tracked tables.
// An empty one always holds. Columns is nil for all, and Allow is as in a grant.
type Rule struct {
	Table, When, Where string
	Columns, Allow     []string
}

// Rules are for [Options].
type Rules = rules.Rules

// ParseRules checks the form of some rules. It asks no database.
func ParseRules(list []Rule) (*Rules, error) {
	converted := make([]rules.Rule, len(list))
	for i, rule := range list {
		converted[i] = rules.Rule(rule)
	}
	return rules.Parse(converted)
}

// WithClaims limits the subscriptions that are asked for with a context to what the hub's rules give
// a user's claims. When a commit changes that, the user's streams end with [reader.CodeGenerationChanged].
func WithClaims(ctx context.Context, claims map[string]any) context.Context {
	object, err := json.Marshal(claims)
	if err != nil {
		return hub.WithRefusal(ctx, &reader.Error{Code: reader.CodeForbidden, Message: "the claims are not JSON: " + err.Error()})
	}
	return hub.WithClaims(ctx, string(object))
}
