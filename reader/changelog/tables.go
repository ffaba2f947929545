package changelog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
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
func (s *stream) resolve(ctx context.Context) (err error) {
	if s.isResolved {
		return nil
	}
	names, where := s.filter.Values(tables), s.filter.Where()
	if names != nil {
		known, err := s.source.listTracked(ctx)
		if err != nil {
			return err
		}
		if names, err = resolveNames(names, known, s.narrowMeant); err != nil {
			return err
		}
	}
	if where != nil {
		if s.rows, err = s.resolveWhere(ctx, names, where); err != nil {
			return err
		}
		where = s.rows.Canonical
	}
	if names != nil || where != nil {
		s.filter, err = fields.Parse(s.filter.With(tables, names, where))
	}
	s.isResolved = err == nil
	return err
}

func (s *source) listTracked(ctx context.Context) (known []tracked, err error) {
	err = pgread.Fetch(ctx, s.pool, queryTracked(&known, nil))
	return known, err
}

// narrowMeant takes a table that is gone only if no other fits, or if it went after the cursor was made.
func (r *request) narrowMeant(meant []tracked) []tracked {
	present := slices.DeleteFunc(slices.Clone(meant), func(t tracked) bool { return t.IsFormer && (!r.resumes || t.LostAt <= r.resumedAt) })
	if len(present) == 0 {
		return meant
	}
	return present
}

// checkTables refuses a start that would hear nothing of a table that is not being logged.
func (s *stream) checkTables(ctx context.Context, start reader.Cursor) error {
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
		isTold := table.LostAt > at.micros || s.resumes && s.included.has(includeResets)
		switch {
		case isTold:
		case table.Problem != "":
			return notLogged(table.Name, table.Problem)
		case table.IsFormer && s.filter.Has(tables):
			return reader.BadRequest("tables", "%s is not tracked any more; track it again or leave it out, for a queue with `pgfeed queue update --remove tables=%[1]s`", table.Name)
		}
	}
	return nil
}

func notLogged(table, problem string) error {
	return pgread.Blocked("changes to %s are not being logged, because %s; mend that, or run `pgfeed track` or `pgfeed untrack` on it", table, problem)
}

// Resolve gives every table its schema. A name that was clear once and is not
// now can only have meant the table that was tracked first.
func (s *source) Resolve(ctx context.Context, raw reader.Request) (reader.Request, error) {
	lists, err := raw.Lists("tables")
	if err != nil || lists["tables"] == nil {
		return raw, err
	}
	known, err := s.listTracked(ctx)
	if err != nil {
		return nil, remedies.Explain(err)
	}
	resolved := maps.Clone(raw)
	resolved["tables"], err = resolveNames(lists["tables"], known, firstTracked)
	return resolved, err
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
func (s *stream) concerns(table string) bool {
	return table == "" || s.filter.Passes([]string{tables.Key(table)}, tables)
}
