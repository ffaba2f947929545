package changelog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// CheckLinks implements [driver.Answerer]. It leaves a name that is not known to the check that has a better message.
func (s *source) CheckLinks(ctx context.Context, links []filter.Link) error {
	state, err := s.log.Recent(ctx, catalogAge)
	if err != nil {
		return s.explain(ctx, err)
	}
	find := func(table, column string) *store.Column {
		if meant := s.lookUp(state).meanings().find(table, (&subscriber{}).narrowMeant); len(meant) == 1 && meant[0].Present != nil {
			return meant[0].Present.Named(column)
		}
		return nil
	}
	for _, link := range links {
		outer, inner := find(link.Table, link.Column), find(link.InnerTable, link.InnerColumn)
		if outer != nil && inner != nil && !outer.IsComparableTo(inner) {
			return params.BadRequest(params.NameCondition, "%s is of the type %s, but its subquery selects %s of the type %s; give both one type",
				filter.QuoteName(outer.Name), outer.Type, filter.QuoteName(inner.Name), inner.Type)
		}
	}
	return nil
}

// ExamineRead implements [driver.Answerer].
func (s *source) ExamineRead(ctx context.Context, table string, where *filter.Condition) (warnings []string, err error) {
	var (
		hasRowSecurity bool
		indexed        []string
	)
	err = s.pool.QueryRow(ctx, `
		SELECT relrowsecurity, ARRAY(
			SELECT attname::text FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0]) WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL)
		FROM pgfeed.tracked JOIN pg_class c ON c.oid = relation WHERE name = $1`, table).Scan(&hasRowSecurity, &indexed)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	if hasRowSecurity {
		warnings = append(warnings, table+" has row security, whose policies pgfeed does not apply; the rules alone say who sees its rows")
	}
	for _, branch := range where.Branches() {
		// The lists that differ between users are the ones without values.
		branch = slices.DeleteFunc(slices.Clone(branch), func(term filter.Term) bool { return len(term.Values) > 0 })
		if len(branch) == 0 || slices.ContainsFunc(branch, func(term filter.Term) bool { return slices.Contains(indexed, term.List.Path) }) {
			continue
		}
		column := filter.QuoteName(branch[0].List.Path)
		create := "CREATE INDEX ON " + table + " (" + column + ")"
		if branch[0].HasElements {
			create = strings.Replace(create, " ("+column, " USING gin ("+column, 1)
		}
		warnings = append(warnings, fmt.Sprintf("%s has no index that begins with %s, so each user would have all of it read; run %s", table, column, create))
	}
	return warnings, nil
}
