package changelog

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// Group implements [reader.Grouper]. "where.key" stands for a column of that name.
func (s *source) Group(ctx context.Context, raw reader.Request, name string) (reader.Grouping, error) {
	if strings.EqualFold(name, "key") {
		return reader.Grouping{Request: raw, Of: groupByKey}, nil
	}
	own := s.newStream()
	if err := own.parse(raw); err != nil {
		return reader.Grouping{}, err
	}
	column, err := own.findGroupColumn(ctx, strings.TrimPrefix(name, "where."))
	if err != nil {
		return reader.Grouping{}, filter.Renamed(remedies.Explain(err), "group_by")
	}
	// A delete has the column only in its old row.
	request := maps.Clone(raw)
	request["include"] = slices.Concat(raw["include"], []string{"old"})
	grouping := reader.Grouping{Request: request, Of: func(message []byte) string {
		for _, row := range []string{"data", "old", "key"} {
			if object := gjson.GetBytes(message, row); object.Type != gjson.Null {
				return column.GroupOf([]byte(object.Raw))
			}
		}
		return ""
	}}
	// Inserts alone, as of an outbox, concern a row each.
	if slices.Equal(own.filter.Values(ops), []string{opInsert}) {
		return grouping, nil
	}
	grouping.Row = func(message []byte) reader.RowChange {
		change := reader.RowChange{Key: groupByKey(message)}
		if old := gjson.GetBytes(message, "old"); old.Type != gjson.Null {
			change.EarlierGroup = new(column.GroupOf([]byte(old.Raw)))
		}
		return change
	}
	return grouping, nil
}

// groupByKey leaves out the columns' names, so that a row stays in its group when one is renamed.
func groupByKey(message []byte) string {
	key := gjson.GetBytes(message, "key")
	if !key.Exists() {
		return ""
	}
	return gjson.GetBytes(message, "table").Str + " " + key.Get("@values").Raw
}

func (s *stream) findGroupColumn(ctx context.Context, typed string) (*rowFilter, error) {
	names, err := s.tablesWithin(ctx, filter.Filter{})
	if err != nil {
		return nil, err
	}
	// A filter without values has just the checks that a column needs.
	return s.resolveWhere(ctx, names, []filter.Where{{Name: typed, Values: []string{}}})
}
