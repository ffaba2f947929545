package indexer

import (
	"cmp"
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// Narrow implements [driver.Narrower].
func (s *source) Narrow(ctx context.Context, query driver.Query, granted filter.Filter) (filter.Filter, error) {
	// A table that does not exist is not granted, and so looks like any other that is not.
	_, grantedTables := granted.Split(filter.IsOnData)
	narrowed, err := query.Filter.Narrow(grantedTables)
	if err := cmp.Or(filter.Unusable(s.checkTables(granted)), err, s.checkTables(narrowed)); err != nil {
		return nil, err
	}
	c, err := s.loadCatalog(ctx, freshCatalog)
	if err != nil {
		return nil, explain(err)
	}
	return columns.Narrow(narrowed, granted, s.resolver(ctx, c, narrowed.Values(s.tables)))
}

// TableFinder implements [driver.Tabular].
func (s *source) TableFinder(context.Context, time.Time) (func(string) []string, error) {
	return func(typed string) []string {
		found, _ := s.config.findTable(typed)
		return found
	}, nil
}
