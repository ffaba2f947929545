package changelog

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// tracked is a table that is being logged, or was once.
type tracked struct {
	// Name is the one in the log. PresentName differs from it after a rename.
	Name, PresentName string
	IsFormer          bool
	// Problem says why its changes cannot be logged now, if they cannot.
	Problem string
	// LostAt is the time of its last loss in microseconds, or 0.
	LostAt int64
	// Order rises with each table that is tracked, and is nil if it is not known.
	Order *int64
}

const presentNameSQL = `coalesce((SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = relation), name)`

var trackedSQL = `
	SELECT name, ` + presentNameSQL + `, relation IS NULL, coalesce(problem, ''), ` + micros("lost_at") + `, tracked_order
	FROM pgfeed.tracked WHERE (name = ANY ($1)) IS NOT FALSE`

// queryTracked finds some tables, or all for nil, in the order in which a snapshot visits them.
func queryTracked(found *[]tracked, names []string) pgtx.Query {
	return pgtx.Query{SQL: trackedSQL, Arguments: []any{names}, Read: func(rows pgx.Rows) (err error) {
		*found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[tracked])
		slices.SortFunc(*found, func(a, b tracked) int { return strings.Compare(a.Name, b.Name) })
		return err
	}}
}

// resolve finds the tables and the columns that the client means, once.
func (s *subscriber) resolve(ctx context.Context) (err error) {
	if s.isResolved {
		return nil
	}
	resolved, err := s.source.resolveTables(ctx, s.filter, s.narrowMeant)
	if err != nil {
		return err
	}
	if resolved.ReadsData() {
		if s.rows, err = s.resolveWhere(ctx, resolved.Values(tables), resolved); err != nil {
			return err
		}
		resolved = s.rows.Apply(resolved)
	}
	s.filter, s.isResolved = resolved, true
	return nil
}

// resolveTables gives a filter's tables their names in the log. Narrow chooses among several that one name fits.
func (s *source) resolveTables(ctx context.Context, f filter.Filter, narrow func([]tracked) []tracked) (filter.Filter, error) {
	if !f.Has(tables) {
		return f, nil
	}
	known, err := s.listTracked(ctx)
	if err != nil {
		return nil, err
	}
	names, err := resolveNames(f.Values(tables), known, narrow)
	if err != nil {
		return nil, err
	}
	return f.With(tables.In(names)), nil
}

func (s *source) listTracked(ctx context.Context) (known []tracked, err error) {
	err = pgread.Fetch(ctx, s.pool, queryTracked(&known, nil))
	return known, err
}

// narrowMeant takes a table that is gone only if no other fits, or if it went after the cursor was made.
func (s *subscriber) narrowMeant(meant []tracked) []tracked {
	present := slices.DeleteFunc(slices.Clone(meant), func(t tracked) bool { return t.IsFormer && (!s.start.Resumes() || t.LostAt <= s.resumed.micros) })
	if len(present) == 0 {
		return meant
	}
	return present
}

// checkTables refuses a start that would hear nothing of a table that is not being logged.
func (s *subscriber) checkTables(ctx context.Context, start reader.Cursor) error {
	if err := s.resolve(ctx); err != nil {
		return err
	}
	var known []tracked
	if err := pgread.Fetch(ctx, s.Pool, queryTracked(&known, s.filter.Values(tables))); err != nil {
		return err
	}
	at, _ := decodePosition(start) // This source has just made it.
	for _, table := range known {
		// It gets what was captured and then the loss, or it has had the loss as a message.
		isTold := table.LostAt > at.micros || s.start.Resumes() && s.included.Has(driver.IncludeResets)
		switch {
		case isTold:
		case table.Problem != "":
			return notLogged(table.Name, table.Problem)
		case table.IsFormer && s.filter.Has(tables):
			return params.BadRequest("tables", "%s is not tracked any more; track it again or leave it out, for a queue with `pgfeed queue update --remove tables=%[1]s`", table.Name)
		}
	}
	return nil
}

func notLogged(table, problem string) error {
	return pgread.Blocked("changes to %s are not being logged, because %s; mend that, or run `pgfeed track` or `pgfeed untrack` on it", table, problem)
}

// Resolve gives every table its schema. A name that was clear once and is not
// now can only have meant the table that was tracked first.
func (s *source) Resolve(ctx context.Context, f filter.Filter) (filter.Filter, error) {
	resolved, err := s.resolveTables(ctx, f, firstTracked)
	return resolved, remedies.Explain(err)
}

// firstTracked returns all the tables if the order of one is not known.
func firstTracked(meant []tracked) []tracked {
	var first *tracked
	for i, table := range meant {
		switch {
		case table.Order == nil || first != nil && *table.Order == *first.Order:
			return meant
		case first == nil || *table.Order < *first.Order:
			first = &meant[i]
		}
	}
	return []tracked{*first}
}

// concerns reports whether the stream has a table. An empty name stands for every table.
func (s *subscriber) concerns(table string) bool {
	return table == "" || s.filter.Passes([]string{tables.Key(table)}, tables)
}
