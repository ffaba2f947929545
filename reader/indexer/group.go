package indexer

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// Group implements [reader.Grouper].
func (s *source) Group(ctx context.Context, request reader.Request, name string) (reader.Grouping, error) {
	if strings.EqualFold(name, "key") {
		return reader.Grouping{}, reader.BadRequest("group_by", "a row comes only once, so its key orders nothing; give a column, or where.key for one of that name")
	}
	own, err := s.fields.Parse(request)
	if err != nil {
		return reader.Grouping{}, err
	}
	c, err := s.loadCatalog(ctx, freshCatalog)
	if err != nil {
		return reader.Grouping{}, explain(err)
	}
	column, err := s.resolver(ctx, c, own.Values(s.tables))([]filter.Where{{Name: strings.TrimPrefix(name, "where.")}})
	return reader.Grouping{Request: request, Of: func(message []byte) string {
		return column.GroupOf([]byte(gjson.GetBytes(message, "data").Raw))
	}}, filter.Renamed(err, "group_by")
}
