package hub

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/rules"
	"github.com/pgfeed/pgfeed/reader"
)

func (h *Hub) admitByRules(ctx context.Context, key []byte, claims string, query driver.Query, since time.Time) (admission, error) {
	var tables []string
	if list := query.Filter.Named(filter.NameTables); list != nil {
		tables = list.Canonical()
	}
	decision, err := h.options.Access.Decide(ctx, h.source, claims, tables, since)
	if err == nil {
		query, err = decision.Narrow(ctx, query)
	}
	if misfit, ok := errors.AsType[*rules.Misfit](err); ok {
		h.misfitLog.Do(func() { h.options.Logger.Warn("a subscription is refused", "error", misfit) })
		err = forbidden("the access rule for " + misfit.Table + " cannot be applied to this token; the server's log and `pgfeed token --explain` say why")
	}
	if err != nil {
		return admission{}, err
	}
	return admitted(key, query, decision.String(), decision.AllowsHistory(), decision.Subqueries...)
}

// answerAge is how long the streams of one user share the answer to a subquery. The source finds out whether it still holds.
const answerAge = 5 * time.Second

// withFreshAnswers makes up to some attempts under access rules, for as long as one may have failed over an answer that was out of date.
func (h *Hub) withFreshAnswers(ctx context.Context, try func(since time.Time) error, attempts int) error {
	asked := time.Now()
	err := try(asked.Add(-answerAge))
	if allowed, _ := ctx.Value(limitKey{}).(limit); !h.isUnderRules(allowed) || !hasCode(err, reader.CodeForbidden, reader.CodeGenerationChanged) {
		return err
	}
	err = try(asked)
	for ; attempts > 2 && errors.Is(err, driver.ErrAccessChanged); attempts-- {
		err = try(time.Now())
	}
	return err
}

var errRestlessAccess = &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: "your access has kept changing while it was looked up; try again"}
