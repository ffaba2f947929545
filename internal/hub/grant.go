package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

type limitKey struct{}

// limit is what a context allows: whatever fits into one of the grants, what the rules give its claims, or with a refusal nothing.
type limit struct {
	grants []params.Lists
	// claims is a JSON object, or empty.
	claims  string
	refusal error
}

// WithGrants limits the subscriptions and pages that are asked for with a context, as package fanout describes.
func WithGrants(ctx context.Context, grants []params.Lists) context.Context {
	return context.WithValue(ctx, limitKey{}, limit{grants: grants})
}

// WithClaims limits them by the hub's access rules, for claims that are a JSON object.
func WithClaims(ctx context.Context, claims string) context.Context {
	return context.WithValue(ctx, limitKey{}, limit{claims: claims})
}

// WithRefusal takes the place of grants that cannot be read.
func WithRefusal(ctx context.Context, refusal error) context.Context {
	return context.WithValue(ctx, limitKey{}, limit{refusal: refusal})
}

func forbidden(message string) error {
	return &reader.Error{Code: reader.CodeForbidden, Message: message}
}

var errGrantsNothing = forbidden("the token grants nothing; its claim pgfeed must list at least one grant that has no empty list, or the server needs access rules")

func (h *Hub) isUnderRules(allowed limit) bool {
	return allowed.claims != "" && h.options.Access != nil
}

// CheckAnyAccess refuses a context that allows nothing at all. It asks no database.
func (h *Hub) CheckAnyAccess(ctx context.Context) error {
	if allowed, isLimited := ctx.Value(limitKey{}).(limit); isLimited && len(allowed.grants) == 0 && !h.isUnderRules(allowed) {
		return errGrantsNothing
	}
	return nil
}

// AllowAlike reports whether two contexts are sure to allow the same. It asks no database.
func (h *Hub) AllowAlike(first, second context.Context) bool {
	a, _ := first.Value(limitKey{}).(limit)
	b, _ := second.Value(limitKey{}).(limit)
	if h.isUnderRules(a) && h.isUnderRules(b) {
		return h.options.Access.TreatAlike(a.claims, b.claims)
	}
	return reflect.DeepEqual(first.Value(limitKey{}), second.Value(limitKey{}))
}

// admission is a query as a grant allows it.
type admission struct {
	query driver.Query
	// sealer is nil unless the stream's cursors belong to its grant.
	sealer *sealer
	// basis is a digest of the grant, and of all that may change it. It is zero without one.
	basis [16]byte
}

// admit holds a query to what ctx allows. What access rules read of the database is from after since.
func (h *Hub) admit(ctx context.Context, query driver.Query, since time.Time) (admission, error) {
	allowed, isLimited := ctx.Value(limitKey{}).(limit)
	source, isSealed := h.source.(driver.Sealer)
	switch {
	case !isLimited && isSealed && query.Start.Cursor.Seal != "":
		return admission{}, errOtherGrant
	case !isLimited || allowed.refusal != nil:
		return admission{query: query}, allowed.refusal
	}
	return inTurn(ctx, h, func(ctx context.Context) (_ admission, err error) {
		var key []byte
		if isSealed {
			if key, err = source.SealKey(ctx); err != nil {
				return admission{}, err
			}
		}
		if h.isUnderRules(allowed) {
			return h.admitByRules(ctx, key, allowed.claims, query, since)
		}
		return h.admitByFirst(ctx, key, allowed.grants, query)
	})
}

// admitted checks that a query's cursor belongs to its grant. The key is nil for a source without seals.
func admitted(key []byte, narrowed driver.Query, grant string, allowsHistory bool, subqueries ...string) (admission, error) {
	digest := sha256.Sum256([]byte(strings.Join(append(subqueries, grant), "\x00")))
	a := admission{query: narrowed, basis: [16]byte(digest[:])}
	if key == nil {
		return a, nil
	}
	a.sealer, a.query.IsPresentOnly = newSealer(key, grant, allowsHistory), !allowsHistory
	return a, a.sealer.check(narrowed.Start)
}

// admitByFirst finds the first grant that contains a query, and that its cursor belongs to.
func (h *Hub) admitByFirst(ctx context.Context, key []byte, grants []params.Lists, query driver.Query) (a admission, err error) {
	refusal, wrongCursor := errGrantsNothing, error(nil)
	for _, lists := range grants {
		var narrowed driver.Query
		grant, err := h.syntax.ParseGrant(lists)
		if err == nil {
			narrowed, err = grant.Narrow(ctx, h.source, query)
		}
		if hasCode(err, reader.CodeForbidden) {
			refusal = err
			continue
		}
		if err != nil {
			return admission{}, err
		}
		if a, wrongCursor = admitted(key, narrowed, grant.String(), grant.History); wrongCursor == nil {
			return a, nil
		}
	}
	if len(grants) > 1 {
		refusal = forbidden("none of the token's grants contains the subscription; a subscription must fit into one of them")
	}
	return admission{}, cmp.Or(wrongCursor, refusal)
}

func hasCode(err error, codes ...reader.Code) bool {
	coded, _ := errors.AsType[*reader.Error](err)
	return coded != nil && slices.Contains(codes, coded.Code)
}

// Readmit fails unless what ctx allows gives the subscription the grant that it has. Its errors are a [*reader.Error] or ctx's.
func (s *Subscription) Readmit(ctx context.Context) error {
	h := s.hub
	return h.withFreshAnswers(ctx, func(since time.Time) error {
		again, err := h.admit(ctx, *s.asked, since)
		if err == nil && again.basis != s.basis {
			return driver.ErrAccessChanged
		}
		return err
	}, 2)
}
