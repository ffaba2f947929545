package changelog

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// Narrow implements [driver.Narrower]. The tables come first, so that any later error can only name granted ones.
func (s *source) Narrow(ctx context.Context, query driver.Query, granted filter.Filter) (filter.Filter, error) {
	own, err := s.newSubscriber(query)
	if err != nil {
		return nil, err
	}
	if err := own.checkOpsWithin(granted); err != nil {
		return nil, err
	}
	return withCatalog(ctx, s, func(known *lookups) (_ filter.Filter, isUnknown bool, err error) {
		own.filter = query.Filter
		if own.filter, err = own.tablesWithin(known, granted); err != nil {
			return nil, !known.meanings().hasAll(query.Filter.Values(tables), granted.Values(tables)), err
		}
		narrowed, err := own.whereWithin(granted, func(typed filter.Filter) (*columns.Filter, error) {
			rows, err := own.resolveWhere(ctx, known, own.names(), typed)
			isUnknown = isUnknown || isBadRequest(err)
			return rows, err
		})
		return narrowed, isUnknown, err
	})
}

// SealKey implements [driver.Sealer].
func (s *source) SealKey(ctx context.Context) ([]byte, error) {
	state, err := s.log.Recent(ctx, catalogAge)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	// The secret itself encrypts keys.
	key := sha256.Sum256(append([]byte("seal"), state.Secret...))
	return key[:], nil
}

// checkOpsWithin also covers a snapshot, whose rows come whatever ops a stream asks for.
func (s *subscriber) checkOpsWithin(granted filter.Filter) error {
	if startsInSnapshot := s.start.Kind == driver.Snapshot || s.resumed.snapshot != nil; startsInSnapshot && !granted.Passes([]string{ops.Key(opSnapshot)}, ops) {
		return params.Forbidden("from", "the token grants some ops, and snapshot is not among them")
	}
	grantedOps, _ := granted.Split(filter.IsDerived)
	return s.filter.CheckWithin(grantedOps)
}

// whereWithin returns the stream's filter with all that it leaves to the grant.
func (s *subscriber) whereWithin(granted filter.Filter, resolve columns.Resolver) (filter.Filter, error) {
	narrowed, err := columns.Narrow(s.filter, granted, resolve)
	if err != nil || granted.Passes([]string{ops.Key(opUpdate)}, ops) || s.filter.Where() == nil && s.filter.Condition() == nil {
		return narrowed, err
	}
	// An update that crosses a filter arrives as an insert or a delete, so a narrower filter would show updates.
	_, err = columns.Narrow(listsOf(granted), listsOf(narrowed), resolve)
	coded, _ := errors.AsType[*reader.Error](err)
	if s.filter.Condition() != nil || len(narrowed.Where()) > len(granted.Where()) || coded != nil && coded.Code == reader.CodeForbidden {
		return nil, params.Forbidden("where", "the token does not grant the op update, which a filter narrower than the grant's would show")
	}
	return narrowed, err
}

func listsOf(f filter.Filter) (lists filter.Filter) {
	for _, w := range f.Where() {
		lists = append(lists, w)
	}
	return lists
}

// TableFinder implements [driver.Tabular].
func (s *source) TableFinder(ctx context.Context, since time.Time) (func(string) []string, error) {
	state, err := s.log.Recent(ctx, min(time.Since(since), catalogAge))
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	known := s.lookUp(state)
	return func(typed string) (names []string) {
		for _, t := range known.meanings().find(typed, (&subscriber{}).narrowMeant) {
			if t.IsWanted {
				names = append(names, t.Name)
			}
		}
		return names
	}, nil
}

// tablesWithin returns the stream's filter with its tables' names in the log, or with the granted ones if it names none.
func (s *subscriber) tablesWithin(known *lookups, granted filter.Filter) (filter.Filter, error) {
	if !granted.Has(tables) {
		return known.resolveTables(s.filter, s.narrowMeant)
	}
	// The usual errors list other tables, so none of them is passed on.
	var allowed []string
	for _, typed := range granted.Values(tables) {
		// Whether the cursor is older than a table's end must not decide what a grant means.
		meant := known.meanings().find(typed, (&subscriber{}).narrowMeant)
		if len(meant) == 1 {
			allowed = append(allowed, meant[0].Name)
		} else if !s.filter.Has(tables) || slices.Contains(s.filter.Values(tables), typed) {
			return nil, filter.Unusable(params.BadRequest(tables.Name, "%.128q is not tracked, or needs its schema", typed))
		}
	}
	if !s.filter.Has(tables) {
		return s.filter.With(tables.In(allowed)), nil
	}
	names, err := meaningsOf(known.catalog.Among(filter.Sorted(allowed))).resolve(s.names(), nil, s.narrowMeant)
	if err != nil {
		return nil, filter.Exceeds(tables.Name)
	}
	if slices.Equal(names, s.names()) {
		return s.filter, nil
	}
	return s.filter.With(tables.In(names)), nil
}
