package changelog

import (
	"context"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// resolve finds the tables and the columns that the client means, once.
func (s *subscriber) resolve(ctx context.Context, state *store.State) error {
	if s.isResolved {
		return nil
	}
	known := s.source.lookUp(state)
	resolved, err := known.resolveTables(s.filter, s.narrowMeant)
	if err != nil {
		return err
	}
	if resolved.ReadsData() || s.byTable != nil || s.guard != nil {
		rows, err := s.resolveWhere(ctx, known, resolved.Values(tables), resolved)
		if err != nil {
			return err
		}
		for name, typed := range s.byTable {
			own, err := s.resolveWhere(ctx, known, []string{name}, typed)
			if err != nil {
				return err
			}
			s.byTable[name] = own.Typed
		}
		s.rows, resolved = &rowFilter{typed: rows.Typed, byTable: s.byTable, isOpen: !resolved.Has(tables), guard: s.guard}, rows.Apply(resolved)
	}
	s.filter, s.isResolved = resolved, true
	return nil
}

// resolveWhere lets a stream that resumes in the log name a column as it was named there.
func (s *subscriber) resolveWhere(ctx context.Context, known *lookups, names []string, typed filter.Filter) (*columns.Filter, error) {
	if s.resumed.snapshot != nil {
		return known.resolveWhere(ctx, names, typed, 0)
	}
	return known.resolveWhere(ctx, names, typed, s.resumed.micros)
}

// resolveTables gives a filter's tables their names in the log. Narrow chooses among several that one name fits.
func (l *lookups) resolveTables(f filter.Filter, narrow narrower) (filter.Filter, error) {
	if !f.Has(tables) {
		return f, nil
	}
	names, err := l.meanings().resolve(f.Values(tables), l.catalog.Tables, narrow)
	if err != nil || slices.Equal(names, f.Values(tables)) {
		return f, err
	}
	return f.With(tables.In(names)), nil
}

// withCatalog tries a request with the catalog that the server has, and if a name is unknown there, with one that covers all that the client can have done.
func withCatalog[T any](ctx context.Context, s *source, try func(*lookups) (_ T, isUnknown bool, err error)) (result T, err error) {
	state, err := s.log.Recent(ctx, catalogAge)
	if err != nil {
		return result, s.explain(ctx, err)
	}
	result, isUnknown, err := try(s.lookUp(state))
	if err == nil || !isUnknown {
		return result, remedies.Explain(err)
	}
	// The request's own error is the better one.
	_, _ = s.audit(ctx, nil)
	if renewed, _ := s.log.Recent(ctx, catalogAge); renewed != nil && renewed.Catalog != state.Catalog {
		result, _, err = try(s.lookUp(renewed))
	}
	return result, remedies.Explain(err)
}

// narrowMeant takes a table that is gone only if no other fits, or if it went after the cursor was made.
func (s *subscriber) narrowMeant(meant []*store.Table) []*store.Table {
	present := slices.DeleteFunc(slices.Clone(meant), func(t *store.Table) bool {
		return t.Relation == 0 && (!s.start.Resumes() || t.LostAt <= s.resumed.micros)
	})
	if len(present) == 0 {
		return meant
	}
	return present
}

// checkTables refuses a start that would hear nothing of a table that is not being logged.
func (s *subscriber) checkTables(catalog *store.Catalog, at position) error {
	for _, table := range catalog.Among(s.names()) {
		// It gets what was captured and then the loss, or it has had the loss as a message.
		isTold := table.LostAt > at.micros || s.start.Resumes() && s.included.Has(driver.IncludeResets)
		switch {
		// A table that does not exist has no changes to miss, so it holds up only those who name it.
		case isTold, table.Relation == 0 && !s.filter.Has(tables):
		case table.Problem != "":
			return notLogged(table.Name, table.Problem)
		case table.Relation == 0:
			return params.BadRequest("tables", "%s is not tracked any more; track it again or leave it out, for a queue with `pgfeed queue update --remove tables=%[1]s`", table.Name)
		}
	}
	return nil
}

// Trouble implements [driver.Watcher].
func (s *source) Trouble(f filter.Filter) *reader.Error {
	if state := s.log.Known(); state != nil {
		for _, table := range state.Catalog.Among(f.Values(tables)) {
			if table.Problem != "" {
				return notLogged(table.Name, table.Problem)
			}
		}
	}
	return nil
}

// Resolve gives every table its schema. A name that was clear once and is not
// now can only have meant the table that was tracked first.
func (s *source) Resolve(ctx context.Context, f filter.Filter) (filter.Filter, error) {
	state, err := s.log.Recent(ctx, 0)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	return s.lookUp(state).resolveTables(f, firstTracked)
}

// firstTracked returns all the tables if the order of one is not known.
func firstTracked(meant []*store.Table) []*store.Table {
	var first *store.Table
	for _, table := range meant {
		switch {
		case table.Order == nil || first != nil && *table.Order == *first.Order:
			return meant
		case first == nil || *table.Order < *first.Order:
			first = table
		}
	}
	return []*store.Table{first}
}
