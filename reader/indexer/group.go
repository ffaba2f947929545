package indexer

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// Group implements [driver.Grouper].
func (s *source) Group(ctx context.Context, query driver.Query, by driver.GroupBy) (driver.Grouping, error) {
	if by.IsKey {
		return driver.Grouping{}, params.BadRequest("group_by", "a row comes only once, so its key orders nothing; give a column, or where.key for one of that name")
	}
	if err := s.checkTables(query.Filter); err != nil {
		return driver.Grouping{}, err
	}
	c, err := s.loadCatalog(ctx, freshCatalog)
	if err != nil {
		return driver.Grouping{}, explain(err)
	}
	column, err := columns.ForGroups(query.Filter, by.Path, s.resolver(ctx, c, query.Filter.Values(s.tables)))
	return driver.Grouping{Of: func(event *driver.Event) driver.Group { return driver.Group{Name: column.GroupOf(event.Data)} }}, by.Blame(err)
}

// Decode implements [driver.Grouper].
func (*source) Decode(message []byte) *driver.Event {
	return &driver.Event{Event: reader.Event{Data: []byte(gjson.GetBytes(message, "data").Raw)}}
}
