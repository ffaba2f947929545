package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Decision is what the rules give some claims.
type Decision struct {
	source driver.Source
	// Grants are sorted by table. Denied has the tables for which no rule holds.
	Grants []Grant
	Denied []string
	// Subqueries are those that have decided it, and watches their answers.
	Subqueries []string
	watches    []driver.Watch
}

// Grant is that of one table.
type Grant struct {
	driver.Grant
	Table string
	// Rule is the number of the one that holds.
	Rule int
}

// Misfit is a rule that does not fit the database, or a user's claims. Its words are not for that user, who need not know the rule.
type Misfit struct {
	Table  string
	Rule   int
	Reason string
}

func (m *Misfit) Error() string {
	return fmt.Sprintf("access rule %d, for %s, cannot be applied: %s", m.Rule, m.Table, m.Reason)
}

// misfit leaves an error as it is unless that complains of the rule.
func misfit(table string, number int, err error) error {
	if coded, _ := errors.AsType[*reader.Error](filter.Unusable(err)); coded != nil && coded.Code == reader.CodeForbidden && coded.Field == "" {
		return &Misfit{table, number, coded.Reason}
	}
	return err
}

// Decide applies the rules to some tables, or to all that have rules for nil. The claims are a JSON object.
// What it reads of the database is from after since. A table that has no rule is refused like one that does not exist.
func (r *Rules) Decide(ctx context.Context, source driver.Source, claims string, typedTables []string, since time.Time) (*Decision, error) {
	if err := r.CheckSource(source); err != nil {
		return nil, &reader.Error{Code: reader.CodeForbidden, Message: err.Error()}
	}
	find, err := source.(driver.Tabular).TableFinder(ctx, since)
	if err != nil {
		return nil, err
	}
	fits := make([][]string, len(r.list))
	for i, one := range r.list {
		fits[i] = find(one.table)
	}
	ruled := filter.Sorted(slices.Concat(fits...))
	tables := ruled
	if typedTables != nil {
		tables = nil
	}
	for _, typed := range typedTables {
		meant := slices.DeleteFunc(find(typed), func(name string) bool { return !slices.Contains(ruled, name) })
		if len(meant) != 1 {
			return nil, noRuleFor(typed)
		}
		tables = append(tables, meant[0])
	}

	d := &Decision{source: source}
	for _, table := range filter.Sorted(tables) {
		if err := d.decide(ctx, r.list, fits, table, claims, since); err != nil {
			return nil, err
		}
	}
	for _, typed := range typedTables {
		if slices.ContainsFunc(find(typed), func(name string) bool { return slices.Contains(d.Denied, name) }) {
			return nil, noRuleFor(typed)
		}
	}
	return d, nil
}

func noRuleFor(typed string) error {
	return params.Forbidden(filter.NameTables, "no access rule lets this token read %.128q, or that name needs its schema", typed)
}

// decide adds a table by the first of its rules that holds. Fits has the tables that each rule's name fits.
func (d *Decision) decide(ctx context.Context, list []rule, fits [][]string, table, claims string, since time.Time) error {
	ask := func(query filter.Subquery) (filter.Answer, error) { return d.ask(ctx, query, since) }
	for i, one := range list {
		if !slices.Contains(fits[i], table) {
			continue
		}
		// To pass over it might lead to a rule that allows more.
		if len(fits[i]) > 1 {
			return &Misfit{table, i + 1, "its table could be " + strings.Join(fits[i], " or ") + "; give its schema"}
		}
		if err := one.checkLinks(ctx, d.source); err != nil {
			return misfit(table, i+1, err)
		}
		when, err := one.when.Fill(claims, ask)
		if err == nil && !when.IsAlways() {
			continue
		}
		var where *filter.Condition
		if err == nil {
			where, err = one.where.Fill(claims, ask)
		}
		if err != nil {
			return misfit(table, i+1, err)
		}
		granted := tablesFilter(d.source, table).With(one.columns...)
		if !where.IsAlways() {
			granted = granted.With(where)
		}
		d.Grants = append(d.Grants, Grant{driver.Grant{Filter: granted, Allowance: one.allowed}, table, i + 1})
		return nil
	}
	d.Denied = append(d.Denied, table)
	return nil
}

func tablesFilter(source driver.Source, names ...string) filter.Filter {
	f, _ := source.Syntax().Fields.Parse(params.Lists{filter.NameTables: names}) // The source has given these names.
	return f
}

// ask gives one answer to a subquery however many rules have it.
func (d *Decision) ask(ctx context.Context, query filter.Subquery, since time.Time) (filter.Answer, error) {
	text := query.String()
	if i := slices.Index(d.Subqueries, text); i >= 0 {
		return d.watches[i].Answer(), nil
	}
	watch, err := d.source.(driver.Answerer).Answer(ctx, query, since)
	if err != nil {
		return filter.Answer{}, err
	}
	d.Subqueries, d.watches = append(d.Subqueries, text), append(d.watches, watch)
	return watch.Answer(), nil
}

// Narrow returns a query of the decision's tables as their grants allow it.
func (d *Decision) Narrow(ctx context.Context, query driver.Query) (narrowed driver.Query, err error) {
	if d.Grants == nil {
		return narrowed, params.Forbidden(filter.NameTables, "no access rule lets this token read any table")
	}
	byTable, names := map[string]filter.Filter{}, []string{}
	for _, g := range d.Grants {
		own := query
		own.Filter = query.Filter.With(g.Filter.Named(filter.NameTables))
		if narrowed, err = g.Narrow(ctx, d.source, own); err != nil {
			// A complaint about the grant comes as a refusal, and any other is the client's to hear.
			if coded, _ := errors.AsType[*reader.Error](err); coded != nil && coded.Code == reader.CodeForbidden {
				err = misfit(g.Table, g.Rule, err)
			}
			return narrowed, err
		}
		byTable[g.Table], names = narrowed.Filter.OnData(), append(names, g.Table)
	}
	if narrowed.Watches = d.watches; len(names) > 1 {
		_, others := narrowed.Filter.Split(filter.IsOnData)
		narrowed.Filter, narrowed.ByTable = others.With(tablesFilter(d.source, names...)...), byTable
	}
	return narrowed, nil
}

// String is the same for two decisions that show the same. Cursors are sealed with it.
func (d *Decision) String() string {
	texts := make([]string, len(d.Grants))
	for i, g := range d.Grants {
		texts[i] = g.String()
	}
	return strings.Join(texts, "\n")
}

// AllowsHistory reports whether all its grants do.
func (d *Decision) AllowsHistory() bool {
	return !slices.ContainsFunc(d.Grants, func(g Grant) bool { return !g.History })
}
