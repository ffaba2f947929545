package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

const check = "access"

// Examine checks the rules against the database. It returns nothing for no rules, and otherwise at least one finding.
func (r *Rules) Examine(ctx context.Context, source driver.Source) (findings []driver.Finding) {
	if r == nil {
		return nil
	}
	if err := r.CheckSource(source); err != nil {
		return []driver.Finding{{Check: check, Err: err}}
	}
	find, err := source.(driver.Tabular).TableFinder(ctx, time.Now())
	if err != nil {
		return []driver.Finding{{Check: check, Err: err}}
	}
	var warned []string
	for i, one := range r.list {
		where, _ := one.where.Outline()
		reads := []filter.Filter{tablesFilter(source, one.table).With(one.columns...).With(where)}
		for _, query := range one.subqueries() {
			reads = append(reads, tablesFilter(source, query.Table).With(query.Filter()...))
		}
		for _, read := range reads {
			warnings, err := examineRead(ctx, source, find, read)
			if err != nil {
				findings = append(findings, driver.Finding{Check: check, Err: misfit(one.table, i+1, err)})
			}
			for _, text := range warnings {
				if !slices.Contains(warned, text) {
					warned, findings = append(warned, text), append(findings, driver.Finding{Check: check, Text: text, IsWarning: true})
				}
			}
		}
		if err := one.checkLinks(ctx, source); err != nil {
			findings = append(findings, driver.Finding{Check: check, Err: misfit(one.table, i+1, err)})
		}
		if j := slices.IndexFunc(r.list[:i], func(earlier rule) bool { return earlier.hides(one, find) }); j >= 0 {
			text := fmt.Sprintf("rule %d never applies, since rule %d is for the same table and has no when; put it first", i+1, j+1)
			findings = append(findings, driver.Finding{Check: check, Text: text, IsWarning: true})
		}
	}
	if findings == nil {
		return []driver.Finding{{Check: check, Text: "the rules fit the database"}}
	}
	return findings
}

func (r rule) hides(later rule, find func(string) []string) bool {
	return r.when.IsAlways() && find(r.table) != nil && slices.Equal(find(r.table), find(later.table))
}

// examineRead takes a filter with one table and a condition.
func examineRead(ctx context.Context, source driver.Source, find func(string) []string, read filter.Filter) (warnings []string, err error) {
	typed := read.Named(filter.NameTables).Canonical()[0]
	meant := find(typed)
	switch {
	case meant == nil:
		return nil, params.BadRequest(filter.NameTables, "%s is not tracked; add it to the feed's tables", typed)
	case len(meant) > 1:
		return nil, params.BadRequest(filter.NameTables, "%s could be %s; give its schema", typed, strings.Join(meant, " or "))
	}
	if _, err := source.(driver.Tabular).Narrow(ctx, driver.Query{}, read); err != nil {
		return nil, err
	}
	if answerer, ok := source.(driver.Answerer); ok {
		return answerer.ExamineRead(ctx, meant[0], read.Condition())
	}
	return nil, nil
}
