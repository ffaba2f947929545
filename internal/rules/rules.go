// Package rules turns a token's claims into grants, by the access rules of a feed.
package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Rule is described in package fanout.
type Rule struct {
	Table, When, Where string
	Columns, Allow     []string
}

// Rules never change. A nil one has no rule.
type Rules struct {
	list []rule
	// claims are the paths of all that the rules use.
	claims []string
}

type rule struct {
	table       string
	when, where filter.Template
	// columns is empty, or has that node.
	columns filter.Filter
	allowed driver.Allowance
	links   []filter.Link
}

// Error is a mistake in one rule.
type Error struct {
	// Number counts the rules from 1, and Key is the part that is at fault.
	Number      int
	Key, Reason string
}

func (e *Error) Error() string {
	return fmt.Sprintf("access rule %d: %s: %s", e.Number, e.Key, e.Reason)
}

// Parse returns nil for no rules. Its error is an [*Error].
func Parse(typed []Rule) (*Rules, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	r := &Rules{}
	for i, one := range typed {
		parsed, err := parse(one)
		if coded, ok := errors.AsType[*reader.Error](err); ok {
			return nil, &Error{Number: i + 1, Key: coded.Field, Reason: coded.Reason}
		}
		r.list, r.claims = append(r.list, parsed), slices.Concat(r.claims, parsed.when.Claims(), parsed.where.Claims())
	}
	r.claims = filter.Sorted(r.claims)
	return r, nil
}

func parse(typed Rule) (parsed rule, err error) {
	var badWhen, badWhere, badAllow error
	parsed.when, badWhen = filter.ParseWhen(typed.When)
	parsed.where, badWhere = filter.ParseWhere(typed.Where)
	parsed.allowed, badAllow = driver.ParseAllowance(typed.Allow)
	switch parsed.table = strings.TrimSpace(typed.Table); {
	case parsed.table == "":
		err = params.BadRequest("table", "a rule needs one")
	case typed.Columns != nil && len(typed.Columns) == 0:
		err = params.BadRequest(filter.NameColumns, "the list is empty; leave it out to show all the columns")
	case typed.Columns != nil:
		parsed.columns, err = filter.OfRows().Parse(params.Lists{filter.NameColumns: typed.Columns})
	}
	if err = cmp.Or(err, badWhen, badWhere, badAllow); err == nil {
		parsed.links = append(parsed.when.Links(parsed.table), parsed.where.Links(parsed.table)...)
	}
	return parsed, err
}

func (r rule) checkLinks(ctx context.Context, source driver.Source) error {
	if r.links == nil {
		return nil
	}
	return source.(driver.Answerer).CheckLinks(ctx, r.links)
}

// TreatAlike reports whether two sets of claims are the same in all that the rules use.
func (r *Rules) TreatAlike(a, b string) bool {
	return r == nil || !slices.ContainsFunc(r.claims, func(path string) bool { return gjson.Get(a, path).Raw != gjson.Get(b, path).Raw })
}

// CheckSource refuses one that the rules cannot be applied to. It asks no database.
func (r *Rules) CheckSource(source driver.Source) error {
	if r == nil {
		return nil
	}
	if _, ok := source.(driver.Tabular); !ok {
		return errors.New("access rules are only for the sources table and indexer; for any other, put grants in the token's claim pgfeed")
	}
	_, canAnswer := source.(driver.Answerer)
	for i, one := range r.list {
		if !canAnswer && len(one.subqueries()) > 0 {
			return &Error{Number: i + 1, Key: "subquery", Reason: "only the source table can follow one; put the values in a claim"}
		}
	}
	return nil
}

// subqueries returns their outlines.
func (r rule) subqueries() []filter.Subquery {
	_, ofWhen := r.when.Outline()
	_, ofWhere := r.where.Outline()
	return append(ofWhen, ofWhere...)
}
