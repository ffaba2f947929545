package indexer

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// Narrow implements [reader.Narrower].
func (s *source) Narrow(ctx context.Context, request, grant reader.Request) (reader.Request, error) {
	return filter.NarrowFinal(request, grant, func(grant reader.Request) (reader.Request, error) {
		granted, err := s.fields.ParseGrant(grant)
		if err != nil {
			return nil, err
		}
		own, err := s.fields.Parse(request)
		// A table that does not exist must look like one that is not granted.
		if coded, _ := errors.AsType[*reader.Error](err); coded != nil && granted.Has(s.tables) && strings.HasSuffix(coded.Message, s.tables.Complaint) {
			return nil, filter.Exceeds(s.tables.Name)
		}
		if err = cmp.Or(err, own.CheckWithin(granted, s.tables)); err != nil {
			return nil, err
		}
		names := own.Values(s.tables)
		if names == nil {
			names = granted.Values(s.tables)
		}
		c, err := s.loadCatalog(ctx, freshCatalog)
		if err != nil {
			return nil, explain(err)
		}
		where, err := columns.Within(own.Where(), granted.Where(), s.resolver(ctx, c, names))
		return own.Narrowed(request, granted, s.tables, names, where), err
	})
}
