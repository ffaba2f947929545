package driver

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

// NameAllow is a grant's list of what it opens beyond the present.
const NameAllow = "allow"

// Grant is what a query must stay within.
type Grant struct {
	Filter filter.Filter
	// IsFinalOnly rules out blocks that a fork can undo.
	IsFinalOnly bool
	Allowance
}

// Allowance is what a grant opens of a [Sealer], beyond the present rows and their changes from now on.
type Allowance struct {
	// History allows a start in the past. Old and Context allow those values of "include".
	History, Old, Context bool
}

// ParseAllowance takes the words of a grant's list "allow".
func ParseAllowance(words []string) (allowed Allowance, err error) {
	for _, word := range words {
		switch strings.ToLower(word) {
		case "history":
			allowed.History = true
		case "old":
			allowed.Old = true
		case "context":
			allowed.Context = true
		default:
			return Allowance{}, params.BadRequest(NameAllow, "%.64q is not one of history, old, context", word)
		}
	}
	return allowed, nil
}

// ParseGrant refuses a grant that it cannot read, which may be meant for another source. An empty one allows everything.
func (s Syntax) ParseGrant(lists params.Lists) (g Grant, err error) {
	if len(lists) == 0 {
		return Grant{Allowance: Allowance{History: true, Old: true, Context: true}}, nil
	}
	filters := params.Lists{}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		switch {
		case name == NameAllow:
			g.Allowance, err = ParseAllowance(lists[name])
		case name == NameIrreversible && s.HasForks:
			g.IsFinalOnly, err = params.Values(lists).Bool(name)
		case s.Fields.Takes(name):
			filters[name] = lists[name]
		default:
			err = params.BadName(name, "it is not one of this source's filters, which are %s", strings.Join(s.Fields.Names(), ", "))
		}
		if err != nil {
			return Grant{}, filter.Unusable(err)
		}
	}
	g.Filter, err = s.Fields.Parse(filters)
	return g, filter.Unusable(err)
}

// String is the same for two grants that were only typed differently. Cursors are sealed with it.
func (g Grant) String() string {
	return fmt.Sprintf("%s %t %t %t", url.Values(g.Filter.Lists().Stored()).Encode(), g.History, g.Old, g.Context)
}

// Narrow returns a query with what it leaves to the grant. If it asks for more than that, the error has [reader.CodeForbidden].
func (g Grant) Narrow(ctx context.Context, source Source, q Query) (_ Query, err error) {
	if narrower, ok := source.(Narrower); ok && len(g.Filter) > 0 {
		q.Filter, err = narrower.Narrow(ctx, q, g.Filter)
	} else {
		q.Filter, err = q.Filter.Narrow(g.Filter)
	}
	if _, isSealed := source.(Sealer); isSealed && err == nil {
		err = g.check(q)
	}
	if g.IsFinalOnly && err == nil {
		if q.Finality == Reversible {
			return Query{}, filter.Exceeds(NameIrreversible)
		}
		q.Finality = Final
	}
	return q, err
}

func (a Allowance) check(q Query) error {
	const onlyThePresent = `the token's grant shows only the present; it needs "%s" in its list allow`
	switch {
	case q.Include.Has(IncludeOld) && !a.Old:
		return params.Forbidden(NameInclude, onlyThePresent, "old")
	case q.Include.Has(IncludeContext) && !a.Context:
		return params.Forbidden(NameInclude, onlyThePresent, "context")
	// A cursor is limited by its seal.
	case !a.History && !q.Start.IsPresent() && !q.Start.Resumes():
		return params.Forbidden(q.Start.Name, onlyThePresent, "history")
	}
	return nil
}
